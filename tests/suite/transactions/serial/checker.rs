//! Looks for an order in which turns that run one at a time find what the real ones found.

use std::collections::HashMap;

use super::grains::{Mark, Seen, next};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Grain {
    Cell(u64),
    Folder(u64),
}

#[derive(Clone, Debug)]
pub struct Turn {
    /// It rises with the order in which one sender has sent.
    pub id: u64,
    pub sender: Option<u64>,
    /// Each with whether the turn has changed it.
    pub grains: Vec<(Grain, bool)>,
    pub seen: Seen,
}

/// Gives the turns that no order has a place for.
pub fn unexplained(mut turns: Vec<Turn>) -> Vec<Turn> {
    turns.sort_by_key(|turn| turn.id);
    // The turns that have yet to find each version, and those of each sender for each grain.
    let (mut finders, mut lines) = (HashMap::<_, Vec<u64>>::new(), HashMap::<_, Vec<u64>>::new());
    for turn in &turns {
        for (&(grain, _), seen) in turn.grains.iter().zip(turn.seen) {
            finders.entry((grain, seen.version)).or_default().push(turn.id);
            lines.entry((grain, turn.sender)).or_default().push(turn.id);
        }
    }
    let mut states = HashMap::<Grain, Mark>::new();
    loop {
        let before = turns.len();
        turns.retain(|turn| {
            let parts = || turn.grains.iter().zip(turn.seen);
            let is_due = parts().all(|(&(grain, writes), seen)| {
                states.get(&grain).copied().unwrap_or_default() == seen
                    && (!writes || finders[&(grain, seen.version)] == [turn.id])
                    && (turn.sender.is_none() || lines[&(grain, turn.sender)][0] == turn.id)
            });
            for (&(grain, writes), seen) in parts().filter(|_| is_due) {
                finders.get_mut(&(grain, seen.version)).unwrap().retain(|&id| id != turn.id);
                lines.get_mut(&(grain, turn.sender)).unwrap().retain(|&id| id != turn.id);
                states.extend(writes.then(|| (grain, next(seen, turn.id))));
            }
            !is_due
        });
        if turns.len() == before {
            return turns;
        }
    }
}
