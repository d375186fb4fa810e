//! Moving the shards of resident grains.
//!
//! All of a node's stored grains go into one commit, which one lost epoch fails as a whole. So a
//! node that loses any of these shards forgets them all, and gets them back under new epochs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures::future::select_all;
use tokio::time::timeout;
use warpgrain_bridge::{CallError, CallErrorKind};

use super::handoffs::{Found, HandoffRecord};
use super::{Shards, Terms, handoffs, insist, mask};
use crate::cluster::limits::{COURTESY, FLUSH_TIME, PART_BYTES};
use crate::cluster::scans::append_grain;
use crate::cluster::{Node, until};
use crate::envelope::{Blobs, Kind};
use crate::error::CheckpointError;
use crate::format::shard_of;
use crate::host::Term;
use crate::router::Chore;
use crate::silo::Silo;
use crate::store::{Epoch, StoreError};
use crate::time::Deadline;

impl Shards {
    pub fn can_host_residents(&self) -> bool {
        !self.has_renounced.load(SeqCst)
    }

    /// Leaves all resident grains to the other nodes from now on.
    pub fn renounce_residents(&self, why: &dyn std::fmt::Display) {
        if !self.has_renounced.swap(true, SeqCst) {
            warpgrain_bridge::throttled!(
                error,
                "this node gives up its resident grains, and takes no more: {why}"
            );
        }
        self.node.membership.set_resident_weight(0);
        self.node.end_resident_terms();
    }

    /// Takes these shards. Gives those that are damaged or do not fit, which stay
    /// closed while the others serve.
    pub(super) async fn take_residents(&self, epochs: &[Epoch]) -> Result<Vec<usize>, String> {
        let mut unfit = Vec::new();
        self.recall().await?;
        self.steps.ask_for_boards().await;
        if self.take_together(epochs).await?.is_some() {
            for epoch in epochs {
                if let Some(why) = self.take_together(&[*epoch]).await? {
                    warpgrain_bridge::throttled!(
                        error,
                        "the resident grains of shard {} cannot be served: {why}",
                        epoch.shard
                    );
                    unfit.push(epoch.shard as usize);
                }
            }
        }
        Ok(unfit)
    }

    /// Takes all of these shards, or none and gives the reason. An error is one that may pass.
    async fn take_together(&self, epochs: &[Epoch]) -> Result<Option<String>, String> {
        let silo = self.node.silo.upgrade().ok_or("the silo has stopped")?;
        let found =
            handoffs::find(&self.node.store, epochs).await.map_err(|error| error.to_string())?;
        let read = match silo.checkpoints().read_shards(epochs.to_vec()).await {
            Err(CheckpointError::Store(error @ StoreError::Damaged(_))) => {
                return Ok(Some(error.to_string()));
            }
            Err(CheckpointError::Store(error))
                if !matches!(error, StoreError::NewerFormat { .. }) =>
            {
                return Err(error.to_string());
            }
            read => read,
        };
        let _no_round = self.event_time.interrupt();
        let (terms, still) = (self.begin(epochs), silo.checkpoints().hold_still().await);
        let taken = async {
            for (grain, grains) in read?.into_iter().filter(|(_, grains)| !grains.is_empty()) {
                self.node.hosts.site.runtime.restore(grain, &grains).await?;
            }
            Ok::<_, CheckpointError>(self.restore_volatile(&found).await?)
        };
        match taken.await {
            Ok(()) => {
                handoffs::remove(&self.node.store, &terms, &found).await;
                let shards: Vec<_> = terms.iter().map(|term| term.shard()).collect();
                insist(&terms, || silo.checkpoints().adopt_shards(shards.clone())).await;
                self.start_reminders(&terms).await;
                self.set_open(&terms, true);
                if self.node.catalog.program.sends {
                    // In a task, since those sends may wait for shards that this node has yet to take.
                    let node = self.node.clone();
                    self.node.tasks.spawn(async move {
                        until_sends_have_arrived(&node).await;
                        drop(still);
                    });
                }
            }
            Err(CheckpointError::Runtime(error))
                if matches!(error.kind(), CallErrorKind::TableFull { .. }) =>
            {
                self.put_back(&silo, &terms).await?;
                return Ok(Some(error.to_string()));
            }
            Err(error) => self.renounce_residents(&error),
        }
        Ok(None)
    }

    /// Removes the grains of shards that were loaded in part, and leaves the store as it is.
    async fn put_back(&self, silo: &Silo, terms: &[Arc<Term>]) -> Result<(), String> {
        let shards: Vec<_> = terms.iter().map(|term| term.shard()).collect();
        let (mask, lost): (Arc<[bool]>, _) = (mask(terms).into(), "the lease has ended");
        let give = || insist(terms, || silo.checkpoints().give_shards(shards.clone()));
        give().await.ok_or(lost)?;
        for own in &self.node.catalog.residents {
            let mask = mask.clone();
            let chosen = move |key: &[u8]| mask[shard_of(key)];
            if let Err(error) =
                self.node.hosts.site.runtime.delete_chosen(own.grain, chosen, || {}).await
            {
                terms.iter().for_each(|term| term.end());
                return Err(error.to_string());
            }
        }
        // The snapshot that has these deletions must be taken while the archive lacks their shards.
        give().await.ok_or(lost)?;
        self.conclude(terms);
        Ok(())
    }

