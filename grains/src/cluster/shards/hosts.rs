//! Moving the shards of host grains.
//!
//! Each shard goes by itself, through the [`Phase`]s in their order. It takes messages until the
//! last, and its mailboxes decide which of them still run here. A durable grain is stored after each
//! turn, so it only has to deactivate. Volatile grains and queued messages go in handoff records.
//!
//! A turn may be slow, or wait for something that the silo cannot see, such as a call by a task that
//! it has spawned. So a shard whose turns or hooks do not end in time serves again, and is tried
//! later. Nothing is cut off here.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::time::{sleep, timeout, timeout_at};
use warpgrain_bridge::CallErrorKind;

use super::handoffs::HandoffRecord;
use super::losses::note_losses;
use super::{Shards, Terms, handoffs, queued};
use crate::cluster::limits::{
    COURTESY, DRAIN_TIMES, HOOK_TIME, PART_BYTES, REST_SHARE, UNMOVABLE_PAUSE,
};
use crate::envelope::Blobs;
use crate::host::{Guest, Holds, Phase, Term};
use crate::store::{Epoch, StoreError};
use crate::time::after;

/// The [`types`](HandoffRecord::types) of a host shard's handoff records.
const GRAINS: u64 = 0;
const MESSAGES: u64 = 1;

impl Shards {
    pub(super) async fn take_hosts(&self, epochs: &[Epoch]) -> Result<(), String> {
        let found = handoffs::find(&self.node.store, epochs)
            .await
            .map_err(|it: StoreError| it.to_string())?;
        self.recall().await?;
        let (terms, mut messages) = (self.begin(epochs), HashMap::<usize, Vec<u8>>::new());
        for (shard, HandoffRecord { grain, types, contents, .. }) in &found.handoffs {
            if *types == MESSAGES {
                messages.entry(*shard).or_default().extend(contents.iter().flatten());
            } else if let Some(term) = terms.iter().find(|term| term.shard() == *shard) {
                let entry = |at| {
                    let (key, state) = (contents.get(2 * at), contents.get(2 * at + 1));
                    ((grain.clone(), key.to_vec()), state.to_vec())
                };
                term.carried.lock().extend((0..contents.len() / 2).map(entry));
            }
        }
        handoffs::remove(&self.node.store, &terms, &found).await;
        super::insist(&terms, || self.node.outbox().open(terms.iter().map(|term| term.shard())))
            .await;
        self.start_reminders(&terms).await;
        for term in terms.iter().filter(|term| !term.is_over()) {
            if let Some(messages) = messages.remove(&term.shard()) {
                queued::post_carried(&self.node, term, &messages);
            }
        }
        self.set_open(&terms, true);
        Ok(())
    }

    /// Begins a try for each shard. The leases are looked at again when one has ended.
    pub(super) fn give_hosts(self: &Arc<Self>, terms: Terms) {
        for term in terms {
            let (shards, giving) = (self.clone(), term.giving.clone());
            self.node.tasks.spawn(async move {
                shards.give_host_shard(&term).await;
                drop(giving);
                shards.node.followed.send_replace(());
            });
        }
    }

    async fn give_host_shard(&self, term: &Arc<Term>) {
        let doublings = 2_u32.saturating_pow(term.tries.fetch_add(1, SeqCst));
        let patience = DRAIN_TIMES.start().saturating_mul(doublings).min(*DRAIN_TIMES.end());
        let mut rest = patience / REST_SHARE;
        let called_off = term.called_off.notified();
        let is_closed = tokio::select! {
            biased;
            () = called_off => {
                rest = UNMOVABLE_PAUSE;
                false
            }
            is_closed = self.close_host_shard(term, patience) => is_closed,
            () = term.ended() => false,
        };
        if !is_closed {
            term.enter(Phase::Serving);
            self.guests(term).iter().for_each(|guest| guest.rouse(None));
            let mut followed = self.node.followed.subscribe();
            // A node that leaves cannot keep the shard for a grain's sake.
            let must_go = async {
                while rest != UNMOVABLE_PAUSE || !self.node.routes.read().leaving {
                    _ = followed.changed().await;
                }
            };
            tokio::select! {
                () = sleep(rest) => {}
                () = term.ended() => {}
                () = must_go => {}
            }
            return;
        }
        // An errand may still post messages, or set reminders.
        term.errands.until_free().await;
        let terms = std::slice::from_ref(term);
        self.stop_reminders(terms);
        self.node.outbox().close(&super::mask(terms));

        let guests = self.guests(term);
        let queued::Departure { bytes, one_way } =
            queued::carry_queued(&self.node, &guests, &self.losses);
        let mut handoffs = grain_handoffs(term);
        let grains = handoffs.iter().map(|handoff| handoff.contents.len() / 2).sum();
        let part = |part: &[u8]| HandoffRecord::new("", MESSAGES, Blobs::one(part.to_vec()));
        handoffs.extend(bytes.chunks(PART_BYTES).map(part));
        handoffs::write(
            &self.node.store,
            terms,
            handoffs.into_iter().map(|it| (term.epoch, it)).collect(),
        )
        .await;
        note_losses(
            &self.losses,
            &self.node.hosts.site,
            term,
            term.is_over().then_some((grains, one_way)),
        );

        // The shard may come back, and its grains must then find no activation of this term.
        guests.iter().for_each(|guest| guest.rouse(Some(&term.busy)));
        _ = timeout(COURTESY, term.busy.until_free()).await;
        // Or volatile grains would get those stored messages again that they have had here.
        _ = timeout(COURTESY, self.node.outbox().flush()).await;
        self.node.membership.release(&self.conclude(terms));
        self.hosts_given.fetch_add(1, SeqCst);
    }

