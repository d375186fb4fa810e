//! Stores a group from within the turn that follows it.
//!
//! A call leaves when it is made, in code that cannot wait. So the thread waits for the commit. That
//! happens about once for each method that sends a call without awaiting anything.

use std::any::Any;
use std::cell::Cell;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::thread::{self, Thread};

use tokio::task::coop;

use super::group::Group;
use crate::host::grain::HostGrain;
use crate::limits::SHORTEST_PERIOD;

thread_local! {
    /// The group of the turn that this thread is polling, if that turn follows others.
    static EARLIER: Cell<Option<Box<dyn Earlier>>> = const { Cell::new(None) };
}

trait Earlier: Any {
    /// Returns whether its turns are stored.
    fn store_now(&mut self) -> bool;
}

/// Runs `poll`, which must not unwind, as the turn that follows `group`.
pub(super) fn lend<G: HostGrain, T>(
    group: Box<Group<G>>,
    poll: impl FnOnce() -> T,
) -> (Box<Group<G>>, T) {
    EARLIER.set(Some(group));
    let polled = poll();
    let group: Box<dyn Any> = EARLIER.take().expect("whoever takes it gives it back");
    (group.downcast().expect("it is the same group"), polled)
}

/// For what is about to leave the running turn at once. False if the turns before it are undone, so that
/// nothing may leave.
pub(in crate::host) fn store_earlier_turns() -> bool {
    let Ok(Some(mut group)) = EARLIER.try_with(Cell::take) else { return true };
    let is_stored = group.store_now();
    EARLIER.set(Some(group));
    is_stored
}

impl<G: HostGrain> Earlier for Group<G> {
    fn store_now(&mut self) -> bool {
        // This thread's own timers stand still meanwhile.
        let clock = self.silo().hosts().site.clock.clone();
        let runtime = clock.runtime().enter();
        block_on(self.store());
        drop(runtime);
        self.answer();
        !self.has_failed()
    }
}

fn block_on(work: impl Future<Output = ()>) {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut work = pin!(coop::unconstrained(work));
    while work.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
        // A store that yields leaves its waker with this thread's scheduler.
        thread::park_timeout(SHORTEST_PERIOD);
    }
}
