//! Where the replies to singles wait for their futures, which take them without the lane's lock.
//!
//! A position has one slot, which it shares with every [`SLOTS`]th other. `tests/loom` checks these
//! rules:
//!
//! 1. A single takes its slot under the lane's lock, and only if the slot is [`Phase::Free`]. A
//!    message whose slot is not free is sent as an operation instead.
//! 2. While a slot is `Answered` or `Moved`, only the one future that knows the position may write
//!    its first word, and only to make it `Free`. In every other phase, only the holder of the lock
//!    may write that word.
//! 3. The holder of the lock writes the reply, and then releases `Answered`. The future acquires
//!    that, reads the reply, and then releases `Free`. Nobody else touches the reply's words.
//! 4. A future that leaves a waker, or gives up, looks at the phase and sets `Watched` or `Unheard`
//!    in one hold of the lock. So the reply wakes it, or frees its slot.
//! 5. A future's release of `Free` follows its last use of its port. Whoever has
//!    acquired a phase without a future from each slot may free the port.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use warpgrain_kernels::runtime::cell::Cell;

use crate::resident::memory::atomic::AtomicU64;

/// More than it takes to keep a GPU's lane busy, and few enough to stay in the cache.
pub(crate) const SLOTS: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Free,
    /// The message is in the lane, and has a future.
    Awaited,
    /// As `Awaited`, and the future may have left a waker.
    Watched,
    /// The message is in the lane, and has no future.
    Unheard,
    Answered,
    /// It has become an operation, and its future has not looked since.
    Moved,
}

/// The phase in the low byte, a number in the others, and then a reply.
#[derive(Default)]
pub(crate) struct Slot([AtomicU64; 4]);

/// Clones share them.
#[derive(Clone)]
pub(crate) struct Slots(Arc<[Slot; SLOTS]>);

impl Slots {
    pub(crate) fn new() -> Self {
        // SAFETY: a slot is four atomic integers, which may be zero. That says `Free`.
        Self(unsafe { Arc::new_zeroed().assume_init() })
    }

    #[inline(always)]
    pub(crate) fn at(&self, position: u64) -> &Slot {
        &self.0[position as usize % SLOTS]
    }

    /// Whether some single has a future that has not ended.
    pub(crate) fn have_futures(&self) -> bool {
        self.0.iter().any(Slot::has_future)
    }
}

impl Slot {
    pub(crate) fn has_future(&self) -> bool {
        !self.is(Phase::Free) && !self.is(Phase::Unheard)
    }

    #[inline(always)]
    pub(crate) fn is(&self, phase: Phase) -> bool {
        self.0[0].load(Acquire) as u8 == phase as u8
    }

    #[inline(always)]
    pub(crate) fn set(&self, phase: Phase) {
        self.0[0].store(phase as u64, Release);
    }

    /// `snapshot` is the last that has started.
    #[inline(always)]
    pub(crate) fn answer(&self, reply: Cell, snapshot: u64) {
        let words: [u64; 3] = bytemuck::cast(reply);
        self.0[1..].iter().zip(words).for_each(|(own, word)| own.store(word, Relaxed));
        self.0[0].store(snapshot << 8 | Phase::Answered as u64, Release);
    }

    /// Frees the slot if it is answered, and gives the reply and its snapshot. Only for its future.
    #[inline(always)]
    pub(crate) fn take_reply(&self) -> Option<(Cell, u64)> {
        let first = self.0[0].load(Acquire);
        (first as u8 == Phase::Answered as u8).then(|| {
            let words = [1, 2, 3].map(|word| self.0[word].load(Relaxed));
            self.set(Phase::Free);
            (bytemuck::cast(words), first >> 8)
        })
    }

    pub(crate) fn move_to(&self, op: usize) {
        self.0[0].store((op as u64) << 8 | Phase::Moved as u64, Release);
    }

    /// Frees the slot if its single has become an operation, and gives that. Only for its future.
    #[inline]
    pub(crate) fn take_op(&self) -> Option<usize> {
        let first = self.0[0].load(Acquire);
        (first as u8 == Phase::Moved as u8).then(|| {
            self.set(Phase::Free);
            (first >> 8) as usize
        })
    }
}
