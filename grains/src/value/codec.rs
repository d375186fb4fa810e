//! A state as bytes. Only this module, `by_name` and `portable` know bincode, and a user's value
//! reaches it only through functions here that limit its [`depth`](super::depth).
//!
//! A record is one byte of format, the state's version in four bytes, its [`shape`] in eight, the
//! date of the write in eight, and then the state in bincode with fixed-width integers. All are
//! little-endian.

use std::any::type_name;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::SystemTime;

use bincode::config::{self, Config};
use bincode::de::read::{Reader, SliceReader};
use bincode::serde::OwnedSerdeDecoder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::by_name::ByName;
use super::depth::Limit;
use super::layout::{Cursor, Revision};
use super::{StateError, shape};
use crate::limits::{DEEPEST_VALUE, LARGEST_RECORD};
use crate::store::StoreError;
use crate::time;

const FORMAT: u8 = 1;
const HEADER: usize = 1 + 4 + 8 + 8;

/// This keeps a length that is misread from claiming all memory.
pub(super) const LARGEST_DECODED: usize = 2 * LARGEST_RECORD;

pub(super) fn limited() -> impl Config {
    config::legacy().with_limit::<LARGEST_DECODED>()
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
    shape::of(&limit.value(value), Cursor::default()).map_err(|error| failure::<S>(&limit, error))
}

/// The value that has all of these bytes, and this fingerprint.
pub(super) fn read<S: Serialize + Deserialize<'static>>(
    shape: u64,
    body: &[u8],
    limit: &Limit,
) -> Option<S> {
    read_by_name(shape, body, limit, Cursor::default())
}

/// The same, for bytes and a fingerprint of the layout `old`.
fn read_by_name<S: Serialize + Deserialize<'static>>(
    shape: u64,
    body: &[u8],
    limit: &Limit,
    old: Cursor<'_>,
) -> Option<S> {
    let mut rest = SliceReader::new(body);
    let bytes = &mut OwnedSerdeDecoder::from_reader(&mut rest, limited());
    let value = S::deserialize(limit.reader(ByName { bytes, old })).ok()?;
    let fits = || shape::of(&limit.value(&value), old) == Ok(shape);
    (rest.peek_read(1).is_none() && fits()).then_some(value)
}

fn misread<S>(limit: &Limit, version: u32) -> StateError {
    match limit.was_passed() {
        true => too_deep::<S>(),
        false => StateError::Shape { version, state: type_name::<S>() },
    }
}

/// The state's bytes, which tell whether it has changed.
pub(crate) fn encode<S: Serialize>(state: &S) -> Result<Vec<u8>, StateError> {
    write(state, &Limit::of_stack())
}

/// The version of the state in a record.
pub(crate) fn version_of(record: &[u8]) -> Option<u32> {
    Some(OldState::open(record).ok()?.version)
}

/// The record for `state`, whose bytes are `body`.
pub(crate) fn seal<S: Serialize + DeserializeOwned>(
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

/// A record of the silo's own, which has the date of a state's and so expires as that does.
pub(crate) fn seal_own(body: &[u8], now: SystemTime) -> Vec<u8> {
    [&[FORMAT][..], &[0; 4 + 8], &time::to_nanos(now).to_le_bytes(), body].concat()
}

/// The date and the body of such a record.
pub(crate) fn open_own(record: &[u8]) -> Option<(SystemTime, &[u8])> {
    Some((OldState::open(record).ok()?.written(), body_of(record)?))
}

/// The bytes of the state in a record.
pub(crate) fn body_of(record: &[u8]) -> Option<&[u8]> {
    record.get(HEADER..)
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
    let limit = Limit::of_stack();
    read(shape, body, &limit).ok_or_else(|| misread::<S>(&limit, 0))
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
    /// Of its type, in every version.
    revisions: &'a [Revision],
}

impl<'a> OldState<'a> {
    pub(crate) fn open(record: &'a [u8]) -> Result<Self, StateError> {
        let parse = || {
            let (version, rest) = record.strip_prefix(&[FORMAT])?.split_first_chunk()?;
            let (shape, rest) = rest.split_first_chunk()?;
            let (written, body) = rest.split_first_chunk()?;
            let (version, shape) = (u32::from_le_bytes(*version), u64::from_le_bytes(*shape));
            let written = u64::from_le_bytes(*written);
            Some(Self { version, shape, written, body, revisions: &[] })
        };
        parse().ok_or(StateError::Format)
    }

    pub(crate) fn among(self, revisions: &'a [Revision]) -> Self {
        Self { revisions, ..self }
    }

    pub(crate) fn written(&self) -> SystemTime {
        time::from_nanos(self.written)
    }

    /// The version that the grain's type had when this was stored.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// Reads the state as an `S`, which must have the fields that the state was written from, and
    /// defaults for any others. The type's own name does not matter.
    pub fn decode<S: Serialize + DeserializeOwned>(&self) -> Result<S, StateError> {
        self.decode_and_place().map(|(state, _)| state)
    }

    /// Also gives the place of the revision that wrote it, if `S` cannot read it as it is.
    ///
    /// A record does not name its layout. Its fingerprint has the name and place of each field, so it
    /// fits only a layout that writes this value as the record's own did.
    pub(crate) fn decode_and_place<S: Serialize + DeserializeOwned>(
        &self,
    ) -> Result<(S, Option<usize>), StateError> {
        let (Self { version, shape, body, .. }, limit) = (*self, Limit::of_stack());
        let earlier = self.revisions.iter().enumerate().filter(|(_, it)| it.version == version);
        let earlier = earlier.rev().map(|(place, it)| (Some(place), Cursor::new(&it.layout)));
        let mut panic = None;
        for (place, old) in [(None, Cursor::default())].into_iter().chain(earlier) {
            // Under the wrong layout, the type gets values that it has never written.
            match catch_unwind(AssertUnwindSafe(|| read_by_name(shape, body, &limit, old))) {
                Ok(Some(state)) => return Ok((state, place)),
                Ok(None) => {}
                Err(payload) => panic = Some(payload),
            }
        }
        panic.map_or_else(|| Err(misread::<S>(&limit, version)), |payload| resume_unwind(payload))
    }
}

impl fmt::Debug for OldState<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OldState").field("version", &self.version).finish_non_exhaustive()
    }
}
