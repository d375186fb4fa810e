//! Host grains. Only their topics use a device, so most tests run once.

mod callers;
mod calls;
mod crowds;
mod cycles;
mod faults;
mod filters;
mod journal;
mod lifecycle;
mod limits;
mod mailboxes;
mod reentrancy;
mod shutdown;
mod timers;
mod unruly;
mod virtual_time;
mod workers;

/// Runs a test under the suite's deadline.
pub(crate) fn check<F: Future<Output = ()>>(test: impl FnOnce() -> F + Send + 'static) {
    warpgrain_tests::within(warpgrain_tests::DEADLINE_SECONDS, test);
}
