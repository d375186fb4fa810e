//! What can be learnt of a key whose `Key` the user has implemented, by having it read made-up bytes.
//!
//! An unchanged program must always give the same answers. So no number in a key's `Debug` text
//! counts, and no value that it hashes, unless that is made of the sample's own bytes: it could be an
//! address, or a place in a table of names.

use std::hash::Hasher;
use std::iter::once_with;
use std::panic::catch_unwind;

use serde::{Deserialize, Serialize};
use warpgrain_kernels::key::ReadKey;

/// The samples are runs of zeros up to this length, and then [`TEXTS`]. Stored, so they never change.
/// Other bytes could be read as a huge length, and an allocation that fails ends the process.
const ZEROS: [u8; 40] = [0; 40];
const TEXTS: [&[u8]; 3] = [b"1", b"a", b"ab"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct OwnKey {
    size: u64,
    /// For each sample that is a key, a checksum of how that looks. They end at a panic. If there was
    /// none, the last is for the key's [order of bytes](byte_order).
    looks: Vec<Option<u32>>,
}

impl OwnKey {
    pub fn new(size: usize, read: ReadKey) -> Self {
        let look = |bytes| {
            let mut signs = Signs(crc32fast::Hasher::new());
            let text = read(bytes, &mut signs)?;
            let is_in_word = |it: char| it.is_alphanumeric() || "-.".contains(it);
            let is_number =
                |word: &str| word.chars().all(|it| it.is_ascii_hexdigit() || "x-.".contains(it));
            signs.0.update(text.replace(is_in_word, "").as_bytes());
            let words = text.split(|it| !is_in_word(it)).filter(|word| !is_number(word));
            words.for_each(|word| signs.0.update(word.replace(char::is_numeric, "").as_bytes()));
            Some(signs.0.finalize())
        };
        let samples = (0..=ZEROS.len()).map(|length| &ZEROS[..length]).chain(TEXTS);
        let looks = samples.map(|bytes| catch_unwind(|| look(bytes)));
        let looks = looks.chain(once_with(|| catch_unwind(|| byte_order(read))));
        let most = if cfg!(panic = "unwind") { usize::MAX } else { 0 };
        let looks = looks.take(most).map_while(Result::ok).collect();
        Self { size: size as u64, looks }
    }

    /// Whether `new` reads each sample that this reads, and alike. If there is none, the size decides.
    pub fn is_kept_by(&self, new: &Self) -> bool {
        let mut read = self.looks.iter().zip(&new.looks).filter(|it| it.0.is_some()).peekable();
        match read.peek() {
            Some(_) => read.all(|(old, new)| old == new),
            None => self.size == new.size,
        }
    }
}

/// A checksum of where each byte goes, for a key that is only numbers. Such a key hashes exactly the
/// zeros that it has read, so none of them was a length, and it is safe to give it the bytes 1, 2, 3…
fn byte_order(read: ReadKey) -> Option<u32> {
    let hashed = |bytes: &[u8]| {
        let mut numbers = Numbers(Some(Vec::new()));
        read(bytes, &mut numbers).and(numbers.0)
    };
    let is_only_numbers =
        |&length: &usize| hashed(&ZEROS[..length]).is_some_and(|it| it == ZEROS[..length]);
    let length = (1..=ZEROS.len()).rfind(is_only_numbers)?;
    let sample = Vec::from_iter(1..=length as u8);
    let order = hashed(&sample)?;
    let is_made_of_sample = order.len() == length && sample.iter().all(|it| order.contains(it));
    is_made_of_sample.then(|| crc32fast::hash(&order))
}

/// The bytes that a key hashes, without lengths. None after an empty list, whose length may have been read.
struct Numbers(Option<Vec<u8>>);

impl Hasher for Numbers {
    fn write(&mut self, bytes: &[u8]) {
        if let Some(all) = &mut self.0 {
            all.extend(bytes);
        }
    }

    fn write_usize(&mut self, length: usize) {
        self.0.take_if(|_| length == 0);
    }

    fn finish(&self) -> u64 {
        0
    }
}

/// Notes the signed integers in a key, which its `Debug` does not show.
struct Signs(crc32fast::Hasher);

macro_rules! signed {
    ($($method:ident $integer:ty),*) => {$(
        fn $method(&mut self, _: $integer) {
            self.0.update(b"-");
        }
    )*};
}

impl Hasher for Signs {
    signed!(write_i8 i8, write_i16 i16, write_i32 i32, write_i64 i64, write_i128 i128);

    fn write(&mut self, _: &[u8]) {}

    fn finish(&self) -> u64 {
        self.0.finish()
    }
}
