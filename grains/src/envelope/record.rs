//! A record of the outbox: messages that one commit of their receivers takes in whole.

use super::Envelope;
use crate::format::{Place, Reader, SHARDS, Writer};
use crate::store::StoreError;

/// The collection of all stored messages.
pub const OUTBOX: &str = "warpgrain.outbox";

/// The shards of both kinds, and for each kind its [whole](super::Kind::whole).
pub const SLOTS: usize = 2 * SHARDS + 2;

/// Keys sort in the order in which a shard's records are delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordKey {
    /// The receivers' shard.
    pub shard: u16,
    /// False for messages that had reached their device already, and so are the oldest.
    pub is_new: bool,
    /// Rises with each record of a sender, wherever it runs. It starts from the date in nanoseconds.
    pub sequence: u64,
    /// A number that the writing silo has drawn.
    pub source: u64,
}

impl RecordKey {
    pub const BYTES: usize = 19;

    pub fn encode(self) -> [u8; Self::BYTES] {
        let mut key = [0; Self::BYTES];
        key[..2].copy_from_slice(&self.shard.to_be_bytes());
        key[2] = self.is_new.into();
        key[3..11].copy_from_slice(&self.sequence.to_be_bytes());
        key[11..].copy_from_slice(&self.source.to_be_bytes());
        key
    }

    pub fn decode(key: &[u8]) -> Option<Self> {
        let (shard, rest) = key.split_first_chunk()?;
        let (is_new, rest) = rest.split_first().filter(|(is_new, _)| **is_new <= 1)?;
        let (sequence, source) = rest.split_first_chunk()?;
        let key = Self {
            shard: u16::from_be_bytes(*shard),
            is_new: *is_new == 1,
            sequence: u64::from_be_bytes(*sequence),
            source: u64::from_be_bytes(source.try_into().ok()?),
        };
        (key.shard() < SLOTS).then_some(key)
    }

    pub fn shard(self) -> usize {
        self.shard.into()
    }

    fn place(self) -> Place<'static> {
        Place { collection: OUTBOX, shard: self.shard(), number: self.sequence }
    }
}

/// One message for a host grain, or any number for the resident grains of one shard.
#[derive(Debug, Default, PartialEq)]
pub struct Record {
    /// Whether a stored message or a tick caused them, so that the last run's subscriptions serve
    /// their turns.
    pub recovered: bool,
    /// In a cluster, the id of a cut of `settle` after which their cause began, or 0.
    pub after: u32,
    /// Who has sent it, if it is a transaction or may wait for one; or 0.
    pub sender: u64,
    /// The records of its sender's transactions that must be gone before it is delivered.
    pub waits_for: Vec<RecordKey>,
    pub envelopes: Vec<Envelope>,
}

impl Record {
    pub fn bytes(&self) -> usize {
        self.envelopes.iter().map(|envelope| envelope.bytes.len()).sum()
    }

    pub fn encode(&self, key: RecordKey) -> Vec<u8> {
        let mut writer = Writer::new(self.bytes());
        writer.u32(self.after << 1 | u32::from(self.recovered));
        writer
            .u64(self.sender)
            .bytes(&Vec::from_iter(self.waits_for.iter().flat_map(|it| it.encode())));
        self.envelopes.iter().for_each(|envelope| envelope.write(&mut writer));
        writer.seal(key.place())
    }

    pub fn decode(key: RecordKey, value: &[u8]) -> Result<Self, StoreError> {
        let mut reader = Reader::open(key.place(), value)?;
        let flags = reader.u32()?;
        let sender = reader.u64()?;
        let waits_for: Option<_> =
            reader.bytes()?.chunks(RecordKey::BYTES).map(RecordKey::decode).collect();
        let waits_for = waits_for.ok_or_else(|| reader.damaged("names no record"))?;
        let mut record = Self {
            recovered: flags & 1 != 0,
            after: flags >> 1,
            sender,
            waits_for,
            envelopes: Vec::new(),
        };
        while !reader.is_empty() {
            record.envelopes.push(Envelope::read(&mut reader)?);
        }
        Ok(record)
    }
}
