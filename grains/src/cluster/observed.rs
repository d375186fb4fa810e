//! What a node does for its metrics and its dashboard.

use warpgrain_bridge::resident::watch::{Sampler, ShowKey};

use super::Node;
use crate::durable::outbox::Place;
use crate::envelope::Kind;
use crate::router::Batch;
use crate::router::Callee;
use crate::router::Verb;

impl Node {
    /// Samples the calls with these rising numbers, which go to another node's grains.
    pub(super) fn sample_forwarded(&self, batch: &Batch, mut messages: &[u32]) {
        for run in batch.runs() {
            let count = messages.partition_point(|&it| (it as usize) < run.messages.end);
            let (own, rest) = messages.split_at(count);
            messages = rest;
            if let Some((sampler, show)) = self.sampler_of(run.callee) {
                sampler.offer_shown(0, count, |at| show(batch.message(own[at] as usize).0));
            }
        }
    }

    /// None unless the silo is observed.
    fn sampler_of(&self, callee: &Callee) -> Option<(&Sampler, ShowKey)> {
        let site = &self.hosts.site;
        let method = (!site.meters.is_empty() || callee.address.kind == Kind::Resident)
            .then(|| self.catalog.at(&callee.address))??;
        match &method.place {
            _ if !matches!(callee.verb, Verb::Call | Verb::Accept) => None,
            Place::Resident { number, .. } => site.runtime.sampler_of(|| Some(*number)),
            Place::Host { grain, .. } => {
                let meter = site.meters.iter().find(|meter| meter.name == grain.short_name)?;
                Some((&meter.sampler, grain.show_key))
            }
        }
    }
}

#[cfg(feature = "dashboard")]
impl Node {
    /// None if the peer gives no answer within `patience`.
    pub async fn status_of(
        self: &std::sync::Arc<Self>,
        peer: u64,
        patience: std::time::Duration,
    ) -> Option<crate::observe::Status> {
        let deadline = crate::host::Deadline::after(patience);
        let answer = self.tell(&[peer], crate::router::Chore::Status, deadline).await;
        crate::durable::host_state::portable::from_bytes(answer.only().ok()?)
    }

    /// Waits for the database's next answer to this node's rounds.
    pub async fn next_round(&self) {
        // The sender lives as long as the node.
        _ = self.membership.view().changed().await;
    }
}
