//! Shared tables in the store, for the next run and for a cluster's other nodes.
//!
//! A table is a head and the parts of its rows, written in one commit. Their keys are the table's
//! name, a zero, and a number that is 0 for the head.

use serde::{Deserialize, Serialize};
use warpgrain_bridge::resident::TableError;
use warpgrain_bridge::{DeviceData, Table, TypeInfo};
use warpgrain_kernels::grain::StoredRows;

use super::Outbox;
use super::limits::TABLE_PART_BYTES;
use crate::format::fingerprint;
use crate::store::{Commit, Expect, Record, StoreError, Timed};
use crate::value::portable;

const COLLECTION: &str = "warpgrain.tables";
const FORMAT: u8 = 1;

/// A table's rows, as they lie on a device.
pub struct TableRows {
    pub name: &'static str,
    row: u64,
    count: usize,
    bytes: Vec<u8>,
}

impl TableRows {
    pub fn new<T: DeviceData>(table: &Table<T>, rows: &[T]) -> Self {
        let mut bytes = vec![0; rows.len() * T::SIZE];
        rows.iter()
            .zip(bytes.chunks_exact_mut(T::SIZE.max(1)))
            .for_each(|(row, room)| row.store(room));
        Self { name: table.name(), row: fingerprint(TypeInfo::of::<T>()), count: rows.len(), bytes }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Head {
    format: u8,
    version: u64,
    /// The fingerprint of a row.
    row: u64,
    rows: usize,
    parts: u32,
}

impl Head {
    fn of(record: &Record) -> Result<Self, StoreError> {
        let head = portable::from_bytes::<Self>(&record.value).filter(|it| it.format == FORMAT);
        head.ok_or_else(|| StoreError::Damaged("the head of a shared table cannot be read".into()))
    }
}

fn key(name: &str, number: u32) -> Vec<u8> {
    [name.as_bytes(), &[0], &number.to_be_bytes()].concat()
}

/// Gives the new version's number.
pub async fn write_table(store: &Timed, rows: &TableRows) -> Result<u64, StoreError> {
    let TableRows { name, row, count, bytes } = rows;
    let found = store.read(COLLECTION, &key(name, 0)).await?;
    let old = found.as_ref().map(Head::of).transpose()?.unwrap_or_default();
    let parts = bytes.len().div_ceil(TABLE_PART_BYTES) as u32;
    let head = Head { format: FORMAT, version: old.version + 1, row: *row, rows: *count, parts };
    let when = found.map_or(Expect::Absent, |record| Expect::Etag(record.etag));
    let mut commit = Commit::new().put(COLLECTION, &key(name, 0), portable::to_bytes(&head), when);
    for (number, part) in (1..).zip(bytes.chunks(TABLE_PART_BYTES)) {
        commit = commit.put(COLLECTION, &key(name, number), part, Expect::Any);
    }
    for number in parts + 1..=old.parts {
        commit = commit.remove(COLLECTION, &key(name, number), Expect::Any);
    }
    store.commit(commit).await.map(|_| head.version)
}

/// A table, if the store has a later version than `known`.
async fn read_table(
    store: &Timed,
    name: &str,
    known: u64,
) -> Result<Option<(Head, Vec<u8>)>, StoreError> {
    let (first, mut parts) = (key(name, 0), 0);
    loop {
        // A scan is of one moment, so the parts go with the head that comes with them.
        let records = store.scan(COLLECTION, &first, 1 + parts).await?;
        let head = records.first().filter(|it| it.key == first).map(Head::of).transpose()?;
        let Some(head) = head.filter(|head| head.version > known) else { return Ok(None) };
        if head.parts as usize <= parts {
            let own = records[1..].iter().take(head.parts as usize);
            let bytes = own.map(|record| &record.value[..]).collect::<Vec<_>>().concat();
            return Ok(Some((head, bytes)));
        }
        parts = head.parts as usize;
    }
}

impl Outbox {
    /// Gives turns each stored table that is later than its entry in `versions`, and notes it there. A lone
    /// silo counts its versions for each run, so there a stored table has the version 0.
    pub async fn recall_tables(&self, versions: &mut Vec<u64>) -> Result<(), StoreError> {
        let Ok(store) = self.store() else { return Ok(()) };
        let tables = &self.runtime.program().tables;
        versions.resize(tables.len(), 0);
        for (slot, &(name, row)) in tables.iter().enumerate() {
            let Some((head, bytes)) = read_table(&store, name, versions[slot]).await? else {
                continue;
            };
            if head.row != fingerprint(row) || head.rows.checked_mul(row.size) != Some(bytes.len())
            {
                tracing::warn!(
                    "the stored table `{name}` has rows of another type, and is left out"
                );
                continue;
            }
            let version = if self.is_in_cluster() { head.version } else { 0 };
            let set = self
                .runtime
                .set_stored_table(slot, StoredRows::new(head.rows, bytes), version)
                .await;
            set.map_err(|error: TableError| {
                StoreError::Unavailable(format!("the table `{name}`: {error}"))
            })?;
            versions[slot] = head.version;
        }
        Ok(())
    }
}
