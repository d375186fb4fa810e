//! A list of tickets that sheds the ones that no longer matter before it grows.

use std::sync::Arc;

use super::ticket::Ticket;

/// While only one matters at a time, it needs no allocation.
#[derive(Default)]
pub(super) struct Tickets {
    newest: Option<Arc<Ticket>>,
    #[expect(clippy::box_collection, reason = "a quiet grain pays for one word")]
    older: Option<Box<Vec<Arc<Ticket>>>>,
}

impl Tickets {
    pub fn push(&mut self, ticket: Arc<Ticket>, matters: impl Fn(&Ticket) -> bool) {
        let Some(last) = self.newest.replace(ticket).filter(|last| matters(last)) else { return };
        push_shedding(self.older.get_or_insert_default(), last, |ticket| matters(ticket));
    }

    pub fn newest(&self, limit: usize, matters: impl Fn(&Ticket) -> bool) -> Vec<Arc<Ticket>> {
        let all = self.newest.iter().chain(self.older.iter().flat_map(|older| older.iter().rev()));
        all.filter(|ticket| matters(ticket)).take(limit).cloned().collect()
    }
}

/// Sheds what no longer matters before the list grows.
pub(super) fn push_shedding<T>(list: &mut Vec<T>, item: T, matters: impl FnMut(&T) -> bool) {
    if list.len() == list.capacity() {
        list.retain(matters);
        list.reserve(list.len());
    }
    list.push(item);
}
