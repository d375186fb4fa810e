//! Which shards the runtime owns.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use warpgrain_kernels::runtime::Program;
use warpgrain_kernels::shard::{SHARDS, shard_of};

/// A bit for each shard.
pub(crate) type ShardSet = [u32; SHARDS / 32];

/// It changes only while no turn runs.
pub(crate) struct Shards {
    owned: [AtomicU32; SHARDS / 32],
    owns_all: AtomicBool,
}

impl Shards {
    pub(crate) fn new(owns_all: bool) -> Self {
        let word = |_| AtomicU32::new(if owns_all { u32::MAX } else { 0 });
        Self { owned: std::array::from_fn(word), owns_all: owns_all.into() }
    }

    #[inline]
    pub(crate) fn owns_all(&self) -> bool {
        self.owns_all.load(Relaxed)
    }

    #[inline]
    pub(crate) fn owns(&self, key: &[u8]) -> bool {
        self.owns_all() || {
            let shard = shard_of(key);
            self.owned[shard / 32].load(Relaxed) >> (shard % 32) & 1 != 0
        }
    }

    /// Whether the runtime owns the grains of `method` whose keys start these words.
    #[inline(always)]
    pub(crate) fn owns_grains(&self, program: &Program, method: usize, keys: &[u32]) -> bool {
        self.owns_all() || self.owns_shards_of(program, method, keys)
    }

    fn owns_shards_of(&self, program: &Program, method: usize, keys: &[u32]) -> bool {
        let owns = |grain: usize, key: &[u32]| {
            self.owns(&bytemuck::cast_slice(key)[..program.grains[grain].grain.key.size])
        };
        match program.transaction(method) {
            Some(transaction) => {
                transaction.participants.iter().all(|it| owns(it.grain, it.key(keys)))
            }
            None => owns(program.methods[method].grain, keys),
        }
    }

    /// Returns whether any shard was taken away.
    pub(crate) fn replace(&self, owned: ShardSet) -> bool {
        self.owns_all.store(owned == [u32::MAX; _], Relaxed);
        let lost = self.owned.iter().zip(owned).map(|(own, new)| own.swap(new, Relaxed) & !new);
        lost.fold(0, |all, lost| all | lost) != 0
    }
}
