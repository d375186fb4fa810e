//! Keeps the volatile part of what steps leave, their numbers and boards, on all nodes that have grains.
//!
//! Every node of a step ends with the same. One that has missed steps fetches it before it takes shards or a part, and
//! from any node that gives shards up, which may be the last to have it. The stored part comes from the store.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::time::timeout;
use warpgrain_bridge::CallErrorKind;

use super::Steps;
use super::orders::Order;
use crate::cluster::limits::{COURTESY, DRAIN_TIMES};
use crate::cluster::membership::NodeId;
use crate::durable::resident_state::steps;
use crate::router::garbled;

impl Steps {
    /// Raises the version after a step. Its low bits are those of the step's id, so that nodes which have been in
    /// different steps never have the same.
    pub(super) fn advance(&self, by: u64, step: u64) {
        const ID_BITS: u32 = 20;
        if by > 0 {
            let count = (self.version.load(SeqCst) >> ID_BITS) + by;
            self.version.store((count << ID_BITS) | (step % (1 << ID_BITS)), SeqCst);
        }
    }

    /// The version and the memory, or nothing unless it is later than `known`.
    pub(super) async fn memory_after(&self, known: u64) -> Result<Vec<u8>, CallErrorKind> {
        // The version comes first. If a step ends meanwhile, its memory is fetched again.
        let version = self.version.load(SeqCst);
        if version <= known {
            return Ok(Vec::new());
        }
        let memory = self.node.hosts.site.runtime.volatile_step_memory().await?;
        Ok([&version.to_le_bytes(), &*steps::encode(&self.node.catalog, &memory)].concat())
    }

    /// For the holder of `turn`.
    pub(super) async fn catch_up(&self, from: NodeId, time: Duration) -> Result<(), CallErrorKind> {
        let order = Order::Memory(self.version.load(SeqCst));
        let answer = self.order(&[from], &order, time).await?.remove(0);
        let Some((version, bytes)) = answer.split_first_chunk() else { return Ok(()) };
        let memory = steps::decode(&self.node.catalog, bytes, str::to_owned);
        let memory = memory.ok_or_else(|| garbled().kind().clone())?;
        self.node.hosts.site.runtime.set_step_memory(false, memory).await?;
        self.version.store(u64::from_le_bytes(*version), SeqCst);
        Ok(())
    }

    /// Asks each of these nodes, and gives the last failure.
    pub(super) async fn catch_up_between_steps(
        &self,
        nodes: &[NodeId],
        time: Duration,
    ) -> Result<(), CallErrorKind> {
        let mut outcome = Ok(());
        if !self.node.catalog.residents.is_empty() {
            let turn = timeout(COURTESY, self.turn.lock()).await;
            let _turn = turn.map_err(|_| CallErrorKind::Timeout(COURTESY))?;
            for &node in nodes {
                outcome = self.catch_up(node, time).await.and(outcome);
            }
        }
        outcome
    }

    /// Comes before resident shards open, whose turns may read boards outside steps.
    pub(in crate::cluster) async fn ask_for_boards(&self) {
        if !self.node.catalog.program.boards.is_empty() {
            // A node that does not answer has nothing that the others lack.
            _ = self.catch_up_between_steps(&self.node.peers(), COURTESY).await;
        }
    }

    /// Comes before resident shards are released.
    pub(in crate::cluster) async fn hand_steps_on(&self) {
        if let Some(me) = self.node.id().filter(|_| self.version.load(SeqCst) > 0) {
            let handed =
                self.order(&self.node.peers(), &Order::CatchUp(me), *DRAIN_TIMES.end()).await;
            if let Err(kind) = handed {
                tracing::warn!(
                    "a node may lack the numbers and offers of volatile types' steps: {kind}"
                );
            }
        }
    }
}
