//! The layout of grains' records, as the host reads and writes them.

use std::collections::HashMap;

use warpgrain_kernels::runtime::GrainEntry;

/// How a type's records are laid out, in words.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub stride: usize,
    pub key_words: usize,
    pub state_at: usize,
    pub key_bytes: usize,
    pub state_bytes: usize,
}

impl Shape {
    pub(crate) fn of(entry: &GrainEntry) -> Self {
        Self {
            stride: entry.stride / 4,
            key_words: entry.key_words,
            state_at: entry.state_at / 4,
            key_bytes: entry.grain.key.size,
            state_bytes: entry.grain.state.size,
        }
    }

    pub(crate) fn key(self, record: &[u32]) -> &[u32] {
        &record[2..][..self.key_words]
    }

    pub(crate) fn state(self, record: &[u32]) -> &[u8] {
        &bytemuck::cast_slice(&record[self.state_at..])[..self.state_bytes]
    }

    /// Appends a record.
    pub(crate) fn push(self, records: &mut Vec<u32>, status: u32, key: &[u32], state: &[u8]) {
        let at = records.len();
        records.resize(at + self.stride, 0);
        records[at + 1] = status;
        records[at + 2..][..self.key_words].copy_from_slice(key);
        bytemuck::cast_slice_mut(&mut records[at + self.state_at..])[..state.len()]
            .copy_from_slice(state);
    }

    /// A key's bytes without padding.
    pub(crate) fn unpadded(self, key: &[u32]) -> &[u8] {
        &bytemuck::cast_slice(key)[..self.key_bytes]
    }

    pub(crate) fn padded(self, key: &[u8]) -> Vec<u32> {
        crate::resident::memory::words::padded(&key[..self.key_bytes])
    }

    /// Keeps the last record of each key.
    pub(crate) fn without_repeats(self, records: Vec<u32>) -> Vec<u32> {
        let all = || records.chunks_exact(self.stride);
        let last: HashMap<&[u32], &[u32]> = all().map(|it| (self.key(it), it)).collect();
        if last.len() == all().len() {
            records
        } else {
            last.into_values().flatten().copied().collect()
        }
    }
}

/// Adds an entry of [`Changes`](super::Changes).
#[inline]
pub(crate) fn append(bytes: &mut Vec<u8>, key: &[u8], state: &[u8]) {
    bytes.extend(key);
    bytes.extend(state);
    bytes.extend((key.is_empty() && state.is_empty()).then_some(0));
}
