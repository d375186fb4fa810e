//! How a subscriber with a queue takes its messages.

use crate::resident::Durability;
use crate::resident::limits::MAX_HOST_CAPACITY;
use crate::topic::TopicError;

/// What happens to a message for a subscriber whose queue is full.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize,
)]
#[non_exhaustive]
pub enum Overflow {
    /// Its sender waits. If the subscriber takes nothing for
    /// [`stall_timeout`](crate::resident::Limits::stall_timeout), callers fail as overloaded until
    /// it does. Messages without a caller wait on.
    #[default]
    Wait,
    /// Its sender fails as overloaded. A turn that fails so is rolled back.
    Refuse,
    /// The oldest message in the queue is dropped, and counted.
    DropOldest,
    /// The message itself is dropped, and counted.
    DropNewest,
}

/// How a host subscriber takes its messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct QueueOptions {
    pub(crate) capacity: usize,
    pub(crate) has_chosen_capacity: bool,
    pub(crate) overflow: Overflow,
    pub(crate) until_handled: bool,
    pub(crate) is_outside: bool,
    pub(crate) stored_from: Option<(Durability, u64)>,
}

impl QueueOptions {
    /// A queue whose senders wait. It holds 65,536 messages, or as many as fit in a quarter of
    /// [`spill_bytes`](crate::resident::Limits::spill_bytes). Messages that vary in size never take
    /// more than that.
    pub const fn new() -> Self {
        Self {
            capacity: 1 << 16,
            has_chosen_capacity: false,
            overflow: Overflow::Wait,
            until_handled: false,
            is_outside: false,
            stored_from: None,
        }
    }

    /// The capacity, and what happens beyond it.
    #[doc(hidden)]
    pub const fn limit(&self) -> (usize, Overflow) {
        (self.capacity, self.overflow)
    }

    /// Keeps what turns publish out of the queue, if their type has at least this durability and
    /// the queue's senders wait. Those messages are outputs for `To::Subscriber(token)` instead,
    /// and take the queue's room until their credit is dropped.
    #[doc(hidden)]
    pub const fn stored_from(mut self, least: Durability, token: u64) -> Self {
        self.stored_from = Some((least, token));
        self
    }

    /// How many messages the queue holds, up to 2²⁴. Turns that are already running when it fills
    /// may still add theirs, as may a step, and all that is on its way to a reader of batches.
    pub const fn capacity(mut self, messages: usize) -> Self {
        (self.capacity, self.has_chosen_capacity) = (messages, true);
        self
    }

    /// Refuses a capacity that is out of range.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), TopicError> {
        let is_allowed = (1..=MAX_HOST_CAPACITY).contains(&self.capacity);
        if is_allowed { Ok(()) } else { Err(TopicError::Capacity(MAX_HOST_CAPACITY)) }
    }

    /// What happens when it is full.
    pub const fn overflow(mut self, overflow: Overflow) -> Self {
        self.overflow = overflow;
        self
    }

    /// Makes `settle` wait until each message's [`Responder`](crate::resident::Responder) is dropped, and not
    /// just until the message is in the queue.
    pub const fn until_handled(mut self) -> Self {
        self.until_handled = true;
        self
    }
}

impl Default for QueueOptions {
    fn default() -> Self {
        Self::new()
    }
}
