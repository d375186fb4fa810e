//! The line of senders that wait for room in a lane.
//!
//! Each sender's operations keep their order, and senders take turns. One whose messages pile up
//! on the host steps aside, so that it holds up nobody else.

use std::collections::{BTreeSet, HashMap, VecDeque};

#[derive(Default)]
pub(crate) struct Backlog {
    lines: HashMap<u64, Line>,
    /// The senders that have not stepped aside. One whose line is gone is skipped.
    turns: VecDeque<u64>,
    /// Where each waiting operation stands in its line.
    places: HashMap<usize, u64>,
    arrivals: u64,
}

#[derive(Default)]
struct Line {
    /// By arrival.
    ops: BTreeSet<(u64, usize)>,
    paused: bool,
}

impl Backlog {
    /// Whether a sender may write at once, without passing anybody who waits for room.
    #[inline]
    pub(crate) fn lets_pass(&self, sender: u64) -> bool {
        self.lines.is_empty() || self.turns.is_empty() && !self.lines.contains_key(&sender)
    }

    /// Whether any sender waits for its turn.
    #[inline]
    pub(crate) fn has_turns(&self) -> bool {
        !self.turns.is_empty()
    }

    pub(crate) fn push(&mut self, sender: u64, op: usize) {
        let line = self.lines.entry(sender).or_insert_with(|| {
            self.turns.push_back(sender);
            Line::default()
        });
        line.ops.insert((self.arrivals, op));
        self.places.insert(op, self.arrivals);
        self.arrivals += 1;
    }

    /// The operation whose turn it is.
    #[inline]
    pub(crate) fn next(&mut self) -> Option<usize> {
        loop {
            let sender = *self.turns.front()?;
            match self.lines.get(&sender).and_then(|line| line.ops.first()) {
                Some(&(_, op)) => return Some(op),
                None => {
                    self.lines.remove(&sender);
                    self.turns.pop_front();
                }
            }
        }
    }

    /// Passes the turn on; `whole` says that the operation has nothing left to write.
    pub(crate) fn served(&mut self, whole: bool) {
        let line = self.turns.front().and_then(|sender| self.lines.get_mut(sender));
        if let Some((_, op)) = line.filter(|_| whole).and_then(|line| line.ops.pop_first()) {
            self.places.remove(&op);
        }
        self.turns.rotate_left(1);
    }

    /// Makes the sender whose turn it is step aside.
    pub(crate) fn pause(&mut self) {
        if let Some(line) = self.turns.pop_front().and_then(|sender| self.lines.get_mut(&sender)) {
            line.paused = true;
        }
    }

    pub(crate) fn resume(&mut self, sender: u64) {
        if self.lines.get_mut(&sender).is_some_and(|line| std::mem::take(&mut line.paused)) {
            self.turns.push_back(sender);
        }
    }

    pub(crate) fn remove(&mut self, sender: u64, op: usize) {
        if let (Some(line), Some(place)) = (self.lines.get_mut(&sender), self.places.remove(&op)) {
            line.ops.remove(&(place, op));
            self.resume(sender);
        }
    }
}
