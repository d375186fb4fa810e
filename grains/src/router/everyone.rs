//! Gives a message to all grains of a type, or to those of some shards.
//!
//! In a cluster the message is sent once for each shard, so a grain gets it once although its shard
//! moves. Such messages run one after the other, in the order in which they were admitted.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::{Admission, Batch, Callee, Outcomes, Router, Run, Served, Terms, Verb, garbled};
use crate::durable::outbox::{Mailboxes, Place, RETRY_PAUSE};
use crate::envelope::Blobs;
use crate::format::{SHARDS, shard_of};
use crate::value::portable;

/// The reply to a message for many grains: their keys, and an outcome for each.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Each {
    pub keys: Blobs,
    pub outcomes: Outcomes,
}

impl Each {
    pub fn read(bytes: &[u8]) -> Result<Self, CallError> {
        let is_sound = |it: &Self| it.keys.is_sound() && it.outcomes.count() == Some(it.keys.len());
        portable::from_bytes(bytes).filter(is_sound).ok_or_else(garbled)
    }
}

impl Router {
    pub(super) fn call_everyone(
        self: &Arc<Self>,
        run: &Run<'_>,
        admission: &Admission<'_>,
    ) -> Served {
        let (router, deadline, site) = (self.clone(), admission.deadline, &self.hosts.site);
        let (sender, cause) = (admission.sender.clone(), admission.cause.clone());
        let (through, later) = oneshot::channel::<()>();
        let (earlier, busy) = (self.last_broadcast.lock().replace(later), site.runtime.cause());
        #[cfg(feature = "cluster")]
        let mut shards = admission.routes.map(|routes| routes.holds_for(run));
        let batch = run.batch.select(&Vec::from_iter(run.messages.clone().map(|it| it as u32)));
        let callee = Callee { verb: Verb::Call, ..run.callee.clone() };
        let (count, stopped) =
            (batch.len(), callee.error(CallErrorKind::ShutDown, Outcome::MayHaveRun));
        let task = site.outbox.spawn(async move {
            let _busy = busy;
            if let Some(earlier) = earlier {
                _ = earlier.await;
            }
            let keys = loop {
                match router.keys_of(&callee).await {
                    // Messages that have been accepted wait for the store.
                    Err(error)
                        if deadline.allowed == Duration::MAX
                            && matches!(error.kind(), CallErrorKind::Activation(_)) =>
                    {
                        tokio::time::sleep(RETRY_PAUSE).await;
                    }
                    keys => break keys?,
                }
            };
            let (all, mut sent) = (Vec::from_iter(0..batch.len()), Vec::new());
            for group in all.chunk_by(|&a, &b| batch.pick(a) == batch.pick(b)) {
                let messages: Vec<_> =
                    group.iter().map(|&message| batch.message(message)).collect();
                let (places, mut calls) = (places_of_shards(&messages), Batch::default());
                let argument = calls.add_argument(messages[0].1);
                calls.terms = Terms { claims: false, ..batch.terms.clone() };
                calls.callees.push(callee.clone());
                let chosen = Vec::from_iter(
                    keys.iter().filter_map(|key| Some((key, places[shard_of(key)]?))),
                );
                chosen.iter().for_each(|(key, _)| calls.add(0, key, argument));
                let call = |run: Run<'_>| router.call(&run, deadline, &sender, cause.as_ref());
                sent.push((calls.runs().next().map(call).transpose()?, chosen, group.len()));
            }
            drop(through);
            // Messages in mailboxes go with their shards.
            #[cfg(feature = "cluster")]
            shards.take_if(|_| callee.address.kind == crate::envelope::Kind::Host);

            let mut outcomes = Outcomes::default();
            for (served, chosen, shards) in sent {
                let mut each = vec![Each::default(); shards];
                let served = futures::future::OptionFuture::from(served).await.unwrap_or_default();
                for (outcome, (key, place)) in served.iter().zip(chosen) {
                    if !callee.one_way || outcome.is_err() {
                        each[place].keys.push(key);
                        each[place].outcomes.push(outcome.map_err(Clone::clone));
                    }
                }
                each.iter().for_each(|shard| outcomes.push(Ok(&portable::to_bytes(shard))));
            }
            Ok(outcomes)
        });
        Box::pin(async move {
            let ended = task.await.ok().flatten().unwrap_or(Err(stopped));
            ended.unwrap_or_else(|error| Outcomes::failed(count, error))
        })
    }

    async fn keys_of(&self, callee: &Callee) -> Result<Blobs, CallError> {
        let mut keys = Blobs::default();
        let host = match &self.receivers().find(callee)?.place {
            Place::Host { grain, .. } => grain,
            Place::Resident { grain, .. } => {
                let runtime = &self.hosts.site.runtime;
                runtime.copy_states(*grain).await?.show(|key, _| keys.push(key)).await?;
                runtime.until_type_is_stored(*grain).await?;
                return Ok(keys);
            }
        };
        // Before and after, since a grain may activate or be packed while memory is looked at.
        #[cfg(feature = "cluster")]
        let carried = || self.hosts.carried_keys(host);
        #[cfg(not(feature = "cluster"))]
        let carried = Vec::new;
        let before = carried();
        let mut found = self.hosts.keys(host).await.map_err(|error| {
            let target = format!("the stored grains of {}", host.name);
            CallError::new(CallErrorKind::Activation(error.to_string()), Outcome::DidNotRun, target)
        })?;
        found.extend(before.into_iter().chain(carried()));
        found.iter().for_each(|key| keys.push(key));
        Ok(keys)
    }
}

/// For each shard of a kind, the place of the message whose key names it. No key names all.
pub fn places_of_shards(messages: &[(&[u8], &[u8])]) -> Vec<Option<usize>> {
    let mut places = vec![None; SHARDS];
    for (place, (key, _)) in messages.iter().enumerate() {
        match key.first() {
            Some(&shard) => places[usize::from(shard)] = Some(place),
            None => places.fill(Some(place)),
        }
    }
    places
}
