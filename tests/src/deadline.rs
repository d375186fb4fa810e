//! A limit on a whole test, so that a hang is a failure with a name.

use std::panic::resume_unwind;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use crate::size::Scale;

/// How long a test may take unless it says otherwise. This catches hangs; it measures nothing.
pub const DEADLINE_SECONDS: u64 = 90;

/// Runs `test` on a tokio runtime of its own, and panics if it has not ended after `seconds`.
///
/// The limit is kept from another thread, so it also holds for a test that blocks or spins. Runs
/// at full size or on the emulator get more time.
pub fn within<F>(seconds: u64, test: impl FnOnce() -> F + Send + 'static)
where
    F: Future<Output = ()>,
{
    let limit = Duration::from_secs(seconds) * Scale::current().patience();
    let (running, ended) = mpsc::channel::<()>();
    let name = thread::current().name().unwrap_or("test").to_owned();
    let body = thread::Builder::new().name(name).stack_size(8 << 20).spawn(move || {
        let _running = running;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            // Tasks must be able to change threads, even on a machine with one or two cores.
            .worker_threads(thread::available_parallelism().map_or(4, |n| n.get().max(4)))
            .enable_all()
            .build();
        runtime.expect("a tokio runtime").block_on(test());
    });
    let body = body.expect("a thread for the test");
    if ended.recv_timeout(limit) == Err(RecvTimeoutError::Timeout) {
        panic!("the test did not end within {limit:?}");
    }
    if let Err(panic) = body.join() {
        resume_unwind(panic);
    }
}

#[cfg(test)]
mod tests {
    use super::within;

    #[test]
    #[should_panic(expected = "did not end within")]
    fn a_hang_fails() {
        within(0, std::future::pending);
    }

    #[test]
    #[should_panic(expected = "the test's own words")]
    fn a_panic_comes_through() {
        within(60, || async { panic!("the test's own words") });
    }
}
