//! Hands a batch's results to its callers.
//!
//! Waking a task from outside its runtime takes the runtime's shared queue, and often a system call
//! to wake a worker. From inside it is a push on the worker's own queue. So a task on the callers'
//! runtime helps. The batch's own thread works through the same list, and never waits for it.

use std::sync::Arc;

use futures::channel::oneshot;
use parking_lot::Mutex;
use tokio::runtime::{Handle, RuntimeFlavor};

/// Fewer answers are given before a helper could start.
const FEWEST_TO_SHARE: usize = 32;

/// Answers taken from the list at a time.
const SHARE: usize = 8;

/// The present thread's runtime, if it has workers that could help.
pub(super) fn helping_runtime() -> Option<Handle> {
    Handle::try_current().ok().filter(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread)
}

/// Sends each answer. The helper may still be sending its last share when this returns.
pub(super) fn deliver<T: Send + 'static>(
    answers: Vec<(oneshot::Sender<T>, T)>,
    helper: Option<&Handle>,
) {
    let helper = helper.filter(|_| answers.len() >= FEWEST_TO_SHARE);
    let list = Arc::new(Mutex::new(answers.into_iter()));
    let send_all = move || {
        let mut share = Vec::with_capacity(SHARE);
        loop {
            share.extend(list.lock().by_ref().take(SHARE));
            if share.is_empty() {
                return;
            }
            share.drain(..).for_each(|(to, answer)| _ = to.send(answer));
        }
    };
    if let Some(runtime) = helper {
        let send_all = send_all.clone();
        runtime.spawn(async move { send_all() });
    }
    send_all();
}
