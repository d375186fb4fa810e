//! Shared tables in a cluster: they go through the store, so that a node that joins has them too.

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::sync::{Mutex, Notify};
use tokio::time::sleep;
use warpgrain_bridge::resident::TableError;
use warpgrain_bridge::{DeviceData, Table, TypeInfo};

use super::Node;
use super::limits::RETRY_PAUSES;
use crate::durable::outbox::{TableRows, write_table};
use crate::router::Chore;
use crate::store::StoreError;
use crate::time::Deadline;

pub struct Tables {
    node: Arc<Node>,
    /// The version of each that turns see.
    versions: Mutex<Vec<u64>>,
    /// A node that was cut off has missed the news of a change.
    pub may_have_changed: Notify,
}

fn failure(error: impl ToString) -> TableError {
    TableError::Cluster(error.to_string())
}

impl Tables {
    pub fn new(node: &Arc<Node>) -> Arc<Self> {
        Arc::new(Self {
            node: node.clone(),
            versions: Default::default(),
            may_have_changed: Default::default(),
        })
    }

    pub async fn set_table<T: DeviceData>(
        self: &Arc<Self>,
        table: Table<T>,
        rows: Vec<T>,
    ) -> Result<u64, TableError> {
        if !self.node.catalog.program.tables.contains(&(table.name(), TypeInfo::of::<T>())) {
            // The runtime has the words for this.
            return self.node.hosts.site.runtime.set_table(table, rows).await;
        }
        let (tables, rows) = (self.clone(), TableRows::new(&table, &rows));
        let set = self.node.tasks.spawn(async move { tables.spread_table(&rows).await });
        set.await.unwrap_or(Err(TableError::ShutDown))
    }

    fn spread_table<'a>(&'a self, rows: &'a TableRows) -> BoxFuture<'a, Result<u64, TableError>> {
        Box::pin(async move {
            let deadline = Deadline::after(self.node.hosts.settings.timeout);
            let version = loop {
                match write_table(&self.node.store, rows).await {
                    Err(StoreError::Conflict { .. }) if !deadline.has_passed() => {}
                    written => break written.map_err(failure)?,
                }
            };
            self.read_tables().await.map_err(failure)?;
            let peers = self.node.peers();
            let told =
                self.node.tell(&peers, Chore::Tables, Deadline::after(deadline.allowed)).await;
            let mut each =
                peers.into_iter().zip(told.in_order()).filter(|it| !self.node.is_excused(it.0));
            each.find_map(|(_, outcome)| outcome.err())
                .map_or(Ok(version), |error| Err(failure(error)))
        })
    }

    /// Gives turns the stored version of each table.
    pub async fn read_tables(&self) -> Result<(), StoreError> {
        self.node.outbox().recall_tables(&mut *self.versions.lock().await).await
    }

    pub async fn keep_tables(self: Arc<Self>) {
        loop {
            self.may_have_changed.notified().await;
            while let Err(error) = self.read_tables().await {
                warpgrain_bridge::throttled!(warn, "the shared tables cannot be read: {error}");
                sleep(*RETRY_PAUSES.end()).await;
            }
        }
    }
}
