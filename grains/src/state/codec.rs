//! A state as bytes. Only this module and `portable` know bincode.
//!
//! A record is one byte of format, the state's version in four bytes, its [`shape`] in eight, the
//! date of the write in eight, and then the state in bincode with fixed-width integers. All are
//! little-endian.

use std::any::type_name;
use std::fmt;
use std::time::SystemTime;

use bincode::config::{self, Config};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{StateError, shape};
use crate::limits::LARGEST_RECORD;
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

/// The state's bytes, which tell whether it has changed.
pub(super) fn encode<S: Serialize>(state: &S) -> Result<Vec<u8>, StateError> {
    bincode::serde::encode_to_vec(state, limited()).map_err(unstorable::<S>)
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
    let shape = shape::of(value).map_err(unstorable::<S>)?;
    let read = decode_value::<S>(shape, body);
    read.map(|_| shape).map_err(|_| unstorable::<S>("it does not read back as it was"))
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
        match bincode::serde::decode_from_slice::<S, _>(self.body, limited()) {
            Ok((state, read)) if read == self.body.len() && shape::of(&state) == Ok(self.shape) => {
                Ok(state)
            }
            _ => Err(StateError::Shape { version: self.version, state: type_name::<S>() }),
        }
    }
}

impl fmt::Debug for OldState<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OldState").field("version", &self.version).finish_non_exhaustive()
    }
}
