//! Puts messages for many methods into few batches, and keeps each grain's order.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use warpgrain_kernels::runtime::Program;

use crate::resident::{Batch, To};

/// How many classes of keys are told apart.
const CLASSES: usize = 1 << 13;

/// Batches for methods, which are to run in their order.
#[derive(Debug, Default)]
pub struct Batches {
    all: Vec<Batch>,
    types: Vec<OfType>,
}

#[derive(Clone, Debug, Default)]
struct OfType {
    /// The method of each of its batches, and that batch's place among all.
    batches: Vec<(usize, usize)>,
    /// For each class, which of those has its last message. Empty while there is only one.
    last: Vec<u32>,
}

impl Batches {
    /// The first batch to which a message can be appended without passing one for its grain.
    #[inline]
    pub fn batch_for(&mut self, program: &Program, method: usize, key: &[u8]) -> &mut Batch {
        if program.transaction(method).is_some() {
            // It passes nothing, and nothing passes it.
            if !self.types.is_empty()
                || self.all.last().is_none_or(|last| last.to != To::Method(method))
            {
                self.types.clear();
                self.all.push(Batch::new(program, To::Method(method)));
            }
            return self.all.last_mut().expect("there is one now");
        }
        let grain = program.methods[method].grain;
        let place = match self.types.get(grain).map(|own| &own.batches[..]) {
            Some(&[(only, place)]) if only == method => place,
            _ => self.find(program, method, key),
        };
        &mut self.all[place]
    }

    fn find(&mut self, program: &Program, method: usize, key: &[u8]) -> usize {
        self.types.resize(program.grains.len(), OfType::default());
        let OfType { batches, last } = &mut self.types[program.methods[method].grain];
        let mut number = 0;
        if !batches.is_empty() {
            last.resize(CLASSES, 0);
            let last = &mut last[FixedState::default().hash_one(key) as usize % CLASSES];
            let later = &batches[*last as usize..];
            *last += later.iter().position(|it| it.0 == method).unwrap_or(later.len()) as u32;
            number = *last as usize;
        }
        if number == batches.len() {
            batches.push((method, self.all.len()));
            self.all.push(Batch::new(program, To::Method(method)));
        }
        batches[number].1
    }

    /// Adds a message, which is a key and then an argument.
    #[inline]
    pub(crate) fn add(&mut self, program: &Program, method: usize, message: &[u8]) {
        let key = &message[..program.grain_of(method).grain.key.size];
        let batch = self.batch_for(program, method, key);
        batch.bytes.extend_from_slice(message);
        batch.count += 1;
    }

    /// The batches, in order.
    pub fn finish(self) -> Vec<Batch> {
        self.all
    }
}
