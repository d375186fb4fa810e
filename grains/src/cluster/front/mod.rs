//! Where a silo's calls enter the cluster, and become batches.

mod hosts;
pub(super) mod residents;
mod settle;
mod states;

use std::sync::Arc;
use std::time::Instant;

use warpgrain_bridge::resident::Cause;

use super::Node;
use super::route::{Gathered, Source};
use super::wire::Batch;
use crate::host::{self, Deadline};
use crate::silo::Silo;

/// The cluster as one call sees it: with its deadline, and the turn that makes it.
#[derive(Clone)]
pub(crate) struct Via {
    pub node: Arc<Node>,
    pub(super) deadline: Deadline,
    cause: Cause,
    from_turn: bool,
    sender: warpgrain_bridge::resident::Sender,
}

impl Silo {
    /// The way for a message that is sent now, if the silo is in a cluster.
    #[inline]
    pub(crate) fn via(&self) -> Option<Via> {
        self.node().map(|node| Via::new(self, node))
    }
}

impl Via {
    pub fn new(silo: &Silo, node: &Arc<Node>) -> Self {
        let (site, mut deadline) = (&silo.hosts().site, Deadline::after(silo.timeout()));
        if let Some(at) = host::deadline_of_turn().filter(|&at| at < deadline.at) {
            deadline = Deadline { at, allowed: at.saturating_duration_since(Instant::now()) };
        }
        let cause = site.cause_of_turn();
        let from_turn = cause.is_some();
        let cause = cause.unwrap_or_else(|| site.runtime.cause());
        Self { node: node.clone(), deadline, cause, from_turn, sender: silo.sender().into_owned() }
    }

    pub(super) fn send(&self, batch: Batch) -> impl Future<Output = Gathered> + Send + use<> {
        let (deadline, from_turn) = (self.deadline, self.from_turn);
        self.node.send(
            batch,
            Source {
                deadline,
                cause: Some(self.cause.clone()),
                from_turn,
                sender: Some(self.sender.clone()),
            },
        )
    }
}
