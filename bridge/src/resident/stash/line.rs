//! What waits for one grain.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Claims, Message};

pub(super) const FIRST_BATCH: usize = 16;
pub(super) const FIRST_PAUSE: Duration = Duration::from_millis(1);

/// The device counts each of these, and a holder, as one stashed message of a grain that it has.
pub(super) enum Waiting {
    Turn(Message),
    /// By its number.
    Transaction(u64),
    /// Its number, and its place among the claims of its hold.
    Hold(u64, Arc<Claims>, usize),
}

impl Waiting {
    pub(super) fn turn(&self) -> Option<&Message> {
        if let Self::Turn(message) = self { Some(message) } else { None }
    }

    pub(super) fn number(&self) -> u64 {
        match *self {
            Self::Turn(Message { number, .. })
            | Self::Transaction(number)
            | Self::Hold(number, ..) => number,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// It waits for its grain, for a hold to end, or for a transaction to be first in another line.
    Idle,
    Due,
    Resting,
    /// With the place of its portion.
    InRound(usize),
}

pub(super) struct Line {
    /// What grains have sent, and what the host has. Each is in the order of the numbers.
    pub queues: [VecDeque<Waiting>; 2],
    /// The number of the hold that has the grain.
    pub holder: Option<u64>,
    /// How many of its messages a sweep or a step waits for, those of a round too.
    pub of_walks: usize,
    /// How many were given up, and the device still counts.
    pub forgotten: u32,
    /// Whether the device refuses its replays, since it has refused one.
    pub is_stuck: bool,
    /// Its place among the absent or the parked, if it is one of them.
    pub arrival: Option<u64>,
    pub stage: Stage,
    /// The most messages of its next round, and how long it rests after its next refusal.
    pub batch: usize,
    pub pause: Duration,
    /// When a replay of it last ran. Its messages are given up only while none does.
    pub progressed: Instant,
}

impl Default for Line {
    fn default() -> Self {
        Self {
            queues: Default::default(),
            holder: None,
            of_walks: 0,
            forgotten: 0,
            is_stuck: false,
            arrival: None,
            stage: Stage::Idle,
            batch: FIRST_BATCH,
            pause: FIRST_PAUSE,
            progressed: Instant::now(),
        }
    }
}

impl Line {
    pub(super) fn len(&self) -> usize {
        self.queues.iter().map(VecDeque::len).sum()
    }

    pub(super) fn is_spent(&self) -> bool {
        self.len() == 0 && self.forgotten == 0 && self.holder.is_none()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Waiting> {
        self.queues.iter().flatten()
    }

    /// What runs next, unless the grain is held or absent.
    pub(super) fn first(&self) -> Option<&Waiting> {
        self.iter().next().filter(|_| self.holder.is_none() && self.arrival.is_none())
    }

    pub(super) fn take_first(&mut self) -> Waiting {
        self.queues.iter_mut().find_map(VecDeque::pop_front).expect("the line has a first")
    }

    /// Takes out what has this number, if it is there, and has the device forget it.
    pub(super) fn withdraw(&mut self, queue: usize, number: u64) {
        let queue = &mut self.queues[queue];
        if let Ok(place) = queue.binary_search_by_key(&number, Waiting::number) {
            queue.remove(place);
            self.forgotten += u32::from(self.arrival.is_none());
        }
    }
}