    /// Returns whether the shard has closed, with no turn running and no grain active.
    async fn close_host_shard(&self, term: &Arc<Term>, patience: Duration) -> bool {
        // A claim finds its call only on the node that the call was carried to.
        _ = timeout(COURTESY, term.unclaimed.until_free()).await;
        {
            // Under the lock, so that each message is either in a mailbox now, or sees the pause.
            let _routes = self.node.routes.write();
            term.enter(Phase::Paused);
        }
        for guest in self.guests(term) {
            guest.pause(
                &*self.node,
                term,
                self.node.catalog.host(guest.grain).expect("it is registered"),
            );
        }
        // While other shards still go, the turns are more likely slow than stuck.
        let (end, mut given) = (after(*DRAIN_TIMES.end()), self.hosts_given.load(SeqCst));
        while timeout_at(after(patience).min(end).into(), term.busy.until_free()).await.is_err() {
            let before = std::mem::replace(&mut given, self.hosts_given.load(SeqCst));
            if before == given {
                return false;
            }
        }

        term.enter(Phase::Deactivating);
        self.guests(term).iter().for_each(|guest| guest.rouse(Some(&term.busy)));
        let deactivated = async {
            while !self.close_if_free(term) {
                // If the try has been called off, the caller must get to see that.
                tokio::task::yield_now().await;
                term.busy.until_free().await;
            }
        };
        timeout(HOOK_TIME, deactivated).await.is_ok()
    }

    /// Ends the admission of a shard's messages for good, unless one of its grains is busy.
    fn close_if_free(&self, term: &Term) -> bool {
        let mut routes = self.node.routes.write();
        let closes = term.close_if_free();
        routes.open[term.shard()] &= !closes;
        closes
    }

    pub(super) async fn lose_hosts(&self, terms: Terms) -> Vec<Epoch> {
        self.stop_reminders(&terms);
        self.node.outbox().close(&super::mask(&terms));
        let why = CallErrorKind::Unreachable("the grain's node has lost its lease".to_owned());
        let active = Holds::default();
        for guest in terms.iter().flat_map(|term| self.guests(term)) {
            guest.expel(&why);
            guest.rouse(Some(&active));
        }
        _ = timeout(COURTESY, active.until_free()).await;
        self.losses.lock().shards += terms.len();
        self.conclude(&terms)
    }

    fn guests(&self, term: &Term) -> Vec<Guest> {
        self.node.hosts.roster.guests(term.shard())
    }
}

/// Takes the volatile grains that leave with a shard.
fn grain_handoffs(term: &Term) -> Vec<HandoffRecord> {
    let mut parts = HashMap::<_, Vec<Blobs>>::new();
    for ((grain, key), state) in std::mem::take(&mut *term.carried.lock()) {
        let parts = parts.entry(grain).or_default();
        if parts.last().is_none_or(|last| last.bytes() + state.len() > PART_BYTES) {
            parts.push(Blobs::default());
        }
        let last = parts.last_mut().expect("there is one now");
        last.push(&key);
        last.push(&state);
    }
    let handoffs = |(grain, parts): (String, Vec<_>)| {
        parts.into_iter().map(move |contents| HandoffRecord::new(&grain, GRAINS, contents))
    };
    parts.into_iter().flat_map(handoffs).collect()
}
