//! One-way messages as bytes: whom they are for, and how they are written. Nothing here does I/O.

mod address;
mod blobs;
mod bytes;
mod record;
mod request;

use std::sync::Arc;

pub use address::{Address, HOST_FUNCTIONS, Kind, signature};
pub use blobs::Blobs;
pub(crate) use bytes::{bytes_of, copy_of};
pub use record::{OUTBOX, Record, RecordKey, SLOTS};
pub use request::RequestContext;

use crate::format::{Reader, Writer};
use crate::store::StoreError;

/// Messages to one method, in order. They all have one size, so several go together only if they
/// are device data.
#[derive(Clone, Debug, PartialEq)]
pub struct Envelope {
    pub address: Arc<Address>,
    /// Whether each is for all grains of the type, and so has no key.
    pub to_all: bool,
    pub count: usize,
    pub key_size: usize,
    /// The key and then the argument of each.
    pub bytes: Vec<u8>,
    /// The request context, if the messages are to pass the silo's filters.
    pub request: Option<Vec<(String, String)>>,
}

const TO_ALL: u32 = 1;
const HAS_REQUEST: u32 = 2;

impl Envelope {
    /// One message, for the grain with this key or else for all.
    pub fn one(address: Arc<Address>, key: Option<&[u8]>, argument: &[u8]) -> Self {
        let (to_all, key) = (key.is_none(), key.unwrap_or_default());
        let bytes = [key, argument].concat();
        Self { address, to_all, count: 1, key_size: key.len(), bytes, request: None }
    }

    /// The bytes of each message.
    pub fn stride(&self) -> usize {
        self.bytes.len() / self.count
    }

    /// Each message's key and argument.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let stride = self.stride();
        (0..self.count).map(move |at| self.bytes[at * stride..][..stride].split_at(self.key_size))
    }

    /// An envelope of the same kind with other messages.
    pub fn with(&self, count: usize, bytes: Vec<u8>) -> Self {
        Self { address: self.address.clone(), request: self.request.clone(), count, bytes, ..*self }
    }

    pub fn write(&self, writer: &mut Writer) {
        let Address { kind, grain, method, key, argument } = &*self.address;
        writer.u32(*kind as u32).bytes(grain.as_bytes()).bytes(method.as_bytes());
        let flags =
            TO_ALL * u32::from(self.to_all) + HAS_REQUEST * u32::from(self.request.is_some());
        writer.u64(*key).u64(*argument).u32(flags);
        writer.u32(self.count as u32).u32(self.key_size as u32).bytes(&self.bytes);
        if let Some(request) = &self.request {
            writer.u32(request.len() as u32);
            for (name, value) in request {
                writer.bytes(name.as_bytes()).bytes(value.as_bytes());
            }
        }
    }

    pub fn read(reader: &mut Reader<'_>) -> Result<Self, StoreError> {
        let kind = if reader.u32()? == Kind::Host as u32 { Kind::Host } else { Kind::Resident };
        let (grain, method) = (reader.text()?, reader.text()?);
        let address = Address { kind, grain, method, key: reader.u64()?, argument: reader.u64()? };
        let flags = reader.u32()?;
        let (count, key_size) = (reader.u32()? as usize, reader.u32()? as usize);
        let bytes = reader.bytes()?.to_vec();
        if count == 0 || !bytes.len().is_multiple_of(count) || bytes.len() / count < key_size {
            return Err(reader.damaged("has part of a message"));
        }
        let mut request = None;
        if flags & HAS_REQUEST != 0 {
            let pairs = (0..reader.u32()?).map(|_| Ok((reader.text()?, reader.text()?)));
            request = Some(pairs.collect::<Result<_, StoreError>>()?);
        }
        let (address, to_all) = (Arc::new(address), flags & TO_ALL != 0);
        Ok(Self { address, to_all, count, key_size, bytes, request })
    }
}
