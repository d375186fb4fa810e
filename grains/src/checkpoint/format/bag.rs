//! A bag: messages that one node of a cluster has posted to the stored grains of one shard.

use super::frame::{Place, Reader, Writer};
use super::shard::SHARDS;
use crate::store::{Record, StoreError};

/// The collection of all bags.
pub const POST: &str = "warpgrain.post";

/// A method, as every program knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address<'a> {
    /// The name under which the type is stored.
    pub grain: &'a [u8],
    pub method: &'a [u8],
    /// The fingerprints of the grain's key and the method's argument.
    pub key: u64,
    pub argument: u64,
}

/// Messages for one method that follow each other.
#[derive(Debug, PartialEq, Eq)]
pub struct Bundle<'a> {
    pub address: Address<'a>,
    /// Whether each is for all of the type's grains in the shard, and so has no key.
    pub to_all: bool,
    pub count: u32,
    /// The key and the argument of each.
    pub messages: &'a [u8],
}

#[derive(Debug, PartialEq, Eq)]
pub struct Bag<'a> {
    /// Its number rises among those of its sender.
    pub place: Place<'a>,
    pub bundles: Vec<Bundle<'a>>,
}

impl<'a> Bag<'a> {
    /// The key and the value, for a bag from the node with this id.
    pub fn encode(&self, node: u64) -> (Vec<u8>, Vec<u8>) {
        let mut writer = Writer::new(self.bundles.iter().map(|it| it.messages.len()).sum());
        for Bundle { address, to_all, count, messages } in &self.bundles {
            writer.bytes(address.grain).bytes(address.method).u64(address.key);
            writer.u64(address.argument).u32((*to_all).into()).u32(*count).bytes(messages);
        }
        ([&self.place.key()[..], &node.to_be_bytes()].concat(), writer.seal(self.place))
    }

    pub fn decode(record: &'a Record) -> Result<Self, StoreError> {
        let place = Self::place(&record.key)?;
        let (mut reader, mut bundles) = (Reader::open(place, &record.value)?, Vec::new());
        while !reader.is_empty() {
            let (grain, method) = (reader.bytes()?, reader.bytes()?);
            let address = Address { grain, method, key: reader.u64()?, argument: reader.u64()? };
            let (to_all, count) = (reader.u32()? != 0, reader.u32()?);
            bundles.push(Bundle { address, to_all, count, messages: reader.bytes()? });
        }
        Ok(Self { place, bundles })
    }

    /// The place of the bag with this key.
    pub fn place(key: &[u8]) -> Result<Place<'static>, StoreError> {
        let place = Place::of(POST, &key[..key.len().saturating_sub(size_of::<u64>())])?;
        if place.shard < SHARDS { Ok(place) } else { Err(place.damaged("is a stray")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Etag;

    #[test]
    fn the_bytes_of_a_bag_never_change() {
        let address = Address { grain: b"G", method: b"m", key: 5, argument: 6 };
        let bundles = vec![Bundle { address, to_all: true, count: 2, messages: &[7, 8] }];
        let bag = Bag { place: Place { collection: POST, shard: 3, number: 4 }, bundles };
        let (key, value) = bag.encode(9);
        assert_eq!(key, [0, 3, 0, 0, 0, 0, 0, 0, 0, 4, 0, 0, 0, 0, 0, 0, 0, 9]);
        let fields: [&[u8]; 7] = [
            b"\x01\x01\0\0\0G\x01\0\0\0m",
            &5_u64.to_le_bytes(),
            &6_u64.to_le_bytes(),
            &[1, 0, 0, 0],
            &[2, 0, 0, 0],
            &[2, 0, 0, 0],
            &[7, 8],
        ];
        assert_eq!(value[..value.len() - 4], fields.concat());
        assert_eq!(Bag::decode(&Record::new(key, value, Etag(1))), Ok(bag));
    }
}
