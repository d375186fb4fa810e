//! The envelopes of a step, in two pools that its rounds use in turn.
//!
//! Envelopes are filed by receiver into buckets. A round delivers each bucket as one item: it sorts
//! the bucket, and runs its envelopes in that order.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use warpgrain_kernels::runtime::cell;

use super::Padded;
use super::grains::{Grain, GrainTable};

const BUCKETS: usize = 256;

/// A grain, and the number of its type.
pub(super) type Address = (usize, Grain);

pub(super) struct Envelope {
    pub to: Address,
    pub method: usize,
    pub from: Address,
    /// Its position in the pool, which orders one sender's envelopes.
    pub sequence: u32,
    /// Where its words start in the bucket, and how many there are.
    pub words: (usize, usize),
}

#[derive(Default)]
pub(super) struct Bucket {
    pub envelopes: Vec<Envelope>,
    pub words: Vec<u32>,
}

pub(super) struct Envelopes {
    pools: [Pool; 2],
    pub units: usize,
}

struct Pool {
    buckets: Vec<Padded<Mutex<Bucket>>>,
    used: Padded<AtomicUsize>,
}

impl Envelopes {
    pub(super) fn new(units: usize) -> Self {
        let pool = |_| Pool {
            buckets: (0..BUCKETS).map(|_| Padded::default()).collect(),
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

    pub(super) fn post(&self, flags: u32, envelope: Envelope, words: &[u32]) {
        let bucket =
            &mut *self.pool(flags).buckets[envelope.to.1.0 as usize / 16 % BUCKETS].0.lock();
        bucket.envelopes.push(Envelope { words: (bucket.words.len(), words.len()), ..envelope });
        bucket.words.extend(words);
    }

    /// Ends a round. Returns how many items deliver its envelopes.
    pub(super) fn close(&self, flags: u32) -> usize {
        if self.pool(flags).used.0.swap(0, Relaxed) > 0 { BUCKETS } else { 0 }
    }

    /// Empties a bucket of the round before, and gives it to `deliver`: by receiver, and then in
    /// the order of delivery.
    pub(super) fn deliver(
        &self,
        flags: u32,
        bucket: usize,
        grains: &[Arc<GrainTable>],
        deliver: impl FnOnce(&Bucket),
    ) {
        let mut bucket = self.pool(flags ^ cell::ODD).buckets[bucket].0.lock();
        let key = |(grain_type, grain): Address| grains[grain_type].key(grain).iter().rev();
        bucket.envelopes.sort_unstable_by(|a, b| {
            let by_place = (a.to, a.from.0).cmp(&(b.to, b.from.0));
            by_place.then_with(|| key(a.from).cmp(key(b.from))).then(a.sequence.cmp(&b.sequence))
        });
        deliver(&bucket);
        bucket.envelopes.clear();
        bucket.words.clear();
    }
}
