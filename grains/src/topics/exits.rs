//! How what a lone silo's resident turns publish reaches subscribers on the host.
//!
//! A stream, or a queue that grains have asked for, has a route of its own in the device's registry.
//! All other host grains of a topic, and resident ones that have subscribed themselves, share one,
//! its *exit*, whose messages the outbox fans out. So the
//! registry does not grow with them. A node needs none of this: its device hands over every publish.

use std::sync::Arc;

use warpgrain_bridge::resident::{Durability, QueueHandle, QueueOptions, Subscription};
use warpgrain_bridge::topic::TopicError;

use super::Topics;
use crate::directory::{Interest, Subscriber};

/// The queue only lends its room, and stays once it has been made.
#[derive(Default)]
pub(super) struct Exit {
    queue: Option<QueueHandle>,
    route: Option<Subscription>,
}

impl Topics {
    pub(super) fn is_heard_from_turns(&self, interest: &Interest) -> bool {
        self.directory.handlers_topics.iter().any(|topic| topic.is_heard_by(interest))
    }

    /// The number of a topic with these types whose messages a device may bring to a queue.
    pub(super) fn topic_of_turns(&self, types: u64) -> Option<usize> {
        let found =
            self.directory.handlers_topics.iter().position(|topic| topic.signature.0 == types);
        found.filter(|_| self.router.is_alone())
    }

    /// Adds the routes that a new subscription needs.
    pub(super) fn route_turns(
        self: &Arc<Self>,
        interest: &Arc<Interest>,
        routes: &mut Vec<Subscription>,
    ) -> Result<(), TopicError> {
        if !self.router.is_alone() || interest.is_resident() {
            return Ok(());
        }
        let topics = self.directory.handlers_topics.iter().enumerate();
        for (number, topic) in topics.filter(|(_, topic)| topic.is_heard_by(interest)) {
            let queue = match interest.subscriber {
                Subscriber::Stream { number, .. } => Some(number),
                Subscriber::Grains(_) => self.queue_of(interest, &topic.form)?,
            };
            let Some(queue) = queue else { return self.open_exits() };
            let handle = self.router.queues.get(&queue).ok_or(TopicError::Ended)?.handle.clone();
            routes.push(handle.hear_turns(number)?);
        }
        Ok(())
    }

    /// Opens those that the directory asks for.
    pub fn open_exits(&self) -> Result<(), TopicError> {
        let mut exits = self.exits.lock();
        let wanted = exits.iter_mut().zip(self.directory.to_mailboxes()).enumerate();
        for (number, (exit, _)) in wanted.filter(|(_, (exit, is_wanted))| {
            *is_wanted && exit.route.is_none() && self.router.is_alone()
        }) {
            if exit.queue.is_none() {
                let token = self.outbox().add_output(number, None);
                let options = QueueOptions::new().stored_from(Durability::Volatile, token);
                let sizes = self.directory.handlers_topics[number].form.sizes;
                exit.queue = Some(self.runtime().open_queue(options, sizes, true)?);
            }
            exit.route = exit.queue.as_ref().map(|queue| queue.hear_turns(number)).transpose()?;
        }
        Ok(())
    }

    /// The routes of the exits that have no subscriber left, to be ended.
    pub(super) fn take_unused_exits(&self) -> Vec<Subscription> {
        let mut exits = self.exits.lock();
        let all = exits.iter_mut().zip(self.directory.to_mailboxes());
        all.filter_map(|(exit, is_wanted)| exit.route.take_if(|_| !is_wanted)).collect()
    }

    /// How many messages have left the device by an exit, and have no place yet.
    pub(super) fn in_exits(&self) -> Vec<usize> {
        self.exits
            .lock()
            .iter()
            .map(|exit| exit.queue.as_ref().map_or(0, QueueHandle::depth))
            .collect()
    }
}
