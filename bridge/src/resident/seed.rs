//! The seeds of new keys outside steps.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use warpgrain_kernels::runtime::new_keys::KeySeed;

/// A seed that nothing else has, in any process.
pub(crate) fn random_seed() -> KeySeed {
    static PROCESS: LazyLock<KeySeed> =
        LazyLock::new(|| KeySeed([0, 1].map(|half| RandomState::new().hash_one(half))));
    static GIVEN: AtomicU64 = AtomicU64::new(0);
    PROCESS.with(GIVEN.fetch_add(1, Relaxed))
}
