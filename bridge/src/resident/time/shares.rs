//! Spreads the events of one type over the lanes, in few batches, and keeps each grain's order.

use std::hash::BuildHasher;

use warpgrain_kernels::runtime::Program;

use crate::resident::{Batch, To};

/// How many classes of keys are told apart. A class has one lane.
const CLASSES: usize = 1 << 14;

pub(super) struct Shares<'a> {
    program: &'a Program,
    key_size: usize,
    /// The batches of each lane, in order.
    pub lanes: Vec<Vec<Batch>>,
    /// For each class, the batch that has its last event.
    last: Vec<u32>,
    hasher: foldhash::fast::RandomState,
}

impl<'a> Shares<'a> {
    pub(super) fn new(program: &'a Program, grain: usize, lanes: usize) -> Self {
        let key_size = program.grains[grain].grain.key.size;
        Self {
            program,
            key_size,
            lanes: vec![Vec::new(); lanes],
            last: vec![0; CLASSES],
            hasher: Default::default(),
        }
    }

    /// Adds a key and an argument to the last batch for their method, unless that would pass an event of their class.
    #[inline]
    pub(super) fn add(&mut self, method: usize, message: &[u8]) {
        let class = self.hasher.hash_one(&message[..self.key_size]) as usize % CLASSES;
        let (lane, to) = (class * self.lanes.len() / CLASSES, To::Method(method));
        let (batches, first) = (&mut self.lanes[lane], self.last[class] as usize);
        let place = batches[first..]
            .iter()
            .rposition(|batch| batch.to == to)
            .map_or(batches.len(), |at| first + at);
        if place == batches.len() {
            batches.push(Batch::new(self.program, to));
        }
        batches[place].bytes.extend_from_slice(message);
        batches[place].count += 1;
        self.last[class] = place as u32;
    }
}
