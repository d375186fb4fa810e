//! What each thread has of its own, so that threads seldom write the same cache line.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

/// How many sender numbers a thread takes at a time.
const BLOCK: u64 = 1 << 20;

thread_local! {
    static HOME: Cell<usize> = const { Cell::new(usize::MAX) };
    static SENDER: Cell<u64> = const { Cell::new(0) };
}

/// The thread's number, counted in the order in which threads ask. It picks lanes and counters.
#[inline]
pub(crate) fn home() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    if HOME.get() == usize::MAX {
        HOME.set(THREADS.fetch_add(1, Ordering::Relaxed));
    }
    HOME.get()
}

/// A number that no other sender in the process has. It is never zero.
#[inline]
pub(crate) fn new_sender() -> u64 {
    static BLOCKS: AtomicU64 = AtomicU64::new(0);
    if SENDER.get().is_multiple_of(BLOCK) {
        SENDER.set(BLOCKS.fetch_add(1, Ordering::Relaxed) * BLOCK + 1);
    }
    SENDER.replace(SENDER.get() + 1)
}
