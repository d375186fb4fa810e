//! How new keys are made. `new_keys.cuh` has the same for a GPU.
//!
//! A key is a hash of 128 bits. In a step it is made from the step, the grain whose turn asks, and how many turns of
//! that grain and calls of that turn have asked before. Outside a step, a random number stands for the first three.

use crate::shard::mix;

/// A hash in the making.
#[derive(Clone, Copy, Debug, Default)]
pub struct KeySeed(pub [u64; 2]);

impl KeySeed {
    /// Takes in a word. For each word this is a permutation, so only different words can make two seeds meet.
    #[inline]
    #[must_use]
    pub fn with(self, word: u64) -> Self {
        let low = mix(self.0[0] ^ word);
        let high = mix(self.0[1] ^ low);
        Self([mix(low ^ high), high])
    }

    /// Takes in a grain's type and key.
    pub fn with_grain(self, grain: usize, key: &[u32]) -> Self {
        key.iter().fold(self.with(grain as u64), |seed, &word| seed.with(word.into()))
    }

    /// The key for a turn that has made so many before.
    pub fn key(self, before: u32) -> [u8; 16] {
        bytemuck::cast(self.with(before.into()).0)
    }
}
