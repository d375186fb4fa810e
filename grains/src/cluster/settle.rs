//! Settling all nodes.
//!
//! A node can settle only its own work. So all nodes settle in rounds, and each tells how many
//! batches its turns had sent away, before and after. What was sent before one round has arrived by
//! its end, and has run by the end of the next. If nothing more was sent by then, nothing is left.
//! A commit with records for other nodes counts as such a batch, and what the outbox has after
//! one round must be gone before the next. If the first two rounds are not quiet, all nodes make a
//! [cut](super::cut), so that later traffic no longer counts.

use std::collections::{BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpgrain_bridge::resident::SettleError;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use crate::cluster::Node;
use crate::cluster::limits::{CUT_LIFE, TICK};
use crate::cluster::membership::NodeId;
use crate::cluster::outbox::SharedOutbox;
use crate::envelope::Kind;
use crate::router::{Chore, garbled};
use crate::time::Deadline;
use crate::value::portable;

pub struct Settler {
    node: Arc<Node>,
    outbox: Arc<SharedOutbox>,
}

/// What one node says of one round.
#[derive(Serialize, Deserialize)]
pub struct Round {
    sent_before: u64,
    sent_after: u64,
    failed: u64,
    first: Vec<CallError>,
}

/// What the rounds so far have shown.
#[derive(Default)]
struct Rounds {
    /// By each node, before the last. None stands for this node.
    sent: Vec<(Option<NodeId>, u64)>,
    failed: u64,
    first: Vec<CallError>,
}

/// The nodes that have been told to make a cut. A drop ends it.
struct Cutting<'a> {
    node: &'a Arc<Node>,
    id: u32,
    nodes: BTreeSet<NodeId>,
}

impl Drop for Cutting<'_> {
    fn drop(&mut self) {
        let nodes = Vec::from_iter(self.nodes.iter().copied());
        drop(self.node.tell(&nodes, Chore::EndCut(self.id), Deadline::after(CUT_LIFE)));
    }
}

impl Settler {
    pub fn new(node: &Arc<Node>, outbox: &Arc<SharedOutbox>) -> Arc<Self> {
        Arc::new(Self { node: node.clone(), outbox: outbox.clone() })
    }

    /// Has every other node store all that it has answered.
    pub async fn save_peers(&self, timeout: Duration) -> Result<(), CallError> {
        let (peers, deadline) = (self.node.peers(), Deadline::after(timeout));
        let told = self.node.tell(&peers, Chore::Save, deadline).await;
        for (&peer, outcome) in peers.iter().zip(told.in_order()) {
            let Err(error) = outcome else { continue };
            // One that leaves has stored its shards once it has given them up.
            while !self.node.is_excused(peer)
                || self.node.view().owners(Kind::Resident).contains(&Some(peer))
            {
                if !self.node.is_excused(peer) || deadline.has_passed() {
                    return Err(error.clone());
                }
                self.node.pause_for(TICK).await;
            }
        }
        Ok(())
    }

    pub async fn settle(&self, timeout: Duration) -> Result<(), SettleError> {
        self.settle_by(Chore::Settle, timeout).await
    }

    /// Settles for a job or for event time. Messages without room get the time to fail.
    pub async fn drain(&self, timeout: Duration) -> Result<(), CallErrorKind> {
        let stalled = self.node.hosts.site.runtime.stall_timeout().saturating_mul(2);
        match self.settle_by(Chore::Drain, timeout.saturating_add(stalled)).await {
            Err(SettleError::Unsettled(kind)) => Err(kind),
            _ => Ok(()),
        }
    }

    async fn settle_by(
        &self,
        chore: fn(u32) -> Chore,
        timeout: Duration,
    ) -> Result<(), SettleError> {
        let (deadline, mut rounds) = (Deadline::after(timeout), Rounds::default());
        let id = (RandomState::new().hash_one(()) as u32 >> 1).max(1);
        let (mut cuts, mut plain_rounds) =
            (Cutting { node: &self.node, id, nodes: BTreeSet::new() }, 0..2);
        loop {
            if plain_rounds.next().is_none() {
                // In the order of their ids, so that two that settle never wait for each other.
                for node in Vec::from_iter(self.node.view().nodes.iter().map(|node| node.id)) {
                    cuts.nodes.insert(node);
                    self.node.tell(&[node], Chore::BeginCut(id), deadline).await;
                }
            }
            let own = self.settle_once(chore(id), deadline);
            if self.round(&mut rounds, &self.node.peers(), chore(id), deadline, own).await? {
                return SettleError::of_failures(rounds.failed, rounds.first);
            }
            self.until_delivered(deadline).await.map_err(SettleError::Unsettled)?;
        }
    }

    /// For a node that admits nothing from outside. If it has shards that nobody could take, it serves
    /// them until no node that leaves with it has a message left that is not stored.
    pub async fn wind_down(&self, deadline: Deadline) -> Result<(), SettleError> {
        self.node.winding_down.send_replace(true);
        let mut rounds = Rounds::default();
        loop {
            let mut peers = self.node.peers();
            peers.retain(|&peer| self.node.is_excused(peer));
            let has_left_all = {
                let routes = self.node.routes.read();
                !routes.open.contains(&true)
                    && [Kind::Host, Kind::Resident].iter().any(|&it| routes.view.has_heir(it))
            };
            if peers.is_empty() || has_left_all || !self.node.is_node() {
                return Ok(());
            }
            let own = self.wind_down_once(deadline);
            if self.round(&mut rounds, &peers, Chore::WindDown, deadline, own).await? {
                return Ok(());
            }
        }
    }

