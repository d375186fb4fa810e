//! The budget for messages that wait in the host's memory, and the back-pressure that follows.
//!
//! Turns read one word. Past a share of the budget it says `CONGESTED`, and turns that the host has
//! called are stashed if they send. A turn that another caused cannot wait for those, so it goes on
//! until the word says `EXHAUSTED`, and then fails.
//!
//! That is a storm. It lasts until the messages between grains have drained, since a handler that
//! multiplies its messages would otherwise go on for ever at the limit.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use tokio::sync::Notify;
use warpgrain_kernels::runtime::cell;

use super::limits::{CONGESTED_FROM_ONE_IN, CROWDED_FROM_ONE_IN};
use super::memory::Shared;
use super::until;

/// A storm ends once the messages that it has left have not got fewer for this long. They are
/// waiting for something else.
const CALM: Duration = Duration::from_millis(100);

pub(crate) struct Budget {
    limit: usize,
    used: AtomicUsize,
    /// The part of that for messages that wait for their turns.
    queued: AtomicUsize,
    /// Apart from those, the stashed one-way messages of the host.
    sent: AtomicUsize,
    storm: AtomicBool,
    /// Whether the taker of the outputs is congested.
    is_congested: AtomicBool,
    pressure: Shared,
    changed: Notify,
}

impl Budget {
    pub(crate) fn new(limit: usize, credits: &Shared) -> Arc<Self> {
        let at = 8 * cell::PRESSURE_WORD as usize;
        let (used, queued, sent, storm, is_congested, changed) = Default::default();
        let pressure = credits.part(at..at + 8);
        Arc::new(Self { limit, used, queued, sent, storm, is_congested, pressure, changed })
    }

    pub(crate) fn charge(self: &Arc<Self>, account: Account, bytes: usize) -> Charge {
        let mut charge = Charge { budget: self.clone(), account, bytes: 0 };
        charge.set(bytes);
        charge
    }

    /// Whether the host's one-way senders must wait for their turns.
    #[inline]
    pub(crate) fn is_crowded(&self) -> bool {
        self.sent.load(Relaxed) > self.limit / CROWDED_FROM_ONE_IN
    }

    pub(crate) fn congest(&self, on: bool) {
        self.is_congested.store(on, SeqCst);
        self.update();
    }

    /// 0, `CONGESTED` or `EXHAUSTED`.
    #[inline]
    pub(crate) fn pressure(&self) -> u32 {
        self.pressure[0].load(Relaxed) as u32
    }

    /// Waits until the pressure is this.
    pub(crate) async fn until(&self, pressure: u32) {
        until(&self.changed, || self.pressure[0].load(SeqCst) == pressure.into()).await;
    }

    /// Ends each storm once it has drained. `are_rings_empty` asks the device.
    pub(crate) async fn end_storms<F: Future<Output = bool>>(
        &self,
        are_rings_empty: impl Fn() -> F,
    ) {
        loop {
            self.until(cell::EXHAUSTED).await;
            let are_rings_empty = are_rings_empty().await;
            let queued = self.queued.load(SeqCst);
            let has_room = || self.used.load(SeqCst) <= self.limit;
            if !(are_rings_empty && queued == 0 && has_room()) {
                tokio::time::sleep(CALM).await;
            }
            if are_rings_empty && self.queued.load(SeqCst) >= queued && has_room() {
                self.storm.store(false, SeqCst);
                self.update();
            }
        }
    }

    /// Whoever writes the word looks again afterwards, so the last write is true.
    fn update(&self) {
        loop {
            let used = self.used.load(SeqCst);
            if used > self.limit {
                self.storm.store(true, SeqCst);
            }
            let pressure = match used {
                _ if self.storm.load(SeqCst) => cell::EXHAUSTED,
                used if used > self.limit / CONGESTED_FROM_ONE_IN => cell::CONGESTED,
                _ if self.is_congested.load(SeqCst) => cell::CONGESTED,
                _ => 0,
            };
            if self.pressure[0].load(SeqCst) == pressure.into() {
                return;
            }
            self.pressure[0].store(pressure.into(), SeqCst);
            self.changed.notify_waiters();
        }
    }
}

/// What charged messages wait for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Account {
    Reader,
    Turns,
    /// Their turns too, but the host has sent them. They hold up only such senders.
    Sent,
}

/// Bytes of the budget, which a drop gives back.
pub(crate) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
    account: Account,
}

impl Charge {
    #[inline]
    pub(crate) fn set(&mut self, bytes: usize) {
        let before = std::mem::replace(&mut self.bytes, bytes);
        let (budget, more) = (&self.budget, bytes.wrapping_sub(before));
        if self.account == Account::Sent {
            budget.sent.fetch_add(more, Relaxed);
        } else if more != 0 {
            budget.queued.fetch_add(if self.account == Account::Turns { more } else { 0 }, SeqCst);
            budget.used.fetch_add(more, SeqCst);
            budget.update();
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
    }
}

impl fmt::Debug for Charge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Charge").field(&self.bytes).finish()
    }
}
