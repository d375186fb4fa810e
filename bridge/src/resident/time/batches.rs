//! Puts the events of one lane into few batches, and keeps each grain's order.

use std::hash::BuildHasher;

use warpgrain_kernels::runtime::Program;

use crate::resident::{Batch, To};

/// How many classes of keys are told apart.
const CLASSES: usize = 1 << 13;

pub(super) struct Batches<'a> {
    program: &'a Program,
    pub all: Vec<Batch>,
    /// For each class, the batch that has its last event. Empty while there is only one batch.
    last: Vec<u32>,
    hasher: foldhash::fast::RandomState,
}

impl<'a> Batches<'a> {
    pub(super) fn new(program: &'a Program) -> Self {
        Self { program, all: Vec::new(), last: Vec::new(), hasher: Default::default() }
    }

    /// Adds a key and an argument to the last batch for their method, unless that would pass an event of their class.
    #[inline]
    pub(super) fn add(&mut self, method: usize, message: &[u8]) {
        let to = To::Method(method);
        let place = match &self.all[..] {
            [] => 0,
            [only] if only.to == to => 0,
            all => {
                self.last.resize(CLASSES, 0);
                let last = &mut self.last
                    [self.hasher.hash_one(&message[..all[0].key_size]) as usize % CLASSES];
                let found = all[*last as usize..].iter().rposition(|batch| batch.to == to);
                *last = found.map_or(all.len() as u32, |at| *last + at as u32);
                *last as usize
            }
        };
        if place == self.all.len() {
            self.all.push(Batch::new(self.program, to));
        }
        self.all[place].bytes.extend_from_slice(message);
        self.all[place].count += 1;
    }
}
