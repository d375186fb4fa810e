//! Sorts a round's envelopes by their receivers: into buckets, and then each bucket by counting.

use super::pool::Envelope;
use crate::resident::executor::cpu::tile::Tile;

/// Which bucket a grain's envelopes go to, and the grain's place among the bucket's.
pub(super) struct Filing {
    /// The bits of a grain's number that adjacent grains of one bucket differ in, and those that choose the bucket.
    shift: u32,
    pub bits: u32,
    /// The first place of each method's type, and how many places all types have.
    starts: Vec<usize>,
    places: usize,
}

impl Filing {
    pub(super) fn new(tile: &Tile<'_>, buckets: usize) -> Self {
        // Adjacent grains share a bucket, and so their cache lines, unless there are only a few.
        let lengths = Vec::from_iter(tile.grains.iter().map(|table| table.len()));
        let shift = (lengths.iter().max().unwrap_or(&0) / buckets / 4).max(1).ilog2().min(6);
        let (bits, mut places) = (buckets.next_power_of_two().ilog2(), 0);
        let start = |length: &usize| {
            let next = places + (((length >> shift >> bits) + 1) << shift);
            std::mem::replace(&mut places, next)
        };
        let starts = Vec::from_iter(lengths.iter().map(start));
        let starts = tile.hub.program.methods.iter().map(|method| starts[method.grain]).collect();
        Self { shift, bits, starts, places }
    }

    #[inline]
    pub(super) fn bucket(&self, envelope: &Envelope) -> usize {
        (envelope.receiver >> self.shift) as usize & ((1 << self.bits) - 1)
    }

    #[inline]
    fn place(&self, &Envelope { receiver, target, .. }: &Envelope) -> usize {
        let within =
            receiver >> self.shift >> self.bits << self.shift | receiver & ((1 << self.shift) - 1);
        self.starts[usize::from(target)] + within as usize
    }

    /// Joins a bucket's parts, and sorts them by receiver. Each receiver's envelopes keep their order.
    pub(super) fn sort(&self, parts: Vec<Vec<Envelope>>) -> Vec<Envelope> {
        let mut sorted = parts.concat();
        if self.places > 8 * sorted.len() {
            sorted.sort_by_key(|envelope| self.place(envelope));
            return sorted;
        }
        let mut next = vec![0_u32; self.places];
        sorted.iter().for_each(|envelope| next[self.place(envelope)] += 1);
        next.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
        for envelope in parts.iter().flatten() {
            let next = &mut next[self.place(envelope)];
            sorted[*next as usize] = *envelope;
            *next += 1;
        }
        sorted
    }
}
