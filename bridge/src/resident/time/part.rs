//! The waiting events of one type that go through one lane.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::batches::Batches;
use super::pile::{Pile, Place, Rest};

/// So many bytes of events are sorted at a time, at most.
const PILE_BYTES: usize = 32 << 20;

/// Of events with one time and rank, those of an older pile came first.
#[derive(Default)]
pub(super) struct Part {
    /// None is empty.
    pub sorted: Vec<Rest>,
    open: Pile,
    /// The least time in the open pile.
    pub open_from: Option<u64>,
}

impl Part {
    /// Gives its weight.
    #[inline]
    pub(super) fn push(&mut self, method: usize, key: &[u8], event: &[u8]) -> usize {
        let slot = self.open.push(method, key, event);
        self.open_from = Some(self.open_from.map_or(slot.time, |least| least.min(slot.time)));
        if self.open.bytes() > PILE_BYTES {
            self.close();
        }
        slot.weight()
    }

    pub(super) fn close(&mut self) {
        if self.open_from.take().is_some() {
            self.sorted.extend(std::mem::take(&mut self.open).sort());
        }
    }

    pub(super) fn open_bytes(&self) -> usize {
        self.open.bytes()
    }

    /// The time of its first event.
    pub(super) fn first(&self) -> Option<u64> {
        self.sorted.iter().map(|rest| rest.slots()[0].time).chain(self.open_from).min()
    }

    /// Takes the sorted events before `end` in order, until they weigh `most`. Gives their weight, and the time of
    /// the last.
    pub(super) fn take(
        &mut self,
        end: Place,
        most: usize,
        batches: &mut Batches<'_>,
    ) -> (usize, u64) {
        let head = |rest: &Rest, age: usize| {
            let place = rest.slots().first()?.place();
            (place < end).then_some(Reverse((place, age)))
        };
        let mut heads: BinaryHeap<_> =
            self.sorted.iter().zip(0..).filter_map(|(rest, age)| head(rest, age)).collect();
        let (mut weight, mut last) = (0, 0);
        while weight < most
            && let Some(Reverse((_, age))) = heads.pop()
        {
            let (rest, rival) = (&mut self.sorted[age], heads.peek().copied());
            while weight < most && head(rest, age) > rival {
                let (slot, message) = rest.pop();
                batches.add(slot.method.into(), message);
                (weight, last) = (weight + slot.weight(), slot.time);
            }
            heads.extend(head(rest, age));
        }
        self.sorted.retain(|rest| !rest.slots().is_empty());
        self.sorted.iter_mut().for_each(Rest::compact);
        (weight, last)
    }
}
