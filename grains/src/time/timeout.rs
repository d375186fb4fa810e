//! Deadlines that cost little while they are far off.
//!
//! Nearly every wait ends long before its deadline, and all of a runtime's timers share one lock. So a
//! wait at first only leaves its waker in its thread's stripe. A sweep soon wakes the few that are
//! still there, and those then set a timer.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::task::coop;
use tokio::time::Sleep;

use super::clock::Clock;
use crate::limits::TIMER_DELAY;

/// More threads than this share them.
const STRIPES: usize = 64;

/// The waits of one silo that have no timer yet.
pub(super) struct Stripes([Arc<Stripe>; STRIPES]);

#[derive(Default)]
#[repr(align(128))]
struct Stripe(Mutex<Waits>);

#[derive(Default)]
struct Waits {
    /// While there is any place, a sweep is to come.
    wakers: Vec<Option<Waker>>,
    free: Vec<usize>,
    sweeps: u64,
}

/// One wait for a deadline.
#[derive(Default)]
pub(crate) struct Timeout(State);

#[derive(Default)]
enum State {
    #[default]
    Unset,
    Listed(Listed),
    Timer(Pin<Box<Sleep>>),
}

struct Listed {
    stripe: Arc<Stripe>,
    /// The place is this wait's until the stripe has had another sweep.
    sweeps: u64,
    place: usize,
}

impl Default for Stripes {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Arc::default()))
    }
}

impl Timeout {
    /// Each poll must have the same `clock` and `deadline`.
    pub fn poll(&mut self, clock: &Clock, deadline: Instant, cx: &mut Context<'_>) -> Poll<()> {
        match &mut self.0 {
            // A turn that has spent its task's budget must meet its deadline all the same.
            State::Timer(timer) => return pin!(coop::unconstrained(timer.as_mut())).poll(cx),
            State::Listed(listed) if listed.stays(cx.waker()) => return Poll::Pending,
            State::Listed(_) => {}
            State::Unset => match deadline.saturating_duration_since(Instant::now()) {
                left if left.is_zero() => return Poll::Ready(()),
                left if left > 2 * TIMER_DELAY => {
                    self.0 = State::Listed(Listed::new(clock, cx.waker()));
                    return Poll::Pending;
                }
                _ => {}
            },
        }
        self.0 = State::Timer(clock.sleep_until(deadline));
        self.poll(clock, deadline, cx)
    }
}

impl Listed {
    fn new(clock: &Clock, waker: &Waker) -> Self {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static OWN: usize = THREADS.fetch_add(1, Relaxed) % STRIPES);

        let stripe = clock.stripes().0[OWN.with(|own| *own)].clone();
        let mut waits = stripe.0.lock();
        let (is_first, sweeps) = (waits.wakers.is_empty(), waits.sweeps);
        let place = waits.free.pop().unwrap_or_else(|| {
            waits.wakers.push(None);
            waits.wakers.len() - 1
        });
        waits.wakers[place] = Some(waker.clone());
        drop(waits);
        if is_first {
            clock.note_caller();
            clock.runtime().spawn(stripe.clone().sweep());
        }
        Self { stripe, sweeps, place }
    }

    /// Whether it is still listed, and from now on with `waker`.
    fn stays(&self, waker: &Waker) -> bool {
        let mut waits = self.stripe.0.lock();
        let stays = waits.sweeps == self.sweeps;
        let _old = stays.then(|| waits.wakers[self.place].replace(waker.clone()));
        drop(waits);
        stays
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        let mut waits = self.stripe.0.lock();
        if waits.sweeps == self.sweeps {
            waits.free.push(self.place);
            // Dropping a waker may drop a task, and with it other waits of this stripe.
            let _waker = waits.wakers[self.place].take();
            drop(waits);
        }
    }
}

impl Stripe {
    async fn sweep(self: Arc<Self>) {
        tokio::time::sleep(TIMER_DELAY).await;
        let mut waits = self.0.lock();
        let next = Waits { sweeps: waits.sweeps + 1, ..Waits::default() };
        let swept = std::mem::replace(&mut *waits, next);
        drop(waits);
        swept.wakers.into_iter().flatten().for_each(Waker::wake);
    }
}
