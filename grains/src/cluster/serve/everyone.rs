//! Gives a topic's message to all grains of a type in some shards.
//!
//! The message is sent once for each shard, so a grain gets it once although its shard moves. Such
//! messages run one after the other, in the order in which they were admitted.

use std::sync::Arc;

use tokio::sync::oneshot;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::errands::places_of_shards;
use super::{Admission, Served};
use crate::cluster::Node;
use crate::cluster::wire::{Batch, Blobs, Callee, Kind, Outcomes, Run, Terms, Verb};
use crate::format::shard_of;
use crate::state::portable;

impl Node {
    /// Each message's reply is the outcomes of its shard's grains.
    pub(super) fn call_everyone(
        self: &Arc<Self>,
        run: &Run<'_>,
        admission: &Admission<'_>,
    ) -> Served {
        let (node, deadline) = (self.clone(), admission.deadline);
        let (sender, cause) = (admission.sender.clone(), admission.cause.clone());
        let (through, later) = oneshot::channel::<()>();
        let earlier = self.last_broadcast.lock().replace(later);
        self.errand_holding(run, admission, async move |_, batch: Batch, mut shards: Vec<_>| {
            if let Some(earlier) = earlier {
                _ = earlier.await;
            }
            let callee = Callee { verb: Verb::Call, ..batch.callees[0].clone() };
            let keys = node.keys_of(&callee).await?;
            let (all, mut sent) = (Vec::from_iter(0..batch.len()), Vec::new());
            for group in all.chunk_by(|&a, &b| batch.pick(a) == batch.pick(b)) {
                let messages: Vec<_> =
                    group.iter().map(|&message| batch.message(message)).collect();
                let (places, mut calls) = (places_of_shards(&messages), Batch::default());
                let (argument, mut owners) = (calls.add_argument(messages[0].1), Vec::new());
                calls.terms = Terms { claims: false, ..batch.terms.clone() };
                calls.callees.push(callee.clone());
                for (key, place) in
                    keys.iter().filter_map(|key| Some((key, places[shard_of(key)]?)))
                {
                    calls.add(0, key, argument);
                    owners.push(place);
                }
                let call = |run: Run<'_>| node.call_here(&run, deadline, &sender, cause.as_ref());
                sent.push((calls.runs().next().map(call).transpose()?, owners, group.len()));
            }
            drop(through);
            if callee.kind == Kind::Host {
                // The messages are in mailboxes now, which go with their shards.
                shards.clear();
            }

            let mut outcomes = Outcomes::default();
            for (served, owners, shards) in sent {
                let mut each = vec![Outcomes::default(); shards];
                if let Some(served) = served {
                    for (outcome, place) in served.await.iter().zip(owners) {
                        each[place].push(outcome.map_err(Clone::clone));
                    }
                }
                each.iter().for_each(|shard| outcomes.push(Ok(&portable::to_bytes(shard))));
            }
            Ok(outcomes)
        })
    }

    async fn keys_of(&self, callee: &Callee) -> Result<Blobs, CallError> {
        let mut keys = Blobs::default();
        if callee.kind == Kind::Host {
            let host = self.catalog.find_host(callee)?.0;
            // Before and after, since a grain may activate or be packed while memory is looked at.
            let carried = || {
                let terms = self.routes.read().terms[Kind::Host.shards()].to_vec();
                terms.into_iter().flatten().flat_map(|term| term.carried_keys(host))
            };
            let before: Vec<_> = carried().collect();
            let found = (host.keys)(&self.hosts).await;
            let unread = |error: crate::store::StoreError| {
                callee.error(CallErrorKind::Activation(error.to_string()), Outcome::DidNotRun)
            };
            let mut found = found.map_err(unread)?;
            found.extend(before.into_iter().chain(carried()));
            found.iter().for_each(|key| keys.push(key));
        } else {
            let grain = self.catalog.program.grain_of(self.catalog.find_resident(callee)?).grain;
            self.hosts.site.runtime.scan_bytes(grain, |key, _| keys.push(key)).await?;
        }
        Ok(keys)
    }
}
