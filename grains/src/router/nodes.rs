//! The cluster, as the router sees it.

use std::sync::Arc;

use futures::future::BoxFuture;
use warpgrain_bridge::resident::Durability;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::{Admission, Batch, Gathered, Run, Served, Source, Verb};
use crate::durable::outbox::{Place, Receivers};
use crate::host::{Holds, Places};

pub trait Nodes: Send + Sync {
    /// Takes each message to its shard's owner.
    fn send(self: Arc<Self>, batch: Batch, source: Source) -> BoxFuture<'static, Gathered>;

    /// Serves messages that only a node knows.
    fn run_errand(&self, run: &Run<'_>, admission: &Admission<'_>) -> Result<Served, CallError>;
}

impl dyn Places {
    /// Refuses calls that a volatile grain would answer from a state that it has [forgotten](Self::has_forgotten).
    pub fn check_states(&self, run: &Run<'_>, receivers: &Receivers) -> Result<(), CallError> {
        let callee = run.callee;
        if !self.is_leaving()
            || callee.one_way
            || !matches!(callee.verb, Verb::Call | Verb::CallAll)
        {
            return Ok(());
        }
        let needs_state = receivers.at(&callee.address).is_some_and(|method| match &method.place {
            Place::Host { grain, .. } => !grain.may_reset,
            Place::Resident { .. } => method.durability == Durability::Volatile,
        });
        let mut shards = run.iter().filter_map(|(key, _)| callee.shard(key));
        match needs_state && shards.any(|shard| self.has_forgotten(shard)) {
            true => Err(callee.error(CallErrorKind::ShutDown, Outcome::DidNotRun)),
            false => Ok(()),
        }
    }

    /// What keeps the shards of some messages busy.
    pub fn holds_for(&self, run: &Run<'_>) -> Vec<Holds> {
        let mut shards: Vec<_> = run.iter().filter_map(|(key, _)| run.callee.shard(key)).collect();
        shards.sort_unstable();
        shards.dedup();
        shards.into_iter().filter_map(|shard| Some(self.term(shard)?.errands.clone())).collect()
    }
}
