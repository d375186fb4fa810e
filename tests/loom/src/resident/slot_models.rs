//! The rules of a slot. The functions do to it what those of the same names in `lane/` do.

use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::thread;

use super::slots::{Phase, Slot};
use super::{Locked, wait_for, words};
use crate::weakening::holds_only_by_the_orderings_of;

struct Lane {
    slot: Slot,
    /// Whether a future has left a waker.
    waker: Locked<bool>,
}

impl Lane {
    fn with_a_single() -> Arc<Self> {
        let lane = Self { slot: Slot::default(), waker: Locked::new(false) };
        assert!(lane.submit_single());
        Arc::new(lane)
    }

    fn submit_single(&self) -> bool {
        self.waker.with(|_| {
            let is_free = self.slot.is(Phase::Free);
            if is_free {
                self.slot.set(Phase::Awaited);
            }
            is_free
        })
    }

    /// Returns whether it woke the future.
    fn reap_singles(&self, number: u32) -> bool {
        self.waker.with(|waker| {
            if self.slot.is(Phase::Unheard) {
                self.slot.set(Phase::Free);
            } else {
                self.slot.answer(words(number), number.into());
            }
            std::mem::take(waker)
        })
    }
}

/// Rules 1, 2 and 3.
#[test]
fn a_future_takes_its_own_reply_while_the_next_single_wants_its_slot() {
    holds_only_by_the_orderings_of("slots.rs", || {
        let lane = Lane::with_a_single();
        let future = thread::spawn({
            let lane = lane.clone();
            move || assert_eq!(wait_for(|| lane.slot.take_reply()), (words(1), 1))
        });
        lane.reap_singles(1);
        let has_slot = lane.submit_single();
        if has_slot {
            lane.reap_singles(2);
        }
        future.join().unwrap();
        assert_eq!(lane.slot.take_reply(), has_slot.then_some((words(2), 2)));
        assert!(lane.slot.is(Phase::Free));
    });
}

/// Rule 4, for a future that waits.
#[test]
fn a_future_finds_its_reply_or_is_woken() {
    holds_only_by_the_orderings_of("spin.rs", || {
        let lane = Lane::with_a_single();
        let reaper = thread::spawn({
            let lane = lane.clone();
            move || lane.reap_singles(1)
        });
        let sleeps = lane.waker.with(|waker| {
            *waker = !lane.slot.is(Phase::Answered);
            if *waker {
                lane.slot.set(Phase::Watched);
            }
            *waker
        });
        assert_eq!(reaper.join().unwrap(), sleeps);
        assert_eq!(lane.slot.take_reply(), Some((words(1), 1)));
    });
}

/// Rule 4, for a future that is dropped.
#[test]
fn the_slot_of_a_dropped_future_ends_free() {
    holds_only_by_the_orderings_of("spin.rs", || {
        let lane = Lane::with_a_single();
        let reaper = thread::spawn({
            let lane = lane.clone();
            move || lane.reap_singles(1)
        });
        lane.waker.with(|_| {
            if lane.slot.take_reply().is_none() {
                lane.slot.set(Phase::Unheard);
            }
        });
        reaper.join().unwrap();
        assert!(lane.slot.is(Phase::Free));
    });
}

/// Rule 5. Writing the port stands for freeing it.
#[test]
fn a_port_outlives_the_futures_that_use_it() {
    holds_only_by_the_orderings_of("slots.rs", || {
        let (lane, port) = (Lane::with_a_single(), Arc::new(UnsafeCell::new(())));
        lane.reap_singles(1);
        let future = thread::spawn({
            let (lane, port) = (lane.clone(), port.clone());
            move || {
                port.with(|_| {});
                assert!(lane.slot.take_reply().is_some());
            }
        });
        wait_for(|| (!lane.slot.has_future()).then_some(()));
        port.with_mut(|_| {});
        future.join().unwrap();
    });
}
