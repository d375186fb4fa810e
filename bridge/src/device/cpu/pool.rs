//! The threads that compute on the host. They start on first use, and sleep when idle.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use futures::channel::oneshot;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::device::DeviceError;

pub(crate) fn threads() -> usize {
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *THREADS
}

/// Runs `work` on a pool of all cores, to its end even if the future is dropped. The inner error
/// is the message of a panic.
pub(crate) async fn run<R: Send + 'static>(
    work: impl FnOnce() -> R + Send + 'static,
) -> Result<Result<R, String>, DeviceError> {
    static WORKERS: LazyLock<Result<ThreadPool, DeviceError>> =
        LazyLock::new(|| pool("warpgrain-compute", threads()));

    let (done, outcome) = oneshot::channel();
    WORKERS.as_ref().map_err(Clone::clone)?.spawn_fifo(move || {
        let _ = done.send(catch_unwind(AssertUnwindSafe(work)).map_err(|panic| message(&*panic)));
    });
    Ok(outcome.await.unwrap_or_else(|lost| Err(lost.to_string())))
}

pub(super) fn pool(name: &'static str, threads: usize) -> Result<ThreadPool, DeviceError> {
    let builder = ThreadPoolBuilder::new().num_threads(threads).thread_name(move |_| name.into());
    builder.build().map_err(|error| DeviceError::NoThread(error.to_string()))
}

/// What a panic said.
pub(crate) fn message(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message").to_owned()
}
