//! The letters of a step, in two pools that its rounds use in turn.
//!
//! Letters are filed by receiver into bags. A round delivers each bag as one item: it sorts the
//! bag, stably, so that one sender's letters stay in the order in which it wrote them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use warpgrain_kernels::runtime::cell;

use super::Padded;
use super::grains::{Grain, GrainTable};

/// The last bag is the host's.
const BAGS: usize = 257;

/// A grain, and the number of its type.
pub(super) type Address = (usize, Grain);

#[derive(Clone, Copy)]
pub(super) enum Addressee {
    Grain { address: Address, method: usize },
    Host { topic: u32, subscriber: u32 },
}

pub(super) struct Letter {
    pub to: Addressee,
    pub from: Address,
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

    pub(super) fn reserve(&self, flags: u32, units: usize) -> Result<(), u32> {
        let fits = flags & cell::LAST_ROUND == 0
            && units <= self.units
            && self.pool(flags).used.0.fetch_add(units, Relaxed) + units <= self.units;
        if fits { Ok(()) } else { Err(cell::STEP_FULL) }
    }

    pub(super) fn post(&self, flags: u32, from: Address, to: Addressee, words: &[u32]) {
        let bag = match to {
            Addressee::Grain { address: (_, grain), .. } => grain.0 as usize / 16 % (BAGS - 1),
            Addressee::Host { .. } => BAGS - 1,
        };
        let bag = &mut *self.pool(flags).bags[bag].0.lock();
        bag.letters.push(Letter { to, from, words: (bag.words.len(), words.len()) });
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
        grains: &[GrainTable],
        deliver: impl FnOnce(&Bag),
    ) {
        let mut bag = self.pool(flags ^ cell::ODD).bags[bag].0.lock();
        let key = |(grain_type, grain): Address| grains[grain_type].key(grain).iter().rev();
        bag.letters.sort_by(|a, b| {
            let by_place = (a.receiver(), a.from.0).cmp(&(b.receiver(), b.from.0));
            by_place.then_with(|| key(a.from).cmp(key(b.from)))
        });
        deliver(&bag);
        bag.letters.clear();
        bag.words.clear();
    }
}

impl Letter {
    pub(super) fn receiver(&self) -> Option<Address> {
        match self.to {
            Addressee::Grain { address, .. } => Some(address),
            Addressee::Host { .. } => None,
        }
    }
}
