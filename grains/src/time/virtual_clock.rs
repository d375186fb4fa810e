//! A clock that a test moves.

use std::collections::BTreeMap;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, SystemTime};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Ringing;
use crate::limits::LONGEST_WAIT;

/// 2030-01-01, so that a test sees the same dates in every run.
const START: Duration = Duration::from_secs(1_893_456_000);

/// A clock for [`SiloBuilder::clock`](crate::SiloBuilder::clock) that moves only when told to.
/// Clones share it. It starts on 1 January 2030, UTC.
///
/// Timers, reminders, idle collection, expiry, the period of checkpoints,
/// [`Context::now`](crate::Context::now) and `Turn::now` go by it. Deadlines stay real, so that a
/// test cannot hang on them, and so does the pause before a failed checkpoint is tried again.
#[derive(Clone, Default)]
pub struct VirtualClock(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    advancing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    elapsed: Duration,
    /// By their time, and then in the order in which they were set.
    alarms: BTreeMap<(Duration, u64), Bell>,
    /// Those that join the others once anything else has happened.
    dozing: BTreeMap<(Duration, u64), Bell>,
    set: u64,
}

struct Bell {
    ring: oneshot::Sender<Ringing>,
    dozed: bool,
}

impl VirtualClock {
    /// A clock at its start.
    pub fn new() -> Self {
        Self::default()
    }

    /// The date.
    pub fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + START + self.elapsed()
    }

    /// Moves the clock on, stopping at each timer, reminder, deactivation and checkpoint that falls
    /// due until it is done. One-way messages of those turns may still be under way:
    /// [`settle`](crate::Silo::settle) waits for them.
    ///
    /// Nothing falls due at any other time, so `advance(Duration::ZERO)` runs what is overdue.
    pub fn advance(&self, by: Duration) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let _alone = self.0.advancing.lock().await;
            let end = self.elapsed() + by.min(LONGEST_WAIT);
            let mut wakes = true;
            while let Some(bell) = self.move_towards(end, wakes) {
                let (ringing, handled) = oneshot::channel();
                wakes = !bell.dozed;
                drop(bell.ring.send(Ringing(Some(ringing))));
                _ = handled.await;
            }
        })
    }

    /// Moves the clock on and runs nothing, as if the process had been stopped meanwhile.
    pub fn jump(&self, by: Duration) {
        self.0.state.lock().elapsed += by.min(LONGEST_WAIT);
    }

    fn move_towards(&self, end: Duration, wakes: bool) -> Option<Bell> {
        let state = &mut *self.0.state.lock();
        if wakes {
            state.alarms.extend(std::mem::take(&mut state.dozing));
        }
        let due = state.alarms.first_entry().filter(|alarm| alarm.key().0 <= end);
        state.elapsed = state.elapsed.max(due.as_ref().map_or(end, |alarm| alarm.key().0));
        due.map(|alarm| alarm.remove())
    }

    pub(super) fn elapsed(&self) -> Duration {
        self.0.state.lock().elapsed
    }

    pub(super) fn alarm(&self, at: Duration, dozed: bool) -> VirtualAlarm {
        let (ring, rung) = oneshot::channel();
        let mut state = self.0.state.lock();
        state.set += 1;
        let key = (at, state.set);
        let bells = if dozed { &mut state.dozing } else { &mut state.alarms };
        bells.insert(key, Bell { ring, dozed });
        VirtualAlarm { clock: self.clone(), key, rung }
    }
}

impl fmt::Debug for VirtualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VirtualClock").field("elapsed", &self.elapsed()).finish()
    }
}

pub(crate) struct VirtualAlarm {
    clock: VirtualClock,
    key: (Duration, u64),
    rung: oneshot::Receiver<Ringing>,
}

impl VirtualAlarm {
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Ringing> {
        Pin::new(&mut self.rung).poll(cx).map(|rung| rung.expect("the clock outlives its alarms"))
    }
}

impl Drop for VirtualAlarm {
    fn drop(&mut self) {
        let state = &mut *self.clock.0.state.lock();
        state.alarms.remove(&self.key).or_else(|| state.dozing.remove(&self.key));
    }
}
