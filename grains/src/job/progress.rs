//! How far a job has read: a record for each partition, which is stored together with what it has sent.

use std::collections::HashMap;
use std::iter::Sum;

use serde::{Deserialize, Serialize};

use crate::format::{Place, Reader, Writer};
use crate::store::{Commit, Etag, Expect, StoreError, Timed};

const JOBS: &str = "warpgrain.jobs";
const PLACE: Place<'static> = Place { collection: JOBS, shard: 0, number: 0 };

/// How many records are read at once.
const PAGE: usize = 256;

/// What a job has read, in all of its runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// The records that went to its route.
    pub records: u64,
    /// Those that were before their partition's watermark, and were left out.
    pub late: u64,
    /// Those that could not be parsed, and are dead letters.
    pub unreadable: u64,
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self {
            records: a.records + b.records,
            late: a.late + b.late,
            unreadable: a.unreadable + b.unreadable,
        })
    }
}

/// One partition's progress.
#[derive(Clone, Default)]
pub(super) struct Reached {
    pub position: Option<Vec<u8>>,
    /// That of its events. It is stored, so that other partitions can come and go without changing it.
    pub rank: u64,
    pub watermark: u64,
    pub counts: Counts,
    pub is_idle: bool,
    /// In a cluster, the epoch of its shard in which it was read to its end, or else 0.
    pub ended_in: u64,
    /// None if it was not in the store.
    #[cfg_attr(not(feature = "cluster"), expect(dead_code))]
    pub etag: Option<Etag>,
}

/// By the partitions' names. One that the source no longer has stays.
pub(super) type Progress = HashMap<String, Reached>;

pub(super) fn key_of(job: &str, partition: &str) -> Vec<u8> {
    [&(job.len() as u16).to_be_bytes()[..], job.as_bytes(), partition.as_bytes()].concat()
}

pub(super) async fn read(store: &Timed, job: &str) -> Result<Progress, StoreError> {
    let (prefix, mut from, mut all) = (key_of(job, ""), key_of(job, ""), Progress::new());
    while let Some(page) = store.page(JOBS, &mut from, PAGE).await? {
        let is_last = page.len() < PAGE;
        for record in page {
            let Some(name) = record.key.strip_prefix(&prefix[..]) else { return Ok(all) };
            let mut reader = Reader::open(PLACE, &record.value)?;
            let counts =
                Counts { records: reader.u64()?, late: reader.u64()?, unreadable: reader.u64()? };
            let (watermark, ended_in, rank) = (reader.u64()?, reader.u64()?, reader.u64()?);
            let (is_idle, has_position) = (reader.u32()? != 0, reader.u32()? != 0);
            let position = Some(reader.bytes()?.to_vec()).filter(|_| has_position);
            let reached = Reached {
                position,
                rank,
                watermark,
                counts,
                is_idle,
                ended_in,
                etag: Some(record.etag),
            };
            all.insert(String::from_utf8_lossy(name).into_owned(), reached);
        }
        if is_last {
            break;
        }
    }
    Ok(all)
}

impl Reached {
    pub fn add_to(&self, commit: Commit, key: &[u8], when: Expect) -> Commit {
        let (mut writer, Counts { records, late, unreadable }) = (Writer::new(0), self.counts);
        writer.u64(records).u64(late).u64(unreadable).u64(self.watermark).u64(self.ended_in);
        writer.u64(self.rank).u32(self.is_idle.into()).u32(self.position.is_some().into());
        writer.bytes(self.position.as_deref().unwrap_or_default());
        commit.put(JOBS, key, writer.seal(PLACE), when)
    }
}

/// The rank of the next new partition.
pub(super) fn next_rank<'a>(known: impl Iterator<Item = &'a Reached>) -> u64 {
    known.map(|it| it.rank + 1).max().unwrap_or(0)
}
