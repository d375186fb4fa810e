//! The record that every commit of resident state replaces.

use super::WHOLE;
use super::frame::{Place, Reader, Writer};
use crate::store::StoreError;

pub const HEAD: Place<'static> =
    Place { collection: "warpgrain.checkpoint", shard: WHOLE, number: 0 };

/// Names the last commit. No two commits have the same head.
#[derive(Debug, Default)]
pub struct Head {
    /// The epoch of [`WHOLE`].
    pub epoch: u64,
    /// Counts all commits.
    pub number: u64,
    /// The caller's tag, which the stored state matches.
    pub tag: Option<Vec<u8>>,
}

impl Head {
    pub fn encode(&self) -> Vec<u8> {
        let mut writer = Writer::new(0);
        writer.u64(self.epoch).u64(self.number);
        if let Some(tag) = &self.tag {
            writer.bytes(tag);
        }
        writer.seal(HEAD)
    }

    pub fn decode(record: &[u8]) -> Result<Self, StoreError> {
        let mut reader = Reader::open(HEAD, record)?;
        let (epoch, number) = (reader.u64()?, reader.u64()?);
        let tag = if reader.is_empty() { None } else { Some(reader.bytes()?.to_vec()) };
        Ok(Self { epoch, number, tag })
    }
}
