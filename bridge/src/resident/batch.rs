//! Messages with one destination, as flat bytes.

use std::fmt;

/// Where the messages of a [`Batch`] go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum To {
    /// The program's method with this number. A message is a key and an argument.
    Method(usize),
    /// All grains of that method's type. A message is the argument alone.
    All(usize),
    /// The program's topic with this number. A message is the topic's key and message. Only an
    /// output goes here.
    Topic(usize),
    /// The subscriber with this [token](super::QueueOptions::stored_from). A message is the topic's
    /// key and message. Only an output goes here.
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
    pub(super) fn get(&self, index: usize) -> (&[u8], &[u8]) {
        let size = self.key_size + self.argument_size;
        self.bytes[index * size..][..size].split_at(self.key_size)
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { to, count, .. } = self;
        f.debug_struct("Batch").field("to", to).field("count", count).finish_non_exhaustive()
    }
}
