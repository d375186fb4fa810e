//! What a silo needs to keep topics and tables outside its runtime.

use std::sync::Arc;

use warpgrain_kernels::grain::StoredRows;

use warpgrain_kernels::runtime::Program;

use crate::resident::executor::Rows;
use crate::resident::routing::version::TableRows;
use crate::resident::{Runtime, TableError, off_thread};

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

    /// Ends once turns see all changes of subscriptions so far, and what they had published before has
    /// reached its queues.
    pub async fn routing_applied(&self) {
        self.hub().routing.touch();
        self.hub().apply_routing(Vec::new()).await;
    }

    /// Counts so many messages of a topic as dropped by a full subscriber.
    pub fn count_dropped(&self, topic: &str, count: u64) {
        self.hub().failures.lose(crate::resident::Loss::Dropped(topic.into()), count);
    }

    /// How long a full subscriber may take nothing before callers fail.
    pub fn stall_timeout(&self) -> std::time::Duration {
        self.hub().limits.stall_timeout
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
