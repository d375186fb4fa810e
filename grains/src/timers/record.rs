//! A reminder in the store, as `docs/formats.md` lays it out.
//!
//! Stores that were written with it must open for ever, so nothing here may change its meaning.

use std::time::{Duration, SystemTime};

use super::schedule::Due;
use crate::format::{SHARDS, shard_of};

pub(super) const COLLECTION: &str = "warpgrain.reminders";
const FORMAT: u8 = 1;

/// One of a grain's reminders, from [`Silo::reminders_of`](crate::Silo::reminders_of).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reminder {
    /// Its name, which is its method's unless it was given another.
    pub name: String,
    /// The method that it calls.
    pub method: String,
    /// The date of its next tick. During a tick it is still that tick's, however late the call is.
    pub due: SystemTime,
    /// The time between its ticks, if it has more than one.
    pub period: Option<Duration>,
}

/// A record's key. The reminders of one shard lie together, and so do those of one grain.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Id {
    /// The shard, the type's stored name and the grain's key.
    pub grain: Vec<u8>,
    pub name: String,
}

impl Id {
    /// What the keys of one grain's reminders start with. A part too long for its length is too long
    /// for a store's key.
    pub fn prefix(is_resident: bool, type_name: &str, key: &[u8]) -> Vec<u8> {
        let shard = shard_of(key) + if is_resident { 0 } else { SHARDS };
        let mut prefix = (shard as u16).to_be_bytes().to_vec();
        put(&mut prefix, type_name.as_bytes());
        put(&mut prefix, key);
        prefix
    }

    pub fn encode(&self) -> Vec<u8> {
        [&self.grain[..], self.name.as_bytes()].concat()
    }

    pub fn decode(key: &[u8]) -> Option<Self> {
        let name = take(take(key.get(2..)?)?.1)?.1;
        let grain = key[..key.len() - name.len()].to_vec();
        Some(Self { grain, name: str::from_utf8(name).ok()?.to_owned() })
    }

    /// From 0 for resident grains, and from 256 for host grains.
    pub fn shard(&self) -> usize {
        Self::shard_in(&self.grain)
    }

    /// The shard that a [`prefix`](Self::prefix) starts with.
    pub fn shard_in(prefix: &[u8]) -> usize {
        u16::from_be_bytes([prefix[0], prefix[1]]).into()
    }

    pub fn is_resident(&self) -> bool {
        self.shard() < SHARDS
    }

    /// The type's stored name and the grain's key.
    pub fn parts(&self) -> (&[u8], &[u8]) {
        let (type_name, rest) = take(&self.grain[2..]).unwrap_or_default();
        (type_name, take(rest).unwrap_or_default().0)
    }
}

/// A method's argument as it is stored.
#[derive(Clone, Debug)]
pub struct Argument {
    /// Tells whether the bytes mean the same to the method as it is now.
    pub(super) fingerprint: u64,
    pub(super) bytes: Vec<u8>,
}

/// A record's value.
#[derive(Clone)]
pub(super) struct Entry {
    pub due: Due,
    pub method: String,
    pub argument: Argument,
}

impl Entry {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = vec![FORMAT];
        for number in [self.due.at, self.due.period, self.argument.fingerprint] {
            bytes.extend(number.to_le_bytes());
        }
        put(&mut bytes, self.method.as_bytes());
        bytes.extend(&self.argument.bytes);
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (at, rest) = bytes.strip_prefix(&[FORMAT])?.split_first_chunk()?;
        let (period, rest) = rest.split_first_chunk()?;
        let (fingerprint, rest) = rest.split_first_chunk()?;
        let [at, period, fingerprint] = [*at, *period, *fingerprint].map(u64::from_le_bytes);
        let (method, argument) = take(rest)?;
        Some(Self {
            due: Due { at, period },
            method: str::from_utf8(method).ok()?.to_owned(),
            argument: Argument { fingerprint, bytes: argument.to_vec() },
        })
    }

    pub fn describe(self, name: String) -> Reminder {
        let period = (self.due.period > 0).then(|| Duration::from_nanos(self.due.period));
        Reminder { name, method: self.method, due: self.due.date(), period }
    }
}

fn put(bytes: &mut Vec<u8>, part: &[u8]) {
    bytes.extend(u16::try_from(part.len()).unwrap_or(u16::MAX).to_le_bytes());
    bytes.extend(part);
}

/// The part that `bytes` start with, and the rest.
fn take(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u16::from_le_bytes(*length).into())
}
