//! The timer behind callers' deadlines.

use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::oneshot;
use tokio::time::Sleep;

use super::timeout::Stripes;

/// A runtime that runs no grain, so deadlines come even if a turn blocks its thread, and whatever
/// executor the caller uses. It lives as long as any clone, because a tokio timer panics when
/// polled after its runtime has gone.
#[derive(Clone)]
pub(crate) struct Clock(Arc<Shared>);

struct Shared {
    runtime: Handle,
    _used: oneshot::Sender<()>,
    stripes: Stripes,
    /// The runtime of a recent caller, which is likely that of others.
    callers: Mutex<Option<Handle>>,
}

impl Clock {
    /// A clock on the current runtime, and a future that ends when the last clone is dropped.
    pub fn new() -> (Self, impl Future<Output = ()>) {
        let (used, unused) = oneshot::channel();
        let (stripes, callers) = Default::default();
        let shared = Shared { runtime: Handle::current(), _used: used, stripes, callers };
        (Self(Arc::new(shared)), async { _ = unused.await })
    }

    pub fn runtime(&self) -> &Handle {
        &self.0.runtime
    }

    pub(super) fn stripes(&self) -> &Stripes {
        &self.0.stripes
    }

    /// Notes that callers wait on this thread's runtime.
    pub(super) fn note_caller(&self) {
        if let Some(runtime) = helping_runtime() {
            let _earlier = self.0.callers.lock().replace(runtime);
        }
    }

    /// A runtime that can wake callers.
    pub fn callers(&self) -> Option<Handle> {
        self.0.callers.lock().clone()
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

/// The present thread's runtime, if it has workers that could help.
pub(crate) fn helping_runtime() -> Option<Handle> {
    Handle::try_current().ok().filter(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread)
}
