//! Which shard a key belongs to. Stored data depends on this, so it never changes.

/// How many shards the keys are spread over.
pub const SHARDS: usize = 256;

/// The shard of a key's bytes: each 8 of them are folded in through SplitMix64's finaliser.
#[inline]
pub fn shard_of(key: &[u8]) -> usize {
    let (words, rest) = key.as_chunks::<8>();
    let mut hash = words.iter().fold(0, |hash, word| mix(hash ^ u64::from_le_bytes(*word)));
    if !rest.is_empty() {
        hash = mix(hash ^ rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)));
    }
    (hash >> 56) as usize
}

#[inline]
pub(crate) fn mix(word: u64) -> u64 {
    let word = word.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let word = (word ^ word >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let word = (word ^ word >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    word ^ word >> 31
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_never_change() {
        // SplitMix64's first output from the seed 0.
        assert_eq!(mix(0), 0xE220_A839_7B1D_CDAF);
        let keys: [&[u8]; 4] = [b"", &42_u64.to_le_bytes(), b"ada", "température".as_bytes()];
        assert_eq!(keys.map(shard_of), [0, 189, 99, 175]);
    }

    #[test]
    fn regular_keys_spread_evenly() {
        for stride in [1, 256, 1 << 32] {
            let mut counts = [0; SHARDS];
            (0..1 << 16).for_each(|n: u64| counts[shard_of(&(n * stride).to_le_bytes())] += 1);
            assert!(counts.iter().all(|count| (180..340).contains(count)), "{counts:?}");
        }
    }
}
