//! The seeds of turns' new keys, as `new_keys.rs` of the kernels explains.

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use warpgrain_kernels::runtime::new_keys::KeySeed;

const STRIPES: usize = 32;

/// The seed of the running step, and for each grain that has made keys in it, in how many turns.
#[derive(Default)]
pub(crate) struct Parents {
    seed: RwLock<KeySeed>,
    turns: [Mutex<HashMap<[u64; 2], u64>>; STRIPES],
}

impl Parents {
    pub(super) fn begin_step(&self, seed: KeySeed) {
        *self.seed.write() = seed;
        self.turns.iter().for_each(|stripe| stripe.lock().clear());
    }

    /// For a turn of the step, of the grain with this type and key.
    pub(crate) fn seed_of_turn(&self, grain: usize, key: &[u32]) -> KeySeed {
        let parent = self.seed.read().with_grain(grain, key);
        let mut stripe = self.turns[parent.0[0] as usize % STRIPES].lock();
        let turns = stripe.entry(parent.0).or_default();
        *turns += 1;
        parent.with(*turns - 1)
    }
}
