//! Asking all nodes to do something, and settling them all.
//!
//! A node can settle only its own work. So all nodes settle in rounds, and each tells how many
//! batches its turns had sent away, before and after. What was sent before one round has arrived by
//! its end, and has run by the end of the next. If nothing more was sent by then, nothing is left.
//! A commit with records for other nodes counts as such a batch, and the outbox must be empty
//! between the two rounds.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use warpgrain_bridge::resident::SettleError;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::residents::garbled;
use crate::cluster::Node;
use crate::cluster::limits::TICK;
use crate::cluster::membership::NodeId;
use crate::cluster::route::{Gathered, Source};
use crate::cluster::wire::{Batch, Callee, Chore, Kind, Verb};
use crate::host::Deadline;
use crate::state::portable;

/// What one node says of one round.
#[derive(Serialize, Deserialize)]
pub struct Round {
    sent_before: u64,
    sent_after: u64,
    failed: u64,
    first: Vec<CallError>,
}

impl Node {
    /// The other nodes.
    pub fn peers(&self) -> Vec<NodeId> {
        let view = self.view();
        view.nodes.iter().map(|node| node.id).filter(|&id| Some(id) != view.me).collect()
    }

    /// Gives each of these nodes a chore. No `settle` waits for it.
    pub fn tell(
        self: &Arc<Self>,
        nodes: &[NodeId],
        chore: Chore,
        deadline: Deadline,
    ) -> impl Future<Output = Gathered> + Send + use<> {
        let mut batch = Batch::default();
        let nothing = batch.add_argument(&[]);
        for (place, &node) in nodes.iter().enumerate() {
            batch.callees.push(Callee::new(
                Verb::Chore(node, chore),
                Kind::Host,
                format!("node {node}"),
            ));
            batch.add(place, &[], nothing);
        }
        self.send(batch, Source { deadline, cause: None, from_turn: false, sender: None })
    }

    /// Whether a node's failure to do a chore is only that it has left, or is about to.
    pub fn is_excused(&self, node: NodeId) -> bool {
        self.view().nodes.iter().all(|it| it.id != node || it.leaving)
    }

    pub async fn settle(self: &Arc<Self>, timeout: Duration) -> Result<(), SettleError> {
        let (deadline, mut earlier) = (Deadline::after(timeout), None);
        let (mut failed, mut first) = (0, Vec::new());
        let unsettled = |error: CallError| SettleError::Unsettled(error.kind().clone());
        loop {
            let peers = self.peers();
            let (told, own) =
                (self.tell(&peers, Chore::Settle, deadline), self.settle_once(deadline));
            let (told, own) = futures::join!(told, own);
            let mut rounds = vec![(None, own.map_err(unsettled)?)];
            for (&peer, outcome) in peers.iter().zip(told.in_order()) {
                let round = outcome.map_err(Clone::clone);
                match round.and_then(|bytes| portable::from_bytes(bytes).ok_or_else(garbled)) {
                    Ok(round) => rounds.push((Some(peer), round)),
                    Err(_) if self.is_excused(peer) => {}
                    Err(error) => return Err(unsettled(error)),
                }
            }
            let counts =
                |of: fn(&Round) -> u64| Vec::from_iter(rounds.iter().map(|it| (it.0, of(&it.1))));
            let is_quiet = earlier == Some(counts(|it| it.sent_after));
            earlier = Some(counts(|it| it.sent_before));
            for (_, round) in rounds {
                failed += round.failed;
                first.extend(round.first);
            }
            if is_quiet {
                return SettleError::of_failures(failed, first);
            } else if deadline.has_passed() {
                return Err(SettleError::Unsettled(CallErrorKind::Timeout(timeout)));
            }
            self.until_outbox_is_empty(deadline).await.map_err(SettleError::Unsettled)?;
        }
    }

    async fn until_outbox_is_empty(
        self: &Arc<Self>,
        deadline: Deadline,
    ) -> Result<(), CallErrorKind> {
        let node = self.clone();
        let empty = async move {
            while node.weigh_outbox().await != Ok((0, 0)) {
                tokio::time::sleep(TICK).await;
            }
        };
        let in_time = async move { tokio::time::timeout_at(deadline.at.into(), empty).await };
        let ended = self.tasks.spawn(in_time).await.map_err(|_| CallErrorKind::ShutDown)?;
        ended.map_err(|_| CallErrorKind::Timeout(deadline.allowed))
    }

    pub async fn settle_once(&self, deadline: Deadline) -> Result<Round, CallError> {
        let sent_before = self.sent_by_turns.load(SeqCst);
        let left = deadline.at.saturating_duration_since(Instant::now());
        let stopped = || CallError::new(CallErrorKind::ShutDown, Outcome::DidNotRun, "settle");
        let (failed, first) = match self.silo.upgrade().ok_or_else(stopped)?.settle_here(left).await
        {
            Err(SettleError::Failed { count, first, .. }) => (count, first),
            Err(SettleError::Unsettled(kind)) => {
                return Err(CallError::new(kind, Outcome::MayHaveRun, "settle"));
            }
            _ => (0, Vec::new()),
        };
        Ok(Round { sent_before, sent_after: self.sent_by_turns.load(SeqCst), failed, first })
    }
}