    async fn restore_volatile(&self, found: &Found) -> Result<(), CallError> {
        let mut grains = vec![Vec::new(); self.node.catalog.residents.len()];
        for (_, handoff) in &found.handoffs {
            let mut own = self.node.catalog.residents.iter();
            match own.position(|it| {
                (&*it.name, it.types) == (&*handoff.grain, handoff.types) && !it.is_stored
            }) {
                Some(place) => handoff.contents.iter().for_each(|part| grains[place].extend(part)),
                None => warpgrain_bridge::throttled!(
                    warn,
                    "volatile grains of {} had another type, and start anew",
                    handoff.grain
                ),
            }
        }
        for (own, grains) in self.node.catalog.residents.iter().zip(grains) {
            if !grains.is_empty() {
                self.node.hosts.site.runtime.restore(own.grain, &grains).await?;
            }
        }
        Ok(())
    }

    /// Gives the epochs of the shards that can be released: all, or none.
    pub(super) async fn give_residents(
        &self,
        terms: &[Arc<Term>],
        patience: Duration,
    ) -> Vec<Epoch> {
        let (runtime, Some(silo)) = (&self.node.hosts.site.runtime, self.node.silo.upgrade())
        else {
            return Vec::new();
        };
        self.set_open(terms, false);
        let mut is_quiet = until(patience, || !terms.iter().any(|term| term.has_errands())).await;
        if is_quiet {
            is_quiet = timeout(patience, runtime.lanes_drained()).await.is_ok();
        }
        if !is_quiet {
            self.set_open(terms, true);
            return Vec::new();
        }

        self.stop_reminders(terms);
        let _no_round = self.event_time.interrupt();
        let still = silo.checkpoints().hold_still().await;
        let mask: Arc<[bool]> = mask(terms).into();
        let chosen = move |key: &[u8]| mask[shard_of(key)];
        let shards: Vec<_> = terms.iter().map(|term| term.shard()).collect();
        let moved = async {
            for own in &self.node.catalog.residents {
                runtime.deactivate_chosen(own.grain, chosen.clone()).await?;
            }
            if insist(terms, || silo.checkpoints().give_shards(shards.clone())).await.is_none() {
                return Ok(None);
            }
            let mut handoffs = Vec::new();
            for own in &self.node.catalog.residents {
                let is_stored = own.is_stored;
                let show =
                    move |by_shard: &mut BTreeMap<usize, Vec<u8>>, key: &[u8], state: &[u8]| {
                        if !is_stored {
                            append_grain(by_shard.entry(shard_of(key)).or_default(), key, state);
                        }
                    };
                for (shard, grains) in
                    runtime.remove_chosen(own.grain, chosen.clone(), show).await?
                {
                    let epoch = terms.iter().find(|term| term.shard() == shard).map(|it| it.epoch);
                    let handoff = |part: &[u8]| {
                        HandoffRecord::new(&own.name, own.types, Blobs::one(part.to_vec()))
                    };
                    let stride = (own.grain.key.size + own.grain.state.size).max(1);
                    let parts = grains.chunks(PART_BYTES / stride * stride);
                    handoffs.extend(parts.filter_map(|part| Some((epoch?, handoff(part)))));
                }
            }
            Ok::<_, CallError>(Some(handoffs))
        };
        let moved = moved.await;
        drop(still);
        match moved {
            Ok(Some(handoffs)) => {
                handoffs::write(&self.node.store, terms, handoffs).await;
                // What the grains send from their next node must not pass what they have sent here.
                tokio::select! {
                    _ = runtime.rings_passed() => {}
                    _ = select_all(terms.iter().map(|term| Box::pin(term.ended()))) => {}
                }
                self.steps.hand_steps_on().await;
                return self.conclude(terms);
            }
            Ok(None) => {}
            Err(error) => self.renounce_residents(&error),
        }
        Vec::new()
    }

    pub(super) async fn lose_residents(&self) -> Vec<Epoch> {
        let terms: Terms = self.node.routes.read().terms[Kind::Resident.shards()]
            .iter()
            .flatten()
            .cloned()
            .collect();
        let _no_round = self.event_time.interrupt();
        terms.iter().for_each(|term| term.end());
        self.set_open(&terms, false);
        self.stop_reminders(&terms);
        // A message that ran after this would bring a grain to life that is not this node's.
        until(Duration::MAX, || !terms.iter().any(|term| term.has_errands())).await;
        _ = timeout(COURTESY, self.node.hosts.site.runtime.lanes_drained()).await;
        if let Some(silo) = self.node.silo.upgrade() {
            let _still = silo.checkpoints().hold_still().await;
            let why = CallErrorKind::Unreachable("the grain's node has lost its lease".to_owned());
            if let Err(error) = silo.checkpoints().forget_shards(why).await {
                self.renounce_residents(&error);
            }
        }
        self.conclude(&terms)
    }
}

/// From now on this node's grains, old and new, send to each other on the device. What they have sent
/// over the links must not be overtaken by that, but a shard that stays closed must not stop them.
async fn until_sends_have_arrived(node: &Arc<Node>) {
    let told = node.tell(&node.peers(), Chore::Flush, Deadline::after(FLUSH_TIME));
    _ = timeout(FLUSH_TIME, futures::future::join(told, node.outbox().forwarding.flushed())).await;
}
