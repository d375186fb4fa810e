//! Runs the messages that only a node knows. The router has admitted them with the rest of their
//! batch, while the routes cannot change.
//!
//! A call is then in its grain's lane or mailbox, where it runs before its shard moves, or goes with it.
//! Anything else is an *errand*, a task that keeps its shards busy until it ends.

mod errands;
mod hosts;

use std::sync::Arc;

pub use errands::append_grain;
use warpgrain_bridge::resident::Durability;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::{Holds, Node, Routes};
use crate::durable::outbox::{Place, Receivers};
use crate::envelope::Kind;
use crate::host::HostType;
use crate::router::{Admission, Run, Served, Verb};

impl Node {
    pub fn run_errand(
        self: &Arc<Self>,
        run: &Run<'_>,
        admission: &Admission<'_>,
    ) -> Result<Served, CallError> {
        match run.callee.verb {
            Verb::Chore(_, chore) => Ok(self.do_chore(chore, run, admission)),
            Verb::Remind => Ok(self.change_reminders(run, admission)),
            Verb::Urge | Verb::CallerGone => self.take_remark(run),
            Verb::Claim => self.answer_claim(run, admission),
            _ => self.edit_states(run, admission),
        }
    }

    /// The keys of the volatile grains that have come with their shards, and are not in memory yet.
    pub fn carried_keys(&self, host: &HostType) -> Vec<Vec<u8>> {
        let terms = self.routes.read().terms[Kind::Host.shards()].to_vec();
        terms.into_iter().flatten().flat_map(|term| term.carried_keys(host)).collect()
    }
}

impl Routes {
    /// Refuses calls that a volatile grain would answer from a state that it has [forgotten](Self::has_forgotten).
    pub fn check_states(&self, run: &Run<'_>, receivers: &Receivers) -> Result<(), CallError> {
        let callee = run.callee;
        if !self.leaving || callee.one_way || !matches!(callee.verb, Verb::Call | Verb::CallAll) {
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
        shards
            .into_iter()
            .filter_map(|shard| Some(self.terms[shard].as_ref()?.errands.clone()))
            .collect()
    }
}
