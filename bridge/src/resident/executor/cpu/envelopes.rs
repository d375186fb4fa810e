//! The letters of a step, in two pools that its rounds use in turn.
//!
//! Letters are filed by receiver into bags. A round delivers each bag as one item: it sorts the
//! bag, and runs its letters in that order.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use warpgrain_kernels::runtime::cell;

use super::Padded;
use super::grains::{Grain, GrainTable};

const BAGS: usize = 256;

/// A grain, and the number of its type.
pub(super) type Address = (usize, Grain);

pub(super) struct Letter {
    pub to: Address,
    pub method: usize,
    pub from: Address,
    /// Its position in the pool, which orders one sender's letters.
    pub sequence: u32,
    /// Where its words start in the bag, and how many there are.
    pub words: (usize, usize),
}

#[derive(Default)]
pub(super) struct Bag {
    pub letters: Vec<Letter>,
    pub words: Vec<u32>,
}

pub(super) struct Letters {
    pools: [Pool; 2],
    pub units: usize,
}

struct Pool {
    bags: Vec<Padded<Mutex<Bag>>>,
    used: Padded<AtomicUsize>,
}

impl Letters {
    pub(super) fn new(units: usize) -> Self {
        let pool = |_| Pool {
            bags: (0..BAGS).map(|_| Padded::default()).collect(),
            used: Padded::default(),
        };
        Self { pools: [0, 1].map(pool), units }
    }

    /// The pool that the turns of a request with these flags write to.
    fn pool(&self, flags: u32) -> &Pool {
        &self.pools[usize::from(flags & cell::ODD != 0)]
    }

    /// Returns the position of the first of so many units.
    pub(super) fn reserve(&self, flags: u32, units: usize) -> Result<u32, u32> {
        if units > 0 && (flags & cell::LAST_ROUND != 0 || units > self.units) {
            return Err(cell::STEP_FULL);
        }
        let first = self.pool(flags).used.0.fetch_add(units, Relaxed);
        if units == 0 || first + units <= self.units {
            Ok(first as u32)
        } else {
            Err(cell::STEP_FULL)
        }
    }

    pub(super) fn post(&self, flags: u32, letter: Letter, words: &[u32]) {
        let bag = &mut *self.pool(flags).bags[letter.to.1.0 as usize / 16 % BAGS].0.lock();
        bag.letters.push(Letter { words: (bag.words.len(), words.len()), ..letter });
        bag.words.extend(words);
    }

    /// Ends a round. Returns how many items deliver its letters.
    pub(super) fn close(&self, flags: u32) -> usize {
        if self.pool(flags).used.0.swap(0, Relaxed) > 0 { BAGS } else { 0 }
    }

    /// Empties a bag of the round before, and gives it to `deliver`: by receiver, and then in the
    /// order of delivery.
    pub(super) fn deliver(
        &self,
        flags: u32,
        bag: usize,
        grains: &[Arc<GrainTable>],
        deliver: impl FnOnce(&Bag),
    ) {
        let mut bag = self.pool(flags ^ cell::ODD).bags[bag].0.lock();
        let key = |(grain_type, grain): Address| grains[grain_type].key(grain).iter().rev();
        bag.letters.sort_unstable_by(|a, b| {
            let by_place = (a.to, a.from.0).cmp(&(b.to, b.from.0));
            by_place.then_with(|| key(a.from).cmp(key(b.from))).then(a.sequence.cmp(&b.sequence))
        });
        deliver(&bag);
        bag.letters.clear();
        bag.words.clear();
    }
}
