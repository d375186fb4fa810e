//! A state as bytes. Only this module and `portable` know bincode, and a user's value reaches it
//! only through [`write`] and [`read`], which limit its [`depth`](super::depth).
//!
//! A record is one byte of format, the state's version in four bytes, its [`shape`] in eight, the
//! date of the write in eight, and then the state in bincode with fixed-width integers. All are
//! little-endian.

use std::any::type_name;
use std::fmt;
use std::time::SystemTime;

use bincode::config::{self, Config};
use bincode::de::read::{Reader, SliceReader};
use bincode::serde::OwnedSerdeDecoder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::depth::Limit;
use super::{StateError, shape};
use crate::limits::{DEEPEST_VALUE, LARGEST_RECORD};
use crate::store::StoreError;
use crate::time;

const FORMAT: u8 = 1;
const HEADER: usize = 1 + 4 + 8 + 8;

/// The limit keeps a length that is misread from claiming all memory.
pub(super) fn limited() -> impl Config {
    config::legacy().with_limit::<{ 2 * LARGEST_RECORD }>()
}

fn unstorable<S>(why: impl fmt::Display) -> StateError {
    StateError::Unstorable { state: type_name::<S>(), why: why.to_string() }
}

fn too_deep<S>() -> StateError {
    StateError::TooDeep { state: type_name::<S>(), limit: DEEPEST_VALUE }
}

fn failure<S>(limit: &Limit, why: impl fmt::Display) -> StateError {
    if limit.was_passed() { too_deep::<S>() } else { unstorable::<S>(why) }
}

/// A value's bytes.
pub(super) fn write<S: Serialize>(value: &S, limit: &Limit) -> Result<Vec<u8>, StateError> {
    let bytes = bincode::serde::encode_to_vec(limit.value(value), limited());
    bytes.map_err(|error| failure::<S>(limit, error))
}

/// The fingerprint of a value that is to be stored or sent.
pub(super) fn shape_of<S: Serialize>(value: &S) -> Result<u64, StateError> {
    let limit = Limit::stated();
    shape::of(&limit.value(value)).map_err(|error| failure::<S>(&limit, error))
}

/// The value that has all of these bytes, and this fingerprint.
pub(super) fn read<S: Serialize + Deserialize<'static>>(
    shape: u64,
    body: &[u8],
    limit: &Limit,
) -> Option<S> {
    let mut rest = SliceReader::new(body);
    let value = {
        let mut decoder = OwnedSerdeDecoder::from_reader(&mut rest, limited());
        S::deserialize(limit.reader(decoder.as_deserializer())).ok()?
    };
    (rest.peek_read(1).is_none() && shape::of(&limit.value(&value)) == Ok(shape)).then_some(value)
}

/// The state's bytes, which tell whether it has changed.
pub(super) fn encode<S: Serialize>(state: &S) -> Result<Vec<u8>, StateError> {
    write(state, &Limit::of_stack())
}

/// The bytes of one of the silo's own values, whose type bounds its depth.
pub(crate) fn encode_own(value: &impl Serialize) -> Vec<u8> {
    let bytes = bincode::serde::encode_to_vec(value, config::legacy());
    bytes.expect("the silo's own values are plain data")
}

pub(crate) fn decode_own<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (value, length) = bincode::serde::decode_from_slice(bytes, limited()).ok()?;
    (length == bytes.len()).then_some(value)
}

/// The version of the state in a record.
pub(crate) fn version_of(record: &[u8]) -> Option<u32> {
    Some(OldState::open(record).ok()?.version)
}

/// The record for `state`, whose bytes are `body`.
pub(super) fn seal<S: Serialize + DeserializeOwned>(
    state: &S,
    version: u32,
    body: &[u8],
    now: SystemTime,
) -> Result<Vec<u8>, StateError> {
    let size = HEADER + body.len();
    if size > LARGEST_RECORD {
        return Err(StoreError::TooLarge { what: "record", size, limit: LARGEST_RECORD }.into());
    }
    let (shape, written) = (checked_shape(state, body)?, time::to_nanos(now));
    Ok([&[FORMAT][..], &version.to_le_bytes(), &shape.to_le_bytes(), &written.to_le_bytes(), body]
        .concat())
}

/// The fingerprint and the bytes of a value that is stored beside the states, and reads back.
pub(crate) fn encode_value<S: Serialize + DeserializeOwned>(
    value: &S,
) -> Result<(u64, Vec<u8>), StateError> {
    let body = encode(value)?;
    Ok((checked_shape(value, &body)?, body))
}

/// The fingerprint of a value whose bytes are `body`, once they have been read back: serde lets a
/// type write what bincode cannot read, and finding that out after a restart would lose the value.
fn checked_shape<S: Serialize + DeserializeOwned>(
    value: &S,
    body: &[u8],
) -> Result<u64, StateError> {
    let (shape, limit) = (shape_of(value)?, Limit::stated());
    match read::<S>(shape, body, &limit) {
        Some(_) => Ok(shape),
        None => Err(failure::<S>(&limit, "it does not read back as it was")),
    }
}

pub(crate) fn decode_value<S: Serialize + DeserializeOwned>(
    shape: u64,
    body: &[u8],
) -> Result<S, StateError> {
    OldState { version: 0, shape, written: 0, body }.decode()
}

/// A state as an earlier version of the program stored it, for a grain's `migrate` function.
///
/// ```
/// use serde::{Deserialize, Serialize};
/// use warpgrain::{OldState, StateError, grain};
///
/// #[derive(Serialize, Deserialize)]
/// struct AccountV1 { euros: u32 }
///
/// #[derive(Default, Serialize, Deserialize)]
/// struct Account { cents: u64 }
///
/// #[grain(durable, version = 2, migrate = from_v1)]
/// impl Account {}
///
/// fn from_v1(old: OldState<'_>) -> Result<Account, StateError> {
///     let AccountV1 { euros } = old.decode()?;
///     Ok(Account { cents: u64::from(euros) * 100 })
/// }
/// ```
#[derive(Clone, Copy)]
pub struct OldState<'a> {
    version: u32,
    shape: u64,
    written: u64,
    body: &'a [u8],
}

impl<'a> OldState<'a> {
    pub(super) fn open(record: &'a [u8]) -> Result<Self, StateError> {
        let parse = || {
            let (version, rest) = record.strip_prefix(&[FORMAT])?.split_first_chunk()?;
            let (shape, rest) = rest.split_first_chunk()?;
            let (written, body) = rest.split_first_chunk()?;
            let (version, shape) = (u32::from_le_bytes(*version), u64::from_le_bytes(*shape));
            Some(Self { version, shape, written: u64::from_le_bytes(*written), body })
        };
        parse().ok_or(StateError::Format)
    }

    pub(super) fn written(&self) -> SystemTime {
        time::from_nanos(self.written)
    }

    /// The version that the grain's type had when this was stored.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// Reads the state as an `S`, which must have the fields that the state was written from. The
    /// type's own name does not matter.
    pub fn decode<S: Serialize + DeserializeOwned>(&self) -> Result<S, StateError> {
        let limit = Limit::of_stack();
        read(self.shape, self.body, &limit).ok_or_else(|| match limit.was_passed() {
            true => too_deep::<S>(),
            false => StateError::Shape { version: self.version, state: type_name::<S>() },
        })
    }
}

impl fmt::Debug for OldState<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OldState").field("version", &self.version).finish_non_exhaustive()
    }
}
