//! Values as the bytes that go between nodes.

use bincode::config;
use serde::{Deserialize, Serialize};

use super::StateError;
use super::codec::{self, limited};
use super::depth::Limit;
use crate::limits::LARGEST_RECORD;

/// The bytes of one of the cluster's own values.
pub(crate) fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    codec::encode_own(value)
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
    packed.map_err(|error| match error {
        StateError::Unstorable { why, .. } => why,
        other => other.to_string(),
    })
}

/// Reads that, if it has the same shape as a `T`.
pub(crate) fn unpack<T: Serialize + Deserialize<'static>>(bytes: &[u8]) -> Option<T> {
    let (shape, body) = bytes.split_first_chunk()?;
    codec::read(u64::from_le_bytes(*shape), body, &Limit::stated())
}
