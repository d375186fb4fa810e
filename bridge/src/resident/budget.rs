//! The budget for messages that wait in the host's memory, and the back-pressure that follows.
//!
//! Turns read one word. Past a share of the budget it says `CONGESTED`, and turns that the host has
//! called are stashed if they send. A turn that another caused cannot wait for those, so it goes on
//! until the word says `EXHAUSTED`, and then fails.

use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use tokio::sync::Notify;
use warpgrain_kernels::runtime::cell;

use super::limits::CONGESTED_FROM_ONE_IN;
use super::memory::Shared;

pub(super) struct Budget {
    limit: usize,
    used: AtomicUsize,
    /// Whether the taker of the outputs is congested.
    is_congested: AtomicBool,
    pressure: Shared,
    relieved: Notify,
}

impl Budget {
    pub(super) fn new(limit: usize, gates: &Shared) -> Arc<Self> {
        let at = 8 * cell::PRESSURE_GATE as usize;
        let (used, is_congested, relieved) = Default::default();
        Arc::new(Self { limit, used, is_congested, pressure: gates.part(at..at + 8), relieved })
    }

    pub(super) fn charge(self: &Arc<Self>, bytes: usize) -> Charge {
        let mut charge = Charge { budget: self.clone(), bytes: 0 };
        charge.set(bytes);
        charge
    }

    pub(super) fn congest(&self, on: bool) {
        self.is_congested.store(on, SeqCst);
        self.update();
    }

    /// 0, `CONGESTED` or `EXHAUSTED`.
    #[inline]
    pub(super) fn pressure(&self) -> u32 {
        self.pressure[0].load(Relaxed) as u32
    }

    /// Waits until there is no pressure.
    pub(super) async fn relieved(&self) {
        loop {
            let mut relieved = pin!(self.relieved.notified());
            relieved.as_mut().enable();
            if self.pressure[0].load(SeqCst) == 0 {
                return;
            }
            relieved.await;
        }
    }

    /// Whoever writes the word looks again afterwards, so the last write is true.
    fn update(&self) {
        loop {
            let pressure = match self.used.load(SeqCst) {
                used if used > self.limit => cell::EXHAUSTED,
                used if used > self.limit / CONGESTED_FROM_ONE_IN => cell::CONGESTED,
                _ if self.is_congested.load(SeqCst) => cell::CONGESTED,
                _ => 0,
            };
            if self.pressure[0].load(SeqCst) == pressure.into() {
                return;
            }
            self.pressure[0].store(pressure.into(), SeqCst);
            self.relieved.notify_waiters();
        }
    }
}

/// Bytes of the budget, which a drop gives back.
pub(super) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Charge {
    #[inline]
    pub(super) fn set(&mut self, bytes: usize) {
        let before = std::mem::replace(&mut self.bytes, bytes);
        if bytes != before {
            self.budget.used.fetch_add(bytes.wrapping_sub(before), SeqCst);
            self.budget.update();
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
