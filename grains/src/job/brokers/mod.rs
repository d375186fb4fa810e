//! Message brokers as sources and sinks. Each message is one JSON value.

#[cfg(feature = "kafka")]
pub mod kafka;
#[cfg(feature = "nats")]
pub mod nats;

use std::hash::{BuildHasher, RandomState};

use rayon::iter::Either;
use rayon::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Chunk, ConnectorError, Unreadable};

/// Parses the numbered messages of a partition on all cores.
fn parse<R: DeserializeOwned + Send>(
    partition: &str,
    messages: &[(u64, impl AsRef<[u8]> + Sync)],
    position: Vec<u8>,
) -> Chunk<R> {
    let parse = |number: u64, bytes: &[u8]| match serde_json::from_slice(
        bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(bytes),
    ) {
        Ok(record) => Either::Left(record),
        Err(error) => Either::Right(Unreadable {
            cause: format!("{partition}, message {number}: {error}"),
            bytes: bytes.to_vec(),
        }),
    };
    let (records, unreadable) =
        messages.par_iter().partition_map(|(number, bytes)| parse(*number, bytes.as_ref()));
    Chunk { unreadable, ..Chunk::new(records, position) }
}

fn to_json(place: &str, message: &impl Serialize) -> Result<Vec<u8>, ConnectorError> {
    serde_json::to_vec(message).map_err(|error| ConnectorError::of(place, error))
}

fn unavailable(place: &str, cause: impl std::fmt::Display) -> ConnectorError {
    ConnectorError::Unavailable(format!("{place}: {cause}"))
}

/// A broker cannot go back, so a sink's mark is a number that it draws once. With a position, that names a message.
#[derive(Clone, Copy, Debug, Default)]
struct Mark(u64);

impl Mark {
    fn open(place: &str, stored: Option<&[u8]>) -> Result<Self, ConnectorError> {
        let Some(stored) = stored else { return Ok(Self(RandomState::new().hash_one(()))) };
        let other = |_| {
            ConnectorError::of(
                place,
                "the stream has been written to another kind of sink; use a new stream",
            )
        };
        Ok(Self(u64::from_le_bytes(stored.try_into().map_err(other)?)))
    }

    fn encode(self) -> Vec<u8> {
        self.0.to_le_bytes().into()
    }

    fn id_of(self, position: u64) -> String {
        format!("{:016x}-{position}", self.0)
    }
}
