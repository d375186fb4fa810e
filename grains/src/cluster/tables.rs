//! Shared tables, which are kept in the store, so that a node that joins has them too.
//!
//! A table is a head and the parts of its rows, written in one commit. Their keys are the table's
//! name, a zero, and a number that is 0 for the head.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, Notify};
use tokio::time::sleep;
use warpgrain_bridge::resident::TableError;
use warpgrain_bridge::{DeviceData, Table, TypeInfo};
use warpgrain_kernels::grain::StoredRows;

use super::Node;
use super::limits::{PART_BYTES, RETRY_PAUSES};
use super::wire::Chore;
use crate::checkpoint::fingerprint;
use crate::host::Deadline;
use crate::state::portable;
use crate::store::{Commit, Expect, Record, StoreError};

const COLLECTION: &str = "warpgrain.tables";
const FORMAT: u8 = 1;

#[derive(Default)]
pub struct Tables {
    /// The version of each that turns see.
    versions: Mutex<Vec<u64>>,
    /// A node that was cut off has missed the news of a change.
    pub may_have_changed: Notify,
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

fn failure(error: impl ToString) -> TableError {
    TableError::Cluster(error.to_string())
}

impl Node {
    pub async fn set_table<T: DeviceData>(
        self: &Arc<Self>,
        table: Table<T>,
        rows: Vec<T>,
    ) -> Result<u64, TableError> {
        let (name, row) = (table.name(), TypeInfo::of::<T>());
        if !self.catalog.program.tables.contains(&(name, row)) {
            // The runtime has the words for this.
            return self.hosts.site.runtime.set_table(table, rows).await;
        }
        let mut bytes = vec![0; rows.len() * T::SIZE];
        rows.iter()
            .zip(bytes.chunks_exact_mut(T::SIZE.max(1)))
            .for_each(|(row, room)| row.store(room));
        let (node, rows) = (self.clone(), rows.len());
        let set = self
            .tasks
            .spawn(async move { node.spread_table(name, fingerprint(row), rows, &bytes).await });
        set.await.unwrap_or(Err(TableError::ShutDown))
    }

    async fn spread_table(
        self: &Arc<Self>,
        name: &str,
        row: u64,
        rows: usize,
        bytes: &[u8],
    ) -> Result<u64, TableError> {
        let deadline = Deadline::after(self.hosts.settings.timeout);
        let version = loop {
            match self.write_table(name, row, rows, bytes).await {
                Err(StoreError::Conflict { .. }) if !deadline.has_passed() => {}
                written => break written.map_err(failure)?,
            }
        };
        self.read_tables().await?;
        let peers = self.peers();
        let told = self.tell(&peers, Chore::Tables, Deadline::after(deadline.allowed)).await;
        let mut each = peers.into_iter().zip(told.in_order()).filter(|it| !self.is_excused(it.0));
        each.find_map(|(_, outcome)| outcome.err()).map_or(Ok(version), |error| Err(failure(error)))
    }

    async fn write_table(
        &self,
        name: &str,
        row: u64,
        rows: usize,
        bytes: &[u8],
    ) -> Result<u64, StoreError> {
        let found = self.store.read(COLLECTION, &key(name, 0)).await?;
        let old = found.as_ref().map(Head::of).transpose()?.unwrap_or_default();
        let parts = bytes.len().div_ceil(PART_BYTES) as u32;
        let head = Head { format: FORMAT, version: old.version + 1, row, rows, parts };
        let when = found.map_or(Expect::Absent, |record| Expect::Etag(record.etag));
        let mut commit =
            Commit::new().put(COLLECTION, &key(name, 0), portable::to_bytes(&head), when);
        for (number, part) in (1..).zip(bytes.chunks(PART_BYTES)) {
            commit = commit.put(COLLECTION, &key(name, number), part, Expect::Any);
        }
        for number in parts + 1..=old.parts {
            commit = commit.remove(COLLECTION, &key(name, number), Expect::Any);
        }
        self.store.commit(commit).await.map(|_| head.version)
    }

    /// Gives turns the stored version of each table.
    pub async fn read_tables(&self) -> Result<(), TableError> {
        let mut versions = self.tables.versions.lock().await;
        versions.resize(self.catalog.program.tables.len(), 0);
        for (slot, &(name, row)) in self.catalog.program.tables.iter().enumerate() {
            let read = self.read_table(name, versions[slot]).await.map_err(failure)?;
            let Some((head, bytes)) = read else { continue };
            if head.row != fingerprint(row) || head.rows.checked_mul(row.size) != Some(bytes.len())
            {
                tracing::warn!(
                    "the stored table `{name}` has rows of another type, and is left out"
                );
                continue;
            }
            let rows = StoredRows::new(head.rows, bytes);
            self.hosts.site.runtime.set_stored_table(slot, rows, head.version).await?;
            versions[slot] = head.version;
        }
        Ok(())
    }

    /// A table, if the store has a later version than `known`.
    async fn read_table(
        &self,
        name: &str,
        known: u64,
    ) -> Result<Option<(Head, Vec<u8>)>, StoreError> {
        let (first, mut parts) = (key(name, 0), 0);
        loop {
            // A scan is of one moment, so the parts go with the head that comes with them.
            let records = self.store.scan(COLLECTION, &first, 1 + parts).await?;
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

    pub async fn keep_tables(self: Arc<Self>) {
        loop {
            self.tables.may_have_changed.notified().await;
            while let Err(error) = self.read_tables().await {
                tracing::warn!("the shared tables cannot be read: {error}");
                sleep(*RETRY_PAUSES.end()).await;
            }
        }
    }
}
