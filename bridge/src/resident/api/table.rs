//! Replacing a shared table.

use std::sync::Arc;

use warpgrain_kernels::grain::{Table, TypeInfo};
use warpgrain_kernels::layout::DeviceData;

use crate::DeviceError;
use crate::resident::hub::Hub;
use crate::resident::off_thread;
use crate::resident::routing::rows::Rows;
use crate::resident::routing::version::TableRows;

/// Why a shared table was not replaced. The old version stays.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TableError {
    /// No handler reads a table of this name and type.
    #[error("no handler reads a table `{name}` of `{row}`; register the grain type that does")]
    #[non_exhaustive]
    Unread {
        /// The table's name.
        name: &'static str,
        /// The type of its rows.
        row: &'static str,
    },
    /// The device did not take the rows.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// In a cluster, the rows did not reach the store or every node. Some nodes may have them.
    #[error("the table did not reach all nodes: {0}; set it again")]
    Cluster(String),
    /// The runtime was shut down.
    #[error("the runtime has shut down; start a new one")]
    ShutDown,
}

pub(crate) async fn set<T: DeviceData>(
    hub: &Arc<Hub>,
    table: Table<T>,
    rows: Vec<T>,
) -> Result<u64, TableError> {
    let (name, row) = (table.name(), TypeInfo::of::<T>());
    let slot = hub.program.tables.iter().position(|known| *known == (name, row));
    let slot = slot.ok_or(TableError::Unread { name, row: row.name })?;
    if hub.status.is_closed() {
        return Err(TableError::ShutDown);
    }
    replace(hub, slot, rows, None).await
}

/// Returns the table's version. Rows from the store bring theirs.
pub(super) async fn replace(
    hub: &Arc<Hub>,
    slot: usize,
    rows: impl Rows,
    stored: Option<u64>,
) -> Result<u64, TableError> {
    let own = hub.clone();
    let upload = move || own.executor().upload(&rows).map(|uploaded| (rows, uploaded));
    let (rows, uploaded) = off_thread(upload).await??;
    let rows = TableRows { rows: Some(Arc::new(rows)), uploaded, version: stored.unwrap_or(0) };
    let version = hub.routing.set_table(slot, rows, stored.is_some());
    hub.apply_routing(Vec::new()).await;
    Ok(version)
}
