//! What all the mailboxes of one silo share.

use std::sync::Arc;

use warpgrain_bridge::resident::{Cause, Runtime};
use warpgrain_bridge::{CallError, CallErrorKind};

use super::clock::Clock;
use super::current;
use super::meter::Meter;
use crate::filter::Chain;
use crate::time::Time;

pub(crate) struct Site {
    pub clock: Clock,
    pub runtime: Runtime,
    pub outbox: Arc<crate::outbox::Outbox>,
    pub time: Time,
    pub filters: Option<Chain>,
    /// Empty unless the silo is observed.
    pub meters: Vec<Arc<Meter>>,
}

impl Site {
    /// The cause of the turn that is running now, if it is one of this silo's. What the turn sends
    /// shares it, so a `settle` that waits for the turn waits for that too.
    pub fn cause_of_turn(self: &Arc<Self>) -> Option<Cause> {
        current::turn().filter(|turn| Arc::ptr_eq(&turn.mailbox.site, self))?.cause()
    }

    /// As [`report`](Self::report), for the tick of a timer or reminder, which a shutdown may stop.
    pub fn report_unless_stopping(&self, error: CallError) {
        if *error.kind() != CallErrorKind::ShutDown {
            self.report(error);
        }
    }

    /// Makes known a failure that no caller will see.
    pub fn report(&self, error: CallError) {
        tracing::warn!(%error, "a message without a caller failed");
        self.runtime.cause().fail(error);
    }
}
