//! A lock that is released with a plain store.
//!
//! A lock that parks its waiters must release with an atomic exchange, to learn of them. That costs
//! a call as much as all its own work under the lock. Here waiters look for themselves: they spin,
//! then yield, and then nap.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use parking_lot::lock_api::{self, GuardNoSend, RawMutex};

use super::atomic::AtomicBool;

pub(crate) type SpinLock<T> = lock_api::Mutex<RawSpinLock, T>;
pub(crate) type SpinGuard<'a, T> = lock_api::MutexGuard<'a, RawSpinLock, T>;

pub(crate) struct RawSpinLock(AtomicBool);

// SAFETY: only the swap that finds the flag clear takes the lock, and it acquires the last release.
unsafe impl RawMutex for RawSpinLock {
    const INIT: Self = Self(AtomicBool::new(false));
    type GuardMarker = GuardNoSend;

    #[inline]
    fn lock(&self) {
        if !self.try_lock() {
            self.wait();
        }
    }

    #[inline]
    fn try_lock(&self) -> bool {
        !self.0.swap(true, Acquire)
    }

    #[inline]
    unsafe fn unlock(&self) {
        self.0.store(false, Release);
    }
}

impl RawSpinLock {
    #[cold]
    fn wait(&self) {
        let mut spins = 0;
        while self.0.load(Relaxed) || !self.try_lock() {
            relax(&mut spins);
        }
    }
}

/// Waits a moment for a thread that may have lost its core.
pub(crate) fn relax(spins: &mut u32) {
    *spins = spins.saturating_add(1);
    match *spins {
        ..64 => std::hint::spin_loop(),
        64..256 => std::thread::yield_now(),
        _ => std::thread::sleep(Duration::from_micros(50)),
    }
}
