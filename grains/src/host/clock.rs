//! The timer behind callers' deadlines.

use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::Sleep;

use crate::limits::LONGEST_WAIT;

/// A runtime that runs no grain, so deadlines come even if a turn blocks its thread, and whatever
/// executor the caller uses. It lives as long as any clone, because a tokio timer panics when
/// polled after its runtime has gone.
#[derive(Clone)]
pub(crate) struct Clock(Arc<(Handle, oneshot::Sender<()>)>);

impl Clock {
    /// A clock on the current runtime, and a future that ends when the last clone is dropped.
    pub fn new() -> (Self, impl Future<Output = ()>) {
        let (used, unused) = oneshot::channel();
        (Self(Arc::new((Handle::current(), used))), async { _ = unused.await })
    }

    pub fn runtime(&self) -> &Handle {
        &self.0.0
    }

    /// Runs `task` on this runtime, to its end even if the caller stops waiting.
    pub async fn run<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> T {
        self.runtime().spawn(task).await.unwrap_or_else(|error| resume_unwind(error.into_panic()))
    }

    /// A timer, to be polled only while `self` lives.
    pub fn sleep_until(&self, deadline: Instant) -> Pin<Box<Sleep>> {
        let _runtime = self.runtime().enter();
        Box::pin(tokio::time::sleep_until(deadline.into()))
    }
}

/// When a sender stops waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Deadline {
    pub at: Instant,
    /// The timeout that it came from, for errors.
    pub allowed: Duration,
}

impl Deadline {
    pub fn after(allowed: Duration) -> Self {
        Self { at: after(allowed), allowed }
    }

    pub fn has_passed(self) -> bool {
        self.at <= Instant::now()
    }
}

/// The moment `wait` from now, even for `Duration::MAX`.
pub(crate) fn after(wait: Duration) -> Instant {
    Instant::now() + wait.min(LONGEST_WAIT)
}
