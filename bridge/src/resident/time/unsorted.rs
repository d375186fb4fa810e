//! The waiting events of one type that have not been sorted yet. They stay in the batches that have brought them.

use warpgrain_kernels::shard::{SHARDS, shard_of};

use super::part::Part;
use super::pile::{Rest, time_of};
use super::workers::Workers;
use crate::resident::{Batch, To};

/// So many bytes, or so many batches, are sorted at a time at most.
const MOST_BYTES: usize = 64 << 20;
const MOST_BATCHES: usize = 1 << 16;

/// A batch of fewer bytes is appended to the one before, if that is for its method.
const SMALL_BATCH: usize = 4 << 10;

/// The events that one thread divides among the lanes at a time.
const SPAN: usize = 1 << 13;

#[derive(Default)]
pub(super) struct Unsorted {
    /// In the order of their coming.
    batches: Vec<Batch>,
    bytes: usize,
    /// The least time.
    pub first: Option<u64>,
}

/// An event's time and rank, and where it lies.
#[derive(Clone, Copy)]
struct Entry {
    place: (u64, u64),
    batch: u32,
    index: u32,
}

impl Unsorted {
    /// Adds events of which the earliest has the time `first`.
    pub(super) fn add(&mut self, batch: Batch, first: u64) {
        self.bytes += batch.bytes.len();
        self.first = Some(self.first.map_or(first, |least| least.min(first)));
        match self.batches.last_mut() {
            Some(last) if last.to == batch.to && batch.bytes.len() < SMALL_BATCH => {
                last.bytes.extend_from_slice(&batch.bytes);
                last.count += batch.count;
            }
            _ => self.batches.push(batch),
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes > MOST_BYTES || self.batches.len() >= MOST_BATCHES
    }

    /// Gives each lane its events, as new piles.
    pub(super) fn sort_into(&mut self, parts: &mut [Part], workers: &Workers) {
        let (Self { batches, bytes, .. }, lanes) = (std::mem::take(self), parts.len());
        let spans = batches.iter().zip(0..).flat_map(|(batch, number)| {
            (0..batch.count).step_by(SPAN).map(move |at| (number, at..batch.count.min(at + SPAN)))
        });
        let divided = workers.share(&mut Vec::from_iter(spans), bytes, |_, (number, span)| {
            let lane_of = |index| shard_of(batches[*number as usize].get(index).0) * lanes / SHARDS;
            let (own, mut ends) = (Vec::from_iter(span.clone().map(lane_of)), vec![0; lanes + 1]);
            own.iter().for_each(|lane| ends[lane + 1] += 1);
            (0..lanes).for_each(|lane| ends[lane + 1] += ends[lane]);
            let mut entries = vec![Entry { place: (0, 0), batch: *number, index: 0 }; own.len()];
            for (index, lane) in span.clone().zip(own) {
                let (entry, event) =
                    (&mut entries[ends[lane]], batches[*number as usize].get(index).1);
                (entry.place, entry.index) = ((time_of(event), time_of(&event[8..])), index as u32);
                ends[lane] += 1;
            }
            (entries, ends)
        });
        workers.share(parts, bytes, |lane, part| {
            let own = divided.iter().map(|(entries, ends)| {
                &entries[lane.checked_sub(1).map_or(0, |before| ends[before])..ends[lane]]
            });
            let mut entries = Vec::from_iter(own).concat();
            entries.sort_by_key(|entry| entry.place);
            part.sorted.extend(Rest::heap_up(&entries, |entry| {
                let batch = &batches[entry.batch as usize];
                let To::Method(method) = batch.to else { unreachable!("only these wait") };
                let size = batch.key_size + batch.argument_size;
                (entry.place, method, &batch.bytes[entry.index as usize * size..][..size])
            }));
        });
    }
}
