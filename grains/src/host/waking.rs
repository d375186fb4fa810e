//! Wakes many callers at once.
//!
//! Waking a task from outside its runtime takes the runtime's shared queue, and often a system call
//! to wake a worker. From inside it is a push on the worker's own queue. So a task on the callers'
//! runtime wakes them, while the grain's own thread goes on. That runtime may be blocked or gone, so
//! the grain's thread later wakes whoever is left.

use std::cell::RefCell;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::time::Clock;

/// Fewer callers are woken before a helper could start.
const FEWEST_TO_HAND_OVER: usize = 8;

/// How long a helper has to start.
const PATIENCE: Duration = Duration::from_millis(1);

thread_local! {
    /// While this thread wakes callers [`together`].
    static GATHERED: RefCell<Option<Vec<Waker>>> = const { RefCell::new(None) };
}

/// A share in some callers. The first share to be dropped wakes them all.
struct Errand<T>(Arc<Mutex<Vec<T>>>, fn(T));

impl<T> Drop for Errand<T> {
    fn drop(&mut self) {
        let callers = std::mem::take(&mut *self.0.lock());
        callers.into_iter().for_each(self.1);
    }
}

/// Has `wake` take each caller, now or soon. Called on a grain's thread.
pub(crate) fn wake_all<T: Send + 'static>(callers: Vec<T>, wake: fn(T), helper: Option<&Handle>) {
    let Some(runtime) = helper.filter(|_| callers.len() >= FEWEST_TO_HAND_OVER) else {
        return callers.into_iter().for_each(wake);
    };
    let theirs = Errand(Arc::new(Mutex::new(callers)), wake);
    let ours = Errand(theirs.0.clone(), wake);
    runtime.spawn(async move { drop(theirs) });
    actix::spawn(async move {
        tokio::time::sleep(PATIENCE).await;
        drop(ours);
    });
}

/// Wakes the caller of a turn that has ended.
#[inline]
pub(super) fn wake(caller: Waker) {
    let mut caller = Some(caller);
    _ = GATHERED.try_with(|gathered| {
        if let Some(gathered) = &mut *gathered.borrow_mut() {
            gathered.extend(caller.take());
        }
    });
    if let Some(caller) = caller {
        caller.wake();
    }
}

/// Until the result is dropped, this thread only gathers the callers that it is to [`wake`].
pub(super) fn together(clock: &Clock) -> impl Drop + use<'_> {
    struct Together<'a>(&'a Clock, Option<Vec<Waker>>);

    impl Drop for Together<'_> {
        fn drop(&mut self) {
            let callers = GATHERED.replace(self.1.take()).unwrap_or_default();
            let helper = (callers.len() >= FEWEST_TO_HAND_OVER).then(|| self.0.callers());
            wake_all(callers, Waker::wake, helper.flatten().as_ref());
        }
    }

    Together(clock, GATHERED.replace(Some(Vec::new())))
}
