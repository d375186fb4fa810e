//! Messages with one destination, as flat bytes.

use std::fmt;

use warpgrain_kernels::runtime::Program;
use warpgrain_kernels::runtime::cell::words_for;

/// Where the messages of a [`Batch`] go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum To {
    /// The program's method with this number. A message is a key and an argument.
    Method(usize),
    /// All grains of that method's type. A message is the argument alone.
    All(usize),
    /// The grains of the type with this number. A message is a key and the state that replaces the grain's at once,
    /// before all that waits for it. Only an injection goes here.
    States(usize),
    /// The program's topic with this number. A message is the topic's key and message. Only an
    /// output goes here.
    Topic(usize),
    /// The subscriber with this [token](crate::resident::QueueOptions::stored_from). A message is
    /// the topic's key and message. Only an output goes here.
    Subscriber(u64),
}

/// Messages with one destination, in order.
#[derive(Clone, PartialEq, Eq)]
pub struct Batch {
    /// The destination.
    pub to: To,
    /// How many messages there are.
    pub count: usize,
    /// The bytes of each key.
    pub key_size: usize,
    /// The bytes of each argument.
    pub argument_size: usize,
    /// Each message's key and then its argument, as `DeviceData` without padding.
    pub bytes: Vec<u8>,
}

impl Batch {
    /// Each message's key and argument.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], &[u8])> {
        (0..self.count).map(|index| self.get(index))
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> (&[u8], &[u8]) {
        let size = self.key_size + self.argument_size;
        self.bytes[index * size..][..size].split_at(self.key_size)
    }

    /// An empty batch for a method or a topic of the program.
    pub(crate) fn new(program: &Program, to: To) -> Self {
        let argument = |method: usize| program.methods[method].handler.argument.size;
        let sizes = match to {
            To::Method(method) => (program.grain_of(method).grain.key.size, argument(method)),
            To::All(method) => (0, argument(method)),
            To::States(grain) => {
                (program.grains[grain].grain.key.size, program.grains[grain].grain.state.size)
            }
            To::Topic(topic) => {
                (program.topics[topic].key.size, program.topics[topic].message.size)
            }
            To::Subscriber(_) => unreachable!("only its queue knows a subscriber's types"),
        };
        Self::of_sizes(to, sizes)
    }

    pub(crate) fn of_sizes(to: To, (key_size, argument_size): (usize, usize)) -> Self {
        Self { to, count: 0, key_size, argument_size, bytes: Vec::new() }
    }

    /// Appends a message from the words of its key and argument. Other words may follow either.
    #[inline]
    pub(crate) fn push(&mut self, key: &[u32], argument: &[u32]) {
        self.bytes.extend_from_slice(&bytemuck::cast_slice(key)[..self.key_size]);
        self.bytes.extend_from_slice(&bytemuck::cast_slice(argument)[..self.argument_size]);
        self.count += 1;
    }

    /// Appends messages that have this batch's key and argument.
    pub(crate) fn extend(&mut self, run: Run<'_>) {
        let size = self.key_size + self.argument_size;
        if 4 * run.words.len() == size * run.count {
            self.bytes.extend_from_slice(bytemuck::cast_slice(run.words));
            self.count += run.count;
        } else {
            let key_words = words_for(self.key_size);
            self.bytes.reserve(size * run.count);
            run.iter().for_each(|message| self.push(message, &message[key_words..]));
        }
    }

    /// A message as the words that it travels in.
    pub(crate) fn words(&self, index: usize, words: &mut Vec<u32>) {
        crate::resident::memory::words::set(words, self.get(index));
    }
}

/// Messages of one size, generation and kind of sender, in the words that they travel in.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub generation: usize,
    /// The `SENDER_FLAGS` of their header.
    pub flags: u32,
    pub count: usize,
    /// Each message's key and then its argument, both padded to whole words.
    pub words: &'a [u32],
}

impl<'a> Run<'a> {
    #[inline]
    pub(crate) fn one(generation: usize, flags: u32, words: &'a [u32]) -> Self {
        Self { generation, flags, count: 1, words }
    }

    pub(crate) fn iter(self) -> impl ExactSizeIterator<Item = &'a [u32]> {
        let stride = self.words.len() / self.count.max(1);
        (0..self.count).map(move |index| &self.words[index * stride..][..stride])
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { to, count, .. } = self;
        f.debug_struct("Batch").field("to", to).field("count", count).finish_non_exhaustive()
    }
}
