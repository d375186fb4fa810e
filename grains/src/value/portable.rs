//! Values as the bytes that go between nodes, and into the outbox.

use bincode::config;
use serde::{Deserialize, Serialize};

use super::StateError;
use super::codec::{self, limited};
use super::depth::Limit;
use crate::limits::LARGEST_RECORD;

/// The bytes of one of the silo's own values, whose type bounds its depth.
pub(crate) fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec(value, config::legacy())
        .expect("the silo's own values are plain data")
}

/// Reads those. Their long strings of bytes are borrowed, so the limit is only for texts.
pub(crate) fn from_bytes<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Option<T> {
    let read = match bytes.len() {
        ..=LARGEST_RECORD => bincode::serde::borrow_decode_from_slice(bytes, limited()),
        _ => {
            let config = config::legacy().with_limit::<{ i32::MAX as usize }>();
            bincode::serde::borrow_decode_from_slice(bytes, config)
        }
    };
    read.ok().filter(|(_, length)| *length == bytes.len()).map(|(value, _)| value)
}

/// A user's value, after the fingerprint of its [`shape`](super::shape).
pub(crate) fn pack<T: Serialize>(value: &T) -> Result<Vec<u8>, String> {
    let packed = codec::shape_of(value).and_then(|shape| {
        Ok([&shape.to_le_bytes()[..], &codec::write(value, &Limit::stated())?].concat())
    });
    packed.map_err(reason)
}

fn reason(error: StateError) -> String {
    match error {
        StateError::Unstorable { why, .. } => why,
        other => other.to_string(),
    }
}

/// Reads that, if it has the same shape as a `T`.
pub(crate) fn unpack<T: Serialize + Deserialize<'static>>(bytes: &[u8]) -> Option<T> {
    let (shape, body) = bytes.split_first_chunk()?;
    codec::read(u64::from_le_bytes(*shape), body, &Limit::stated())
}

/// A volatile grain, as [`pack`] has it if that reads back. Bincode cannot read a value that must say
/// its own type, such as a `serde_json::Value`, an untagged enum or a flattened field. Such a grain is
/// written in MessagePack, after the complement of its fingerprint.
pub(crate) fn pack_state<T: Serialize + Deserialize<'static>>(
    value: &T,
) -> Result<Vec<u8>, String> {
    if let Some(bytes) = pack(value).ok().filter(|bytes| unpack::<T>(bytes).is_some()) {
        return Ok(bytes);
    }
    let (shape, limit) = (codec::shape_of(value).map_err(reason)?, Limit::stated());
    let mut bytes = (!shape).to_le_bytes().to_vec();
    rmp_serde::encode::write_named(&mut bytes, &limit.value(value))
        .map_err(|error| error.to_string())?;
    let read = unpack_described::<T>(&bytes);
    read.map(|_| bytes).ok_or_else(|| "it does not read back as it was".to_owned())
}

/// Reads that, if it has the same shape as a `T`.
pub(crate) fn unpack_state<T: Serialize + Deserialize<'static>>(bytes: &[u8]) -> Option<T> {
    unpack(bytes).or_else(|| unpack_described(bytes))
}

fn unpack_described<T: Serialize + Deserialize<'static>>(bytes: &[u8]) -> Option<T> {
    let (shape, mut rest) = bytes.split_first_chunk()?;
    let limit = Limit::stated();
    let value = T::deserialize(limit.reader(&mut rmp_serde::Deserializer::new(&mut rest))).ok()?;
    (rest.is_empty() && codec::shape_of(&value) == Ok(!u64::from_le_bytes(*shape))).then_some(value)
}
