//! Moving the shards of host grains.
//!
//! A durable grain is stored after each turn, and is loaded by its first message, so it only has to
//! deactivate. A shard that is closed first *drains*: it takes calls only from the turns of draining
//! shards, itself included, so that those can end. A turn may still wait for such a call by way of
//! another grain: a shard that does not fall quiet opens again, and is tried later.

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use futures::future::join_all;
use tokio::time::sleep_until;
use warpgrain_bridge::CallErrorKind;

use super::parcels::Parcel;
use super::{Term, Terms};
use crate::cluster::limits::{COURTESY, HOOK_TIME, PART_BYTES};
use crate::cluster::membership::SHARDS;
use crate::cluster::wire::Blobs;
use crate::cluster::{Node, until};
use crate::host::Guest;
use crate::store::{Epoch, StoreError};

impl Node {
    pub(super) async fn take_hosts(self: &Arc<Self>, epochs: &[Epoch]) -> Result<(), String> {
        let found = self.find_parcels(epochs).await.map_err(|it: StoreError| it.to_string())?;
        let terms = self.begin(epochs);
        for (shard, Parcel { grain, contents, .. }) in &found.parcels {
            let Some(term) = terms.iter().find(|term| term.shard() == *shard) else { continue };
            let entry = |at| {
                ((grain.clone(), contents.get(2 * at).to_vec()), contents.get(2 * at + 1).to_vec())
            };
            term.carried.lock().extend((0..contents.len() / 2).map(entry));
        }
        self.remove_parcels(&terms, &found).await;
        self.start_reminders(&terms).await;
        self.set_open(&terms, true);
        Ok(())
    }

    /// Gives the epochs of those that fell quiet in time, and are released.
    pub(super) async fn give_hosts(
        self: &Arc<Self>,
        terms: &[Arc<Term>],
        patience: Duration,
    ) -> Vec<Epoch> {
        terms.iter().for_each(|term| term.is_closing.store(true, SeqCst));
        self.reroute(|routes| {
            for shard in terms.iter().map(|term| term.shard()) {
                // Nothing is held for such a shard, so a call that passes overtakes nothing.
                (routes.draining[shard], routes.open[shard]) = (routes.is_here(shard), false);
            }
        });
        let end = Instant::now() + patience;
        // An errand may still activate grains.
        until(patience / 2, || !terms.iter().any(|term| term.is_busy())).await;
        let (busy, calm): (Terms, Terms) = terms.iter().cloned().partition(|term| term.is_busy());
        self.set_open(&busy, true);
        busy.iter().for_each(|term| term.called.lock().clear());
        let mut guests = self.guests(&calm);
        let give = |term: &Arc<Term>| {
            let guests = guests[term.shard()].take().unwrap_or_default();
            self.give_host_shard(term.clone(), guests, end)
        };
        let giving = join_all(Vec::from_iter(calm.iter().map(give)));
        // Grains that send each other messages for ever fall quiet only once those are held.
        let stop_passing = async {
            sleep_until((end - patience / 4).into()).await;
            self.routes.write().draining.fill(false);
            pending().await
        };
        tokio::select! {
            given = giving => given.concat(),
            never = stop_passing => never,
        }
    }

    async fn give_host_shard(
        self: &Arc<Self>,
        term: Arc<Term>,
        mut guests: Vec<Guest>,
        end: Instant,
    ) -> Vec<Epoch> {
        let terms = std::slice::from_ref(&term);
        let left = end.saturating_duration_since(Instant::now());
        let mut loud: Vec<_> = guests.iter().collect();
        // No timer ticks now, and the grains that are called are noted, so most stay quiet.
        let is_quiet = || {
            loud.retain(|guest| !guest.is_quiet());
            loud.is_empty() && self.end_draining(&term, &guests)
        };
        let is_quiet = until(left, is_quiet).await;
        if !is_quiet {
            self.set_open(terms, true);
        }
        guests.extend(std::mem::take(&mut *term.called.lock()).into_values());
        if !is_quiet {
            return Vec::new();
        }
        self.stop_reminders(terms);
        term.is_moving.store(true, SeqCst);
        guests.iter().for_each(Guest::dismiss);
        if !until(HOOK_TIME, || guests.iter().all(Guest::is_gone)).await {
            tracing::warn!("a shard moves before all its grains have ended their `on_deactivate`");
        }

        let mut parts = HashMap::<_, Vec<Blobs>>::new();
        for ((grain, key), state) in std::mem::take(&mut *term.carried.lock()) {
            let parts = parts.entry(grain).or_default();
            if parts.last().is_none_or(|last| last.bytes() + state.len() > PART_BYTES) {
                parts.push(Blobs::default());
            }
            parts
                .last_mut()
                .into_iter()
                .for_each(|last| [&key, &state].into_iter().for_each(|it| last.push(it)));
        }
        let parcels = parts.into_iter().flat_map(|(grain, parts)| {
            parts.into_iter().map(move |contents| Parcel::new(&grain, 0, contents))
        });
        let parcels = parcels.map(|parcel| (term.epoch, parcel)).collect();
        self.write_parcels(terms, parcels).await;
        // At once, since a turn of another shard may be waiting for a grain of this one.
        let epochs = self.conclude(terms);
        self.membership.release(&epochs);
        epochs
    }

    /// Lets no more calls pass into a shard, if all its grains are quiet.
    fn end_draining(&self, term: &Term, guests: &[Guest]) -> bool {
        let mut routes = self.routes.write();
        let is_through = term.called.lock().values().chain(guests).all(Guest::is_quiet);
        routes.draining[term.shard()] &= !is_through;
        is_through
    }

    pub(super) async fn lose_hosts(&self, terms: Terms) -> Vec<Epoch> {
        self.stop_reminders(&terms);
        let guests: Vec<_> = self.guests(&terms).into_iter().flatten().flatten().collect();
        let why = CallErrorKind::Unreachable("the grain's node has lost its lease".to_owned());
        guests.iter().for_each(|guest| guest.expel(&why));
        until(COURTESY, || guests.iter().all(Guest::is_gone)).await;
        self.conclude(&terms)
    }

    /// By shard, the grains of these terms that are in memory.
    fn guests(&self, terms: &[Arc<Term>]) -> Vec<Option<Vec<Guest>>> {
        let mut guests: Vec<_> = (0..SHARDS).map(|_| None).collect();
        terms.iter().for_each(|term| guests[term.shard()] = Some(Vec::new()));
        let placed = self.catalog.hosts.iter().filter(|host| !host.is_stateless);
        placed.for_each(|host| (host.find)(&self.hosts, &mut guests));
        guests
    }
}
