//! The cluster, as host grains see it.

use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::MappedRwLockReadGuard;
use warpgrain_bridge::{CallError, CallErrorKind};

use super::{Term, Waits};
use crate::durable::outbox::{HostType, MethodInfo, Origin, Passage};
use crate::value::Payload;

/// A silo's part in its cluster.
pub(crate) trait Cluster: Send + Sync {
    /// No shard comes or goes while the guard lives.
    fn places(&self) -> MappedRwLockReadGuard<'_, dyn Places>;

    /// Sends a message to the node of its grain. The places must not be locked.
    fn call_host(
        self: Arc<Self>,
        to: (&HostType, MethodInfo, Vec<u8>),
        argument: &Payload,
        waits: Waits,
        origin: Origin,
    ) -> Result<BoxFuture<'static, Result<Payload, CallError>>, CallErrorKind>;

    /// Refuses a queued message that would not arrive if it went with its shard.
    fn check_carriage(
        &self,
        host: &HostType,
        method: MethodInfo,
        passage: Passage,
        argument: &Payload,
    ) -> Result<(), CallErrorKind>;
}

/// Which shards a node has.
pub(crate) trait Places {
    /// None for a client.
    fn node(&self) -> Option<u64>;

    fn is_leaving(&self) -> bool;

    /// The node's hold on a shard whose grains it has in memory.
    fn term(&self, shard: usize) -> Option<&Arc<Term>>;

    /// Whether a message of the node's own may go straight to the shard's grains.
    fn is_here(&self, shard: usize) -> bool;

    /// Whether the shard's volatile grains have lost their state since all nodes began to leave. They
    /// take one-way messages as after a restart, but a reply would be wrong.
    fn has_forgotten(&self, shard: usize) -> bool {
        self.is_leaving() && self.term(shard).is_some_and(|term| term.is_rescued)
    }
}

/// A batch that a turn has handed to the cluster.
pub(crate) trait Routed: Send + Sync {
    /// Makes its messages urgent, wherever they are. The places must not be locked.
    fn urge(self: Arc<Self>);
}
