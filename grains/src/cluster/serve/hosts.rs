//! Hands messages to this node's host grains, and finds those that are there already.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::ready;
use warpgrain_bridge::resident::Cause;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::{Admission, Served};
use crate::cluster::Node;
use crate::cluster::wire::{Callee, Kind, Outcomes, Run, Terms};
use crate::host::{Claim, Deadline, HostCall, Origin, Passage, RequestContext, Waits};

/// A message in its mailbox, or why it is not.
pub type Posted = Result<HostCall<()>, CallError>;

impl Node {
    pub(super) fn call_hosts(
        &self,
        run: &Run<'_>,
        deadline: Deadline,
        cause: Option<&Cause>,
    ) -> Result<Served, CallError> {
        // The outcomes of a batch have room for one claim.
        let claims = run.batch.terms.claims && run.batch.len() == 1;
        let terms = Terms { claims, ..run.batch.terms.clone() };
        let calls = self.post_to_hosts(run.callee, &terms, deadline, cause, run.iter())?;
        self.gather_replies(run.callee, calls)
    }

    /// Posts each key's argument.
    pub(in crate::cluster) fn post_to_hosts<'a>(
        &self,
        callee: &Callee,
        terms: &Terms,
        deadline: Deadline,
        cause: Option<&Cause>,
        messages: impl IntoIterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Result<Vec<Posted>, CallError> {
        let (host, method) = self.catalog.find_host(callee)?;
        let mut request = RequestContext::default();
        terms.request.iter().for_each(|(name, value)| request.insert(name, value));
        let waits = Waits { deadline, one_way: callee.one_way };
        let has_reply = callee.reply.is_some() && !callee.one_way;
        let passage =
            Passage { call: terms.call, has_reply, was_decoded: true, claims: terms.claims };
        let post = |(key, argument)| {
            let argument = method.argument.ok().and_then(|codec| (codec.decode)(argument));
            let argument =
                argument.ok_or_else(|| callee.mismatch("cannot read the argument as its type"))?;
            let origin = Origin {
                cause: cause.cloned(),
                request: request.clone(),
                filtered: terms.filtered,
                passage: Some(passage),
                ..Origin::default()
            };
            let call = (host.post)(&self.hosts, method.info, key, argument, waits, origin);
            call.ok_or_else(|| callee.mismatch("cannot read the key as its type"))
        };
        Ok(messages.into_iter().map(post).collect())
    }

    fn gather_replies(&self, callee: &Callee, calls: Vec<Posted>) -> Result<Served, CallError> {
        let (codec, callee) = (self.catalog.find_host(callee)?.1.reply.ok(), callee.clone());
        let codec = codec.filter(|_| callee.reply.is_some() && !callee.one_way);
        Ok(Box::pin(async move {
            let mut outcomes = Outcomes::default();
            for call in calls {
                let reply = async { call?.payload().await }.await;
                let bytes = reply.and_then(|reply| match (reply.downcast_ref(), codec) {
                    (Some(&Claim(claim)), _) => {
                        outcomes.claim = Some(claim);
                        Ok(Vec::new())
                    }
                    (None, Some(codec)) => {
                        let bytes = codec.to_bytes(&*reply, "reply");
                        bytes.map_err(|kind| callee.error(kind, Outcome::Ran))
                    }
                    (None, None) => Ok(Vec::new()),
                });
                outcomes.push(bytes.as_deref().map_err(Clone::clone));
            }
            outcomes
        }))
    }

    /// Gives the outcome of a call that came with its shard.
    pub(super) fn answer_claim(
        &self,
        run: &Run<'_>,
        admission: &Admission<'_>,
    ) -> Result<Served, CallError> {
        let (key, claim) = run.batch.message(run.messages.start);
        let claim = claim.try_into().ok().filter(|_| run.batch.len() == 1).map(u64::from_le_bytes);
        let claim = claim.ok_or_else(|| run.callee.mismatch("cannot read the claim"))?;
        if claim == 0 {
            return Ok(ready(Outcomes::from_iter([Ok([])])).boxed());
        }
        let term = admission.routes.terms[Kind::Host.shard_of(key)].as_ref();
        let (call, _unclaimed) =
            term.and_then(|it| it.claims.lock().remove(&claim)).ok_or_else(|| {
                let why = "the call was lost while its grain moved to another node".to_owned();
                run.callee.error(CallErrorKind::Unreachable(why), Outcome::MayHaveRun)
            })?;
        self.gather_replies(run.callee, vec![call])
    }

    /// Makes urgent the messages that came as the batch's `call`, to each of these keys.
    pub(super) fn urge_here(self: &Arc<Self>, run: &Run<'_>) -> Result<Served, CallError> {
        let grain = self.catalog.find_host(run.callee)?.0.id;
        let keys: Vec<_> = run.iter().map(|(key, _)| key.to_vec()).collect();
        let (node, call, count) = (self.clone(), run.batch.terms.call, keys.len());
        // That sends messages, and the routes are locked now.
        self.tasks.spawn(async move {
            let host = node.catalog.host(grain).expect("it was found");
            keys.iter().for_each(|key| node.hosts.urge_call(&node, host, key, call));
        });
        Ok(ready((0..count).map(|_| Ok([])).collect()).boxed())
    }
}
