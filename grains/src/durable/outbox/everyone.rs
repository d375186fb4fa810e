//! Turns a message for all grains of a type into one for each.
//!
//! One commit replaces its record with theirs, so each grain gets it once although their turns are
//! stored apart. Only a lone silo's resident grains need none of this: they take it in one sweep.

use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;
use std::sync::Arc;

use tokio::sync::mpsc;
use warpgrain_bridge::CallErrorKind;

use super::delivery::{Entry, misfit};
use super::limits::{EXPANDED_AT_ONCE, JOBS_AT_ONCE};
use super::{Method, Outbox, Packing, Place, Receipt, insist};
use crate::envelope::{Envelope, Kind};
use crate::format::SHARDS;
use crate::store::{Commit, StoreError};

/// The keys of a type's grains, by their shard's place among those of their kind.
type Roll = Vec<Vec<Vec<u8>>>;

impl Outbox {
    pub(super) fn needs_expanding(&self, entry: &Entry) -> bool {
        let Some(first) = entry.record.as_ref().ok().and_then(|record| record.envelopes.first())
        else {
            return false;
        };
        let is_one_shard =
            entry.stored.is_some_and(|(key, _)| key.shard() != Kind::Resident.whole());
        first.to_all && (first.address.kind == Kind::Host || is_one_shard)
    }

    pub(super) async fn keep_expanding(self: Arc<Self>, mut queue: mpsc::UnboundedReceiver<Entry>) {
        let mut entries = Vec::new();
        while queue.recv_many(&mut entries, JOBS_AT_ONCE).await > 0 {
            // Those that came together share one look at each type's grains.
            let (mut rolls, mut expanded, mut weight) = (HashMap::new(), Vec::new(), 0);
            for entry in entries.drain(..) {
                let Some((receipt, packing)) = self.expand(entry, &mut rolls).await else {
                    continue;
                };
                weight += packing.weight();
                expanded.push((receipt, packing));
                if weight > EXPANDED_AT_ONCE {
                    weight = 0;
                    self.replace_records(std::mem::take(&mut expanded)).await;
                }
            }
            self.replace_records(expanded).await;
        }
    }

    async fn replace_records(self: &Arc<Self>, expanded: Vec<(Receipt, Packing)>) {
        let (receipts, packings): (Vec<_>, Vec<_>) = expanded.into_iter().unzip();
        let removal = receipts.iter().fold(Commit::new(), |commit, it| it.add_to(commit, false));
        self.commit(removal, packings).await;
        receipts.into_iter().for_each(Receipt::stored);
    }

    /// Gives a stored entry's copies, and sends those of any other.
    async fn expand(
        self: &Arc<Self>,
        entry: Entry,
        rolls: &mut HashMap<(Kind, String), Roll>,
    ) -> Option<(Receipt, Packing)> {
        let Entry { stored, record: Ok(record), cause, .. } = entry else { return None };
        let receipt = stored.map(|(key, etag)| Receipt::new(self, key, Some(etag)));
        let envelope = record.envelopes.into_iter().next()?;
        let Some(method) = self.receivers.of(&envelope) else {
            self.give_up(envelope, misfit(), receipt, &cause);
            return None;
        };
        let roll = match rolls.entry((method.address.kind, method.address.grain.clone())) {
            Slot::Occupied(known) => known.into_mut(),
            Slot::Vacant(slot) => slot.insert(insist(|| self.call_roll(method)).await),
        };
        let shards = match stored.map(|(key, _)| key.shard()) {
            Some(shard) if shard < 2 * SHARDS => &roll[shard % SHARDS..=shard % SHARDS],
            _ => &roll[..],
        };
        let mut packing = self.packing(cause, record.recovered);
        for (_, argument) in envelope.iter() {
            for key in shards.iter().flatten() {
                packing.add(
                    &Envelope::one(method.address.clone(), Some(key), argument),
                    method.durability,
                );
            }
        }
        if receipt.is_none() {
            self.send_unstored(packing);
            return None;
        }
        receipt.zip(Some(packing))
    }

    async fn call_roll(&self, method: &Method) -> Result<Roll, StoreError> {
        let mut roll = vec![Vec::new(); SHARDS];
        let mut note = |key: &[u8]| roll[crate::format::shard_of(key)].push(key.to_vec());
        let unavailable = |why: &dyn ToString| StoreError::Unavailable(why.to_string());
        match &method.place {
            Place::Resident { grain, .. } => {
                let scanned = async {
                    self.runtime.copy_states(*grain).await?.show(|key, _| note(key)).await
                }
                .await;
                scanned.map_err(|error| unavailable(&error))?;
            }
            Place::Host { grain, .. } => {
                let hosts = self.hosts().ok_or_else(|| unavailable(&CallErrorKind::ShutDown))?;
                hosts.keys(grain).await?.iter().for_each(|key| note(key));
            }
        }
        Ok(roll)
    }
}