    /// Has the peers do a chore that gives a [`Round`]. Returns whether nothing is left.
    async fn round(
        &self,
        so_far: &mut Rounds,
        peers: &[NodeId],
        chore: Chore,
        deadline: Deadline,
        own: impl Future<Output = Result<Round, CallError>>,
    ) -> Result<bool, SettleError> {
        let unsettled = |error: CallError| SettleError::Unsettled(error.kind().clone());
        let (told, own) = futures::join!(self.node.tell(peers, chore, deadline), own);
        let mut rounds = vec![(None, own.map_err(unsettled)?)];
        for (&peer, outcome) in peers.iter().zip(told.in_order()) {
            let round = outcome.map_err(Clone::clone);
            match round.and_then(|bytes| portable::from_bytes(bytes).ok_or_else(garbled)) {
                Ok(round) => rounds.push((Some(peer), round)),
                Err(_) if self.node.is_excused(peer) => {}
                Err(error) => return Err(unsettled(error)),
            }
        }
        let counts =
            |of: fn(&Round) -> u64| Vec::from_iter(rounds.iter().map(|it| (it.0, of(&it.1))));
        let is_quiet = so_far.sent == counts(|it| it.sent_after);
        so_far.sent = counts(|it| it.sent_before);
        for (_, round) in rounds {
            so_far.failed += round.failed;
            so_far.first.extend(round.first);
        }
        if !is_quiet && deadline.has_passed() {
            return Err(SettleError::Unsettled(CallErrorKind::Timeout(deadline.allowed)));
        }
        Ok(is_quiet)
    }

    pub async fn wind_down_once(&self, deadline: Deadline) -> Result<Round, CallError> {
        let mut has_begun = self.node.winding_down.subscribe();
        _ = tokio::time::timeout_at(deadline.at.into(), has_begun.wait_for(|it| *it)).await;
        let sent_before = self.node.sent_by_turns.load(SeqCst);
        let left = deadline.left();
        let drained = self.node.hosts.site.runtime.drained(left).await;
        drained.map_err(|kind| CallError::new(kind, Outcome::MayHaveRun, "shutdown"))?;
        let sent_after = self.node.sent_by_turns.load(SeqCst);
        Ok(Round { sent_before, sent_after, failed: 0, first: Vec::new() })
    }

    /// Waits for the records that the outbox has now.
    async fn until_delivered(&self, deadline: Deadline) -> Result<(), CallErrorKind> {
        let outbox = self.outbox.clone();
        let empty = async move {
            let mut left: Option<HashSet<_>> = None;
            loop {
                if let Ok(now) = outbox.undelivered().await {
                    let is_left = |key: &Vec<u8>| left.as_ref().is_none_or(|it| it.contains(key));
                    left = Some(now.into_iter().filter(is_left).collect());
                }
                if left.as_ref().is_some_and(HashSet::is_empty) {
                    return;
                }
                tokio::time::sleep(TICK).await;
            }
        };
        let in_time = async move { tokio::time::timeout_at(deadline.at.into(), empty).await };
        let ended = self.node.tasks.spawn(in_time).await.map_err(|_| CallErrorKind::ShutDown)?;
        ended.map_err(|_| CallErrorKind::Timeout(deadline.allowed))
    }

    /// Settles this node, up to the chore's cut if it has that.
    pub async fn settle_once(&self, chore: Chore, deadline: Deadline) -> Result<Round, CallError> {
        let (Chore::Settle(cut) | Chore::Drain(cut)) = chore else {
            unreachable!("{chore:?} settles nothing")
        };
        let sent =
            || self.node.sent_by_turns.load(SeqCst) + self.outbox.stored_for_others.load(SeqCst);
        let sent_before = sent();
        let left = deadline.left();
        let stopped = || CallError::new(CallErrorKind::ShutDown, Outcome::DidNotRun, "settle");
        let (silo, cut) = (self.node.silo.upgrade().ok_or_else(stopped)?, self.node.cuts.get(cut));
        let settled = match &cut {
            _ if matches!(chore, Chore::Drain(_)) => silo
                .runtime()
                .settle_for_event_time(cut.as_ref().map(|cut| &cut.settling), left)
                .await
                .map_err(SettleError::Unsettled),
            Some(cut) => cut.settling.settle_within(left).await,
            None => self.node.hosts.site.runtime.settle_within(left).await,
        };
        cut.into_iter().for_each(|cut| self.node.cuts.keep(cut));
        let (failed, first) = match silo.store_settled(settled).await {
            Err(SettleError::Failed { count, first, .. }) => (count, first),
            Err(SettleError::Unsettled(kind)) => {
                return Err(CallError::new(kind, Outcome::MayHaveRun, "settle"));
            }
            _ => (0, Vec::new()),
        };
        Ok(Round { sent_before, sent_after: sent(), failed, first })
    }
}
