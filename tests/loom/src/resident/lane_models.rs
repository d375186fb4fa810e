//! The rules of a lane.

use std::sync::Arc;

use loom::thread;

use super::cells::Cells;
use super::memory::Shared;
use super::{Locked, wait_for, words};
use crate::runtime::cell::{CALL, DONE, Header};
use crate::weakening::holds_only_by_the_orderings_of;

fn ring<const CELLS: usize>() -> Arc<Cells<CELLS>> {
    Arc::new(Cells::new(Shared::plain(32 * CELLS)))
}

fn tags(kind: u32, cells: usize) -> [u32; 2] {
    Header { kind, cells, ..Header::default() }.tags()
}

/// Rules 2, 3 and 4, in a lane of one cell, whose position wraps too.
#[test]
fn each_lap_of_a_lane_has_its_own_request_and_reply() {
    const POSITIONS: [u32; 2] = [u32::MAX, 0];
    holds_only_by_the_orderings_of("cells.rs", || {
        let (requests, replies) = (ring::<1>(), ring::<1>());
        let device = thread::spawn({
            let (requests, replies) = (requests.clone(), replies.clone());
            move || {
                for (number, position) in (0..).zip(POSITIONS) {
                    let (_, request) = wait_for(|| requests.view().read(position));
                    assert_eq!(request, words(number));
                    replies.view().write(position, tags(DONE, 1), &words(5 + number));
                }
            }
        });
        for (number, position) in (0..).zip(POSITIONS) {
            requests.view().write(position, tags(CALL, 1), &words(number));
            let reply = wait_for(|| replies.view().plain_replies(position, 1, 1).next());
            assert_eq!(reply, words(5 + number));
        }
        device.join().unwrap();
    });
}

/// Rule 3, for a message of two cells across the end of the ring.
#[test]
fn a_message_is_read_whole_or_not_at_all() {
    holds_only_by_the_orderings_of("cells.rs", || {
        let requests = ring::<2>();
        let sender = thread::spawn({
            let requests = requests.clone();
            move || requests.view().write_message(1, tags(CALL, 2), 2, &[words(0), words(1)])
        });
        let mut cells = Vec::new();
        match requests.read_message(1, &mut cells) {
            Some(_) => assert_eq!(cells, [words(0), words(1)]),
            None => assert!(cells.is_empty()),
        }
        sender.join().unwrap();
    });
}

/// Rules 1 and 5. The state stands for the lane's `State`.
#[test]
fn an_executor_that_goes_to_sleep_is_woken_for_a_new_message() {
    struct State {
        due: u32,
        reaped: u32,
        awake: bool,
    }
    holds_only_by_the_orderings_of("spin.rs", || {
        let lane = Arc::new(Locked::new(State { due: 0, reaped: 0, awake: true }));
        let sender = thread::spawn({
            let lane = lane.clone();
            move || {
                lane.with(|state| {
                    state.due += 1;
                    !std::mem::replace(&mut state.awake, true)
                })
            }
        });
        let sleeps = lane.with(|state| {
            state.awake = state.due > state.reaped;
            !state.awake
        });
        let wakes = sender.join().unwrap();
        assert_eq!(wakes, sleeps);
    });
}
