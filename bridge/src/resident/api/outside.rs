//! What a silo needs to keep topics and tables outside its runtime.

use std::sync::Arc;

use warpgrain_kernels::grain::{DeviceKey, StoredRows, Topic};
use warpgrain_kernels::layout::DeviceData;
use warpgrain_kernels::runtime::Program;

use crate::resident::executor::Rows;
use crate::resident::routing::version::TableRows;
use crate::resident::{Runtime, TableError, off_thread};
use crate::topic::TopicError;
use crate::topic::name::wildcard_prefix;
use crate::topic::types::{checked_types, types_of};

impl Rows for StoredRows {
    fn count(&self) -> usize {
        self.count
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.bytes.clone()
    }
}

#[doc(hidden)]
impl Runtime {
    /// The grain types, and what their handlers name.
    pub fn program(&self) -> &Arc<Program> {
        &self.hub().program
    }

    /// Counts publishes that have found no subscriber outside the runtime.
    pub fn count_unheard(&self, count: usize) {
        self.hub().failures.count_unheard(count as u64);
    }

    /// Checks a topic's name and types. With `subscribing`, it may be a wildcard.
    pub fn admit_topic<M: DeviceData, K: DeviceKey, R: DeviceData>(
        &self,
        topic: &Topic<M, K, R>,
        subscribing: bool,
    ) -> Result<(), TopicError> {
        let (hub, name, types) = (self.hub(), topic.name(), checked_types(types_of::<M, K, R>())?);
        if let Some(known) = hub.routing.look_up(name, |named| named.types.admit(name, &types)) {
            return known;
        }
        if subscribing && wildcard_prefix(name)?.is_some() {
            return Ok(());
        }
        let named = hub.routing.name(name, types)?;
        hub.executor().routing_changed();
        named.types.admit(name, &types)
    }

    /// Replaces the program's table numbered `slot` with a version that is later than it has,
    /// or with version 0 if it has none.
    pub async fn set_stored_table(
        &self,
        slot: usize,
        rows: StoredRows,
        version: u64,
    ) -> Result<(), TableError> {
        let (hub, own) = (self.hub(), self.hub().clone());
        let upload = move || own.executor().upload(&rows).map(|uploaded| (rows, uploaded));
        let (rows, uploaded) = off_thread(upload).await??;
        hub.routing.set_table(
            slot,
            TableRows { rows: Some(Arc::new(rows)), uploaded, version },
            true,
        );
        hub.apply_routing(Vec::new()).await;
        Ok(())
    }
}
