//! What all the mailboxes of one silo share.

use std::fmt::Display;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use warpgrain_bridge::resident::{Cause, Runtime};
use warpgrain_bridge::{CallError, CallErrorKind, Throttle};

use super::current;
use super::meter::Meter;
use crate::filter::Chain;
use crate::time::{Clock, Time};

pub(crate) struct Site {
    pub clock: Clock,
    pub runtime: Runtime,
    pub outbox: Arc<crate::durable::outbox::Outbox>,
    pub transactions: Arc<crate::transactions::Transactions>,
    pub time: Time,
    pub filters: Option<Chain>,
    /// Empty unless the silo is observed.
    pub meters: Vec<Arc<Meter>>,
    /// For the log's lines, by their text and their kind of failure.
    pub log: Throttle<(&'static str, Discriminant<CallErrorKind>)>,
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
        self.warn("a message without a caller failed", error.kind(), &error);
        self.runtime.cause().fail(error);
    }

    /// Logs a failure, unless many of its kind have just been logged.
    pub fn warn(&self, what: &'static str, kind: &CallErrorKind, error: impl Display) {
        match self.log.admit((what, discriminant(kind))) {
            Some(0) => tracing::warn!(%error, "{what}"),
            Some(skipped) => tracing::warn!(%error, skipped, "{what}"),
            None => {}
        }
    }
}
