//! How far a job has read: one record, which each checkpoint stores together with the grains.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::durable::format::{Place, Reader, Writer};
use crate::store::{Commit, Expect, StoreError, Timed};

/// A record's key is its job's name.
const JOBS: &str = "warpgrain.jobs";
const PLACE: Place<'static> = Place { collection: JOBS, shard: 0, number: 0 };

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

#[derive(Default)]
pub(super) struct Progress {
    pub counts: Counts,
    /// By name. One that the source no longer has stays.
    pub partitions: BTreeMap<String, Reached>,
}

#[derive(Default)]
pub(super) struct Reached {
    pub position: Option<Vec<u8>>,
    pub watermark: u64,
}

impl Progress {
    pub async fn read(store: &Timed, job: &str) -> Result<Self, StoreError> {
        let Some(record) = store.read(JOBS, job.as_bytes()).await? else {
            return Ok(Self::default());
        };
        let mut reader = Reader::open(PLACE, &record.value)?;
        let counts =
            Counts { records: reader.u64()?, late: reader.u64()?, unreadable: reader.u64()? };
        let mut partitions = BTreeMap::new();
        for _ in 0..reader.u32()? {
            let (name, watermark, has_position) =
                (reader.text()?, reader.u64()?, reader.u32()? != 0);
            let position = Some(reader.bytes()?.to_vec()).filter(|_| has_position);
            partitions.insert(name, Reached { position, watermark });
        }
        Ok(Self { counts, partitions })
    }

    pub fn commit(&self, job: &str) -> Commit {
        let (mut writer, Counts { records, late, unreadable }) = (Writer::new(0), self.counts);
        writer.u64(records).u64(late).u64(unreadable).u32(self.partitions.len() as u32);
        for (name, Reached { position, watermark }) in &self.partitions {
            writer.bytes(name.as_bytes()).u64(*watermark).u32(position.is_some().into());
            writer.bytes(position.as_deref().unwrap_or_default());
        }
        Commit::new().put(JOBS, job.as_bytes(), writer.seal(PLACE), Expect::Any)
    }
}
