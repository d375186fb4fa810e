//! A list of byte strings in one allocation.

use std::fmt;

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Blobs {
    count: usize,
    /// The size of each, while they all have one.
    size: usize,
    /// Where each ends, once they do not.
    ends: Vec<usize>,
    #[serde(serialize_with = "write", deserialize_with = "read")]
    bytes: Vec<u8>,
}

impl Blobs {
    /// `count` strings of `size` bytes, each of which `fill` writes.
    #[inline]
    pub fn filled(count: usize, size: usize, mut fill: impl FnMut(usize, &mut [u8])) -> Self {
        let mut bytes = vec![0; count * size];
        bytes.chunks_exact_mut(size.max(1)).enumerate().for_each(|(at, room)| fill(at, room));
        Self { count, size, ends: Vec::new(), bytes }
    }

    #[cfg(feature = "cluster")]
    pub fn one(bytes: Vec<u8>) -> Self {
        Self { count: 1, size: bytes.len(), ends: Vec::new(), bytes }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        match self.ends.get(index) {
            None => &self.bytes[index * self.size..][..self.size],
            Some(&end) => &self.bytes[index.checked_sub(1).map_or(0, |it| self.ends[it])..end],
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.count).map(|index| self.get(index))
    }

    #[inline]
    pub fn push(&mut self, blob: &[u8]) {
        if self.count == 0 {
            self.size = blob.len();
        } else if self.ends.is_empty() && blob.len() != self.size {
            self.ends = (1..=self.count).map(|count| count * self.size).collect();
        }
        self.bytes.extend_from_slice(blob);
        self.count += 1;
        if !self.ends.is_empty() {
            self.ends.push(self.bytes.len());
        }
    }

    /// Whether its parts agree, as they need not in what was received.
    pub fn is_sound(&self) -> bool {
        match self.ends.last() {
            None => self.count.checked_mul(self.size) == Some(self.bytes.len()),
            Some(&last) => {
                self.ends.len() == self.count && self.ends.is_sorted() && last == self.bytes.len()
            }
        }
    }
}

fn write<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    struct Bytes;

    impl Visitor<'_> for Bytes {
        type Value = Vec<u8>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("bytes")
        }

        fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            Ok(bytes.to_vec())
        }
    }
    // Borrowed, so that a length that lies is noticed before anything is allocated for it.
    deserializer.deserialize_bytes(Bytes)
}
