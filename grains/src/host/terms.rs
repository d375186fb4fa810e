//! What a handle adds to its messages.

use std::time::Duration;

use super::current;
use crate::envelope::RequestContext;
use crate::filter::Door;
use crate::time::Deadline;

/// What a handle adds to each message.
#[derive(Clone)]
pub(crate) struct Terms {
    pub timeout: Duration,
    pub request: RequestContext,
    /// False for the silo's own messages: reminders and timers.
    pub filtered: bool,
    /// If its calls to resident grains pass filters.
    pub door: Option<Door>,
    /// Its transactions and later messages that wait in the coordinator's queue.
    pub unfinished: crate::transactions::Unfinished,
}

impl Terms {
    /// The same terms for another sender.
    pub fn for_new_sender(&self) -> Self {
        Self {
            door: self.door.as_ref().map(|_| Door::default()),
            unfinished: Default::default(),
            ..self.clone()
        }
    }

    /// That of a message that is sent now. A turn has no more time to give than its caller gave.
    pub fn deadline(&self) -> Deadline {
        let own = Deadline::after(self.timeout);
        super::deadline_of_turn().filter(|&at| at < own.at).map_or(own, Deadline::at)
    }

    /// The values that a message carries: the handle's own, over those of the running turn.
    pub fn whole_request(&self) -> RequestContext {
        current::turn().map(|turn| turn.request()).unwrap_or_default().under(&self.request)
    }
}
