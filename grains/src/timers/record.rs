//! A reminder in the store, as `docs/formats.md` lays it out.
//!
//! Stores that were written with it must open for ever, so nothing here may change its meaning.

use std::time::{Duration, SystemTime};

use super::schedule::Due;
use crate::format::reminder::{put, take};

const FORMAT: u8 = 1;

/// One of a grain's reminders, from [`Silo::reminders_of`](crate::Silo::reminders_of).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reminder {
    /// Its name, which is its method's unless it was given another.
    pub name: String,
    /// The method that it calls.
    pub method: String,
    /// The date of its next tick. During a tick it is still that tick's, however late the call is.
    pub due: SystemTime,
    /// The time between its ticks, if it has more than one.
    pub period: Option<Duration>,
}

/// A method's argument as it is stored.
#[derive(Clone, Debug)]
pub struct Argument {
    /// Tells whether the bytes mean the same to the method as it is now.
    pub(super) fingerprint: u64,
    pub(super) bytes: Vec<u8>,
}

/// A record's value.
#[derive(Clone)]
pub(super) struct Entry {
    pub due: Due,
    pub method: String,
    pub argument: Argument,
}

impl Entry {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = vec![FORMAT];
        for number in [self.due.at, self.due.period, self.argument.fingerprint] {
            bytes.extend(number.to_le_bytes());
        }
        put(&mut bytes, self.method.as_bytes());
        bytes.extend(&self.argument.bytes);
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (at, rest) = bytes.strip_prefix(&[FORMAT])?.split_first_chunk()?;
        let (period, rest) = rest.split_first_chunk()?;
        let (fingerprint, rest) = rest.split_first_chunk()?;
        let [at, period, fingerprint] = [*at, *period, *fingerprint].map(u64::from_le_bytes);
        let (method, argument) = take(rest)?;
        Some(Self {
            due: Due { at, period },
            method: str::from_utf8(method).ok()?.to_owned(),
            argument: Argument { fingerprint, bytes: argument.to_vec() },
        })
    }

    pub fn describe(self, name: String) -> Reminder {
        let period = (self.due.period > 0).then(|| Duration::from_nanos(self.due.period));
        Reminder { name, method: self.method, due: self.due.date(), period }
    }
}
