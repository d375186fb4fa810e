//! Spreading changes over shards, and merging them.

use std::collections::HashSet;

use foldhash::fast::RandomState;

use crate::format::{Kind, Run, SHARDS, Stamp, shard_of};

/// The grains in `bytes` by shard.
pub fn spread(bytes: &[u8], kind: Kind, stamp: &Stamp) -> Vec<Vec<u8>> {
    let grains = bytes.chunks_exact(stamp.stride(kind));
    // Room for a little more than an even share spares most shards from growing.
    let share = (grains.len() + grains.len() / 8) / SHARDS * stamp.stride(kind);
    let mut shards: Vec<_> = (0..SHARDS).map(|_| Vec::with_capacity(share)).collect();
    for grain in grains {
        shards[shard_of(&grain[..stamp.key_size])].extend_from_slice(grain);
    }
    shards
}

/// Each grain's last change alone, deletions included, in the order of the runs.
pub fn merge<'a>(
    runs: impl DoubleEndedIterator<Item = &'a Run<'a>> + Clone,
    stamp: &Stamp,
) -> Vec<Run<'static>> {
    let count = |run: &Run<'_>| run.bytes.len() / stamp.stride(run.kind);
    let guess = runs.clone().map(count).sum::<usize>() / 2;
    let mut seen = HashSet::with_capacity_and_hasher(guess, RandomState::default());
    let mut merged: Vec<Run<'static>> = Vec::new();
    for run in runs.rev() {
        let mut last = Vec::new();
        for grain in run.bytes.chunks_exact(stamp.stride(run.kind)) {
            if seen.insert(&grain[..stamp.key_size]) {
                last.extend_from_slice(grain);
            }
        }
        if !last.is_empty() {
            merged.push(Run { time: run.time, kind: run.kind, bytes: last.into() });
        }
    }
    merged.reverse();
    merged
}

/// The grains that exist after `runs`, which start from nothing.
pub fn live<'a>(
    runs: impl DoubleEndedIterator<Item = &'a Run<'a>> + Clone,
    stamp: &Stamp,
) -> Vec<Run<'static>> {
    let mut merged = merge(runs, stamp);
    merged.retain(|run| run.kind == Kind::Written);
    merged
}
