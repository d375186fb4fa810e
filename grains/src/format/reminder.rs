//! The keys of stored reminders.

use super::{SHARDS, shard_of};

pub const COLLECTION: &str = "warpgrain.reminders";

/// A record's key. The reminders of one shard lie together, and so do those of one grain.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Id {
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

/// The grain that a stored reminder is for.
pub struct Owner(Id);

impl Owner {
    /// That of the record with this key, if it is a grain of the type with this stored name.
    pub fn of(record_key: &[u8], is_resident: bool, type_name: &str) -> Option<Self> {
        let is_its =
            |id: &Id| (id.is_resident(), id.parts().0) == (is_resident, type_name.as_bytes());
        Id::decode(record_key).filter(is_its).map(Self)
    }

    pub fn key(&self) -> &[u8] {
        self.0.parts().1
    }

    /// The record's key, were the reminder for another grain.
    pub fn record_key(&self, type_name: &str, key: &[u8]) -> Vec<u8> {
        let grain = Id::prefix(self.0.is_resident(), type_name, key);
        Id { grain, name: self.0.name.clone() }.encode()
    }
}

pub fn put(bytes: &mut Vec<u8>, part: &[u8]) {
    bytes.extend(u16::try_from(part.len()).unwrap_or(u16::MAX).to_le_bytes());
    bytes.extend(part);
}

/// The part that `bytes` start with, and the rest.
pub fn take(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u16::from_le_bytes(*length).into())
}
