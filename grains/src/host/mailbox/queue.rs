//! A mailbox's messages in order. One alone needs no allocation.

use std::collections::VecDeque;

use super::Message;

#[derive(Default)]
pub(super) struct Queue {
    /// None only if there is no other.
    first: Option<Message>,
    #[expect(clippy::box_collection, reason = "a quiet grain pays for one word")]
    rest: Option<Box<VecDeque<Message>>>,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.first.iter().len() + self.rest.as_ref().map_or(0, |rest| rest.len())
    }

    pub fn front(&self) -> Option<&Message> {
        self.first.as_ref()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Message> {
        self.first.iter().chain(self.rest.iter().flat_map(|rest| rest.iter()))
    }

    pub fn push_back(&mut self, message: Message) {
        match self.first {
            None => self.first = Some(message),
            Some(_) => self.rest.get_or_insert_default().push_back(message),
        }
    }

    pub fn push_front(&mut self, message: Message) {
        if let Some(second) = self.first.replace(message) {
            self.rest.get_or_insert_default().push_front(second);
        }
    }

    pub fn pop_front_if(&mut self, chosen: impl FnOnce(&Message) -> bool) -> Option<Message> {
        let first = self.first.take_if(|first| chosen(first))?;
        self.first = self.rest.as_mut().and_then(|rest| rest.pop_front());
        Some(first)
    }

    pub fn pop_back_if(&mut self, chosen: impl FnOnce(&Message) -> bool) -> Option<Message> {
        match self.rest.as_mut().filter(|rest| !rest.is_empty()) {
            Some(rest) => rest.pop_back_if(|last| chosen(last)),
            None => self.first.take_if(|only| chosen(only)),
        }
    }
}
