//! What a silo needs of its runtime, beyond the public API.

use std::sync::Arc;

use warpgrain_kernels::grain::StoredRows;
use warpgrain_kernels::runtime::Program;

use crate::resident::{Runtime, TableError};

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

    /// Runs a task on the runtime's own thread, until it ends or the runtime does.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.hub().tasks.spawn(task);
    }

    /// The budget of messages and events that wait on the host.
    pub fn spill_bytes(&self) -> usize {
        self.hub().plan.limits.spill_bytes
    }

    /// How long a full subscriber may take nothing before callers fail.
    pub fn stall_timeout(&self) -> std::time::Duration {
        self.hub().plan.limits.stall_timeout
    }

    /// Replaces the program's table numbered `slot` with a version that is later than it has,
    /// or with version 0 if it has none.
    pub async fn set_stored_table(
        &self,
        slot: usize,
        rows: StoredRows,
        version: u64,
    ) -> Result<(), TableError> {
        super::table::replace(self.hub(), slot, rows, Some(version)).await.map(drop)
    }
}
