//! Whether a runtime serves, and why not.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::watch;

use crate::CallErrorKind;

#[derive(Default)]
pub(crate) struct Status {
    /// Why the device serves no more, if it does not.
    pub health: watch::Sender<Option<CallErrorKind>>,
    /// Whether `health` has a failure, to look at without its lock.
    has_failed: AtomicBool,
    closed: OnceLock<CallErrorKind>,
}

impl Status {
    /// Why nothing is served, if nothing is.
    #[inline]
    pub(crate) fn failure(&self) -> Option<CallErrorKind> {
        let lost = || self.has_failed.load(Ordering::Acquire).then(|| self.health.borrow().clone());
        self.closed.get().cloned().or_else(|| lost().flatten())
    }

    pub(crate) fn why_closed(&self) -> CallErrorKind {
        self.failure().unwrap_or(CallErrorKind::ShutDown)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.get().is_some()
    }

    /// Returns whether the runtime was open.
    pub(crate) fn close(&self, kind: &CallErrorKind) -> bool {
        self.closed.set(kind.clone()).is_ok()
    }

    /// Notes that the device has failed. Returns whether it has served until now.
    pub(crate) fn fail(&self, kind: &CallErrorKind) -> bool {
        !self.is_closed()
            && self.health.send_if_modified(|health| {
                let is_new = health.is_none();
                health.get_or_insert_with(|| kind.clone());
                self.has_failed.store(true, Ordering::Release);
                is_new
            })
    }

    /// Notes that another device has taken over.
    pub(crate) fn recover(&self) {
        self.has_failed.store(false, Ordering::Release);
        self.health.send_replace(None);
    }
}
