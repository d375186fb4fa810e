//! The sorted events of one type that go through one lane.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::pile::{Place, Rest};

/// Of events with one time and rank, those of an older pile came first.
#[derive(Default)]
pub(super) struct Part {
    /// None is empty.
    pub sorted: Vec<Rest>,
}

impl Part {
    /// Shows the method, and the key and argument, of the events before `end` in order, until they weigh `most`.
    /// Gives their weight, and the time of the last.
    pub(super) fn take(
        &mut self,
        end: Place,
        most: usize,
        mut show: impl FnMut(usize, &[u8]),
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
                show(slot.method.into(), message);
                (weight, last) = (weight + slot.weight(), slot.time);
            }
            heads.extend(head(rest, age));
        }
        self.sorted.retain(|rest| !rest.slots().is_empty());
        self.sorted.iter_mut().for_each(Rest::compact);
        (weight, last)
    }
}
