//! A page: changes to grains of one type and one shard.

use std::borrow::Cow;

use super::frame::{Place, Reader, Writer};
use crate::store::StoreError;

/// The contents of a page. With its header and key it stays within 64 KiB, since redb rounds sizes
/// up to a power of two.
pub const PAGE_BYTES: usize = (64 << 10) - 512;

/// A run's time, kind and length.
const RUN_HEADER: usize = 16;

/// What the bytes in a page are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub version: u32,
    /// The fingerprints of the key and the state.
    pub key: u64,
    pub state: u64,
    pub key_size: usize,
    pub state_size: usize,
}

impl Stamp {
    /// The bytes for one grain in a run. Never zero, so that a grain of no size can be counted.
    pub fn stride(&self, kind: Kind) -> usize {
        match kind {
            Kind::Written => (self.key_size + self.state_size).max(1),
            Kind::Deleted => self.key_size.max(1),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Key, state, key, state…
    Written = 0,
    /// Keys alone.
    Deleted = 1,
}

/// Grains that changed at one time. A later run wins over an earlier one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run<'a> {
    /// Milliseconds since 1970.
    pub time: u64,
    pub kind: Kind,
    pub bytes: Cow<'a, [u8]>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Page<'a> {
    /// The epoch of the shard, when the page was written.
    pub epoch: u64,
    /// The number of the shard's first page.
    pub first: u64,
    pub stamp: Stamp,
    pub runs: Vec<Run<'a>>,
}

impl<'a> Page<'a> {
    pub fn encode(&self, place: Place<'_>) -> Vec<u8> {
        let Self { epoch, first, stamp, runs } = self;
        let mut writer = Writer::new(runs.iter().map(|run| RUN_HEADER + run.bytes.len()).sum());
        writer.u64(*epoch).u64(*first).u32(stamp.version).u64(stamp.key).u64(stamp.state);
        writer.u32(stamp.key_size as u32).u32(stamp.state_size as u32);
        for run in runs {
            writer.u64(run.time).u32(run.kind as u32).bytes(&run.bytes);
        }
        writer.seal(place)
    }

    pub fn decode(place: Place<'a>, record: &'a [u8]) -> Result<Self, StoreError> {
        let mut reader = Reader::open(place, record)?;
        let (epoch, first) = (reader.u64()?, reader.u64()?);
        let (version, key, state) = (reader.u32()?, reader.u64()?, reader.u64()?);
        let (key_size, state_size) = (reader.u32()? as usize, reader.u32()? as usize);
        let stamp = Stamp { version, key, state, key_size, state_size };
        let mut runs = Vec::new();
        while !reader.is_empty() {
            let (time, kind, bytes) = (reader.u64()?, reader.u32()?, reader.bytes()?);
            let kind = [Kind::Written, Kind::Deleted].into_iter().find(|it| *it as u32 == kind);
            let kind = kind.filter(|kind| bytes.len().is_multiple_of(stamp.stride(*kind)));
            let kind = kind.ok_or_else(|| place.damaged("has a malformed run"))?;
            runs.push(Run { time, kind, bytes: bytes.into() });
        }
        Ok(Self { epoch, first, stamp, runs })
    }
}

/// Cuts runs, between grains, into the contents of pages.
pub fn paginate<'a>(runs: &'a [Run<'_>], stamp: &Stamp) -> Vec<Vec<Run<'a>>> {
    let (mut pages, mut room) = (Vec::<Vec<_>>::new(), 0);
    for run in runs {
        let (stride, mut rest) = (stamp.stride(run.kind), &*run.bytes);
        while !rest.is_empty() {
            if room < RUN_HEADER + stride {
                pages.push(Vec::new());
                room = PAGE_BYTES.max(RUN_HEADER + stride);
            }
            let (now, later) = rest.split_at(rest.len().min((room - RUN_HEADER) / stride * stride));
            (rest, room) = (later, room - RUN_HEADER - now.len());
            let page = pages.last_mut().expect("there is no room before the first page");
            page.push(Run { time: run.time, kind: run.kind, bytes: now.into() });
        }
    }
    pages
}
