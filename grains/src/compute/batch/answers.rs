//! Hands a batch's results to its callers.
//!
//! Waking a task from outside its runtime takes the runtime's shared queue, and often a system call
//! to wake a worker. From inside it is a push on the worker's own queue. So a task on the callers'
//! runtime sends the answers, while the batch's own thread goes on to the next batch. That runtime
//! may be blocked or gone, so the batch's thread later sends whatever is left.

use std::sync::Arc;
use std::time::Duration;

use futures::channel::oneshot;
use parking_lot::Mutex;
use tokio::runtime::{Handle, RuntimeFlavor};

/// Fewer answers are given before a helper could start.
const FEWEST_TO_HAND_OVER: usize = 8;

/// How long a helper has to start.
const PATIENCE: Duration = Duration::from_millis(1);

type Answers<T> = Vec<(oneshot::Sender<T>, T)>;

/// A share in some answers. The first share to be dropped sends them all.
struct Errand<T>(Arc<Mutex<Answers<T>>>);

impl<T> Drop for Errand<T> {
    fn drop(&mut self) {
        let answers = std::mem::take(&mut *self.0.lock());
        send(answers);
    }
}

/// The present thread's runtime, if it has workers that could help.
pub(super) fn helping_runtime() -> Option<Handle> {
    Handle::try_current().ok().filter(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread)
}

/// Sends each answer, now or soon. Called on a grain's thread.
pub(super) fn deliver<T: Send + 'static>(answers: Answers<T>, helper: Option<&Handle>) {
    let Some(runtime) = helper.filter(|_| answers.len() >= FEWEST_TO_HAND_OVER) else {
        return send(answers);
    };
    let theirs = Errand(Arc::new(Mutex::new(answers)));
    let ours = Errand(theirs.0.clone());
    runtime.spawn(async move { drop(theirs) });
    actix::spawn(async move {
        tokio::time::sleep(PATIENCE).await;
        drop(ours);
    });
}

fn send<T>(answers: Answers<T>) {
    answers.into_iter().for_each(|(to, answer)| _ = to.send(answer));
}
