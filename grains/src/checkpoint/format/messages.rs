//! A parcel: messages that were in flight to one method, in one shard.

use super::frame::{Place, Reader, Writer};
use crate::store::StoreError;

#[derive(Debug)]
pub struct Parcel<'a> {
    /// The epoch of the shard, when the parcel was written.
    pub epoch: u64,
    pub method: &'a [u8],
    /// The fingerprints of the grain's key and the method's argument.
    pub key: u64,
    pub argument: u64,
    /// For each message its place among all to this type, as a `u64`, its key and its argument.
    /// A message to all grains has no key.
    pub messages: &'a [u8],
}

impl<'a> Parcel<'a> {
    pub fn encode(&self, place: Place<'_>) -> Vec<u8> {
        let mut writer = Writer::new(self.messages.len());
        writer.u64(self.epoch).bytes(self.method).u64(self.key).u64(self.argument);
        writer.bytes(self.messages);
        writer.seal(place)
    }

    pub fn decode(place: Place<'a>, record: &'a [u8]) -> Result<Self, StoreError> {
        let mut reader = Reader::open(place, record)?;
        let (epoch, method) = (reader.u64()?, reader.bytes()?);
        let (key, argument) = (reader.u64()?, reader.u64()?);
        Ok(Self { epoch, method, key, argument, messages: reader.bytes()? })
    }
}
