//! The bridge's files, and stand-ins for the modules that they import.

#![allow(dead_code)]

#[path = "../../../bridge/src/resident/memory/cells.rs"]
mod cells;
#[path = "../../../bridge/src/resident/lane/slots.rs"]
mod slots;
#[path = "../../../bridge/src/resident/memory/spin.rs"]
mod spin;

pub(crate) mod atomic {
    pub use crate::weakening::{AtomicBool, AtomicU64};
}

mod cache {
    pub fn prefetch<T>(_: *const T) {}
    pub fn prefetch_to_write<T>(_: *const T) {}
}

mod memory {
    use std::ops::{Deref, Range};
    use std::sync::Arc;

    pub(crate) use super::atomic;
    use super::atomic::AtomicU64;

    #[derive(Clone)]
    pub struct Shared(Arc<[AtomicU64]>);

    impl Shared {
        pub fn plain(bytes: usize) -> Self {
            Self((0..bytes / 8).map(|_| AtomicU64::default()).collect())
        }

        pub fn part(&self, bytes: Range<usize>) -> Self {
            assert_eq!(bytes, 0..8 * self.len());
            self.clone()
        }
    }

    impl Deref for Shared {
        type Target = [AtomicU64];

        fn deref(&self) -> &[AtomicU64] {
            &self.0
        }
    }
}

mod lane_models;
mod slot_models;

use loom::cell::UnsafeCell;

use self::memory::Shared;
use self::spin::SpinLock;

/// A value under a lane's lock. loom reports two uses of it that the lock does not order.
struct Locked<T>(SpinLock<UnsafeCell<T>>);

impl<T> Locked<T> {
    fn new(value: T) -> Self {
        let locked = Self(SpinLock::new(UnsafeCell::new(value)));
        // Makes the lock's atomic, before any other thread can.
        locked.with(|_| {});
        locked
    }

    fn with<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: the lock is held, and loom checks that this is enough.
        self.0.lock().with_mut(|value| change(unsafe { &mut *value }))
    }
}

/// Words that differ from each other, and from those of any other number.
fn words(number: u32) -> [u32; 6] {
    std::array::from_fn(|word| 10 * (number + 1) + word as u32)
}

fn wait_for<T>(mut look: impl FnMut() -> Option<T>) -> T {
    loop {
        match look() {
            Some(found) => return found,
            None => loom::thread::yield_now(),
        }
    }
}
