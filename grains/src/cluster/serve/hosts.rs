//! Finds the messages that are in this node's mailboxes already.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::ready;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use crate::cluster::Node;
use crate::durable::outbox::Place;
use crate::envelope::Kind;
use crate::router::{Admission, Outcomes, Run, Served, Verb};

/// Gives the outcome of a call that came with its shard.
pub(super) fn answer_claim(
    node: &Arc<Node>,
    run: &Run<'_>,
    admission: &Admission<'_>,
) -> Result<Served, CallError> {
    let (key, claim) = run.batch.message(run.messages.start);
    let claim = claim.try_into().ok().filter(|_| run.batch.len() == 1).map(u64::from_le_bytes);
    let claim = claim.ok_or_else(|| run.callee.mismatch("cannot read the claim"))?;
    if claim == 0 {
        return Ok(ready(Outcomes::from_iter([Ok([])])).boxed());
    }
    let term = admission.routes.and_then(|routes| routes.term(Kind::Host.shard_of(key)));
    let (call, _unclaimed) =
        term.and_then(|it| it.claims.lock().remove(&claim)).ok_or_else(|| {
            let why = "the call was lost while its grain moved to another node".to_owned();
            run.callee.error(CallErrorKind::Unreachable(why), Outcome::MayHaveRun)
        })?;
    node.router().gather_replies(run.callee, vec![call])
}

/// Applies the verb to the messages that came as the batch's `call`, to each of these keys.
pub(super) fn take_remark(node: &Arc<Node>, run: &Run<'_>) -> Result<Served, CallError> {
    let Place::Host { grain, .. } = &node.catalog.find(run.callee)?.place else {
        return Err(run.callee.mismatch("lacks this method"));
    };
    let grain = grain.id;
    let keys: Vec<_> = run.iter().map(|(key, _)| key.to_vec()).collect();
    let (own, call, count) = (node.clone(), run.batch.terms.call, keys.len());
    let verb = run.callee.verb;
    // Urging sends messages, and the routes are locked now.
    node.tasks.spawn(async move {
        let host = own.catalog.host(grain).expect("it was found");
        keys.iter().for_each(|key| match verb {
            Verb::Urge => own.hosts.urge_call(host, key, call),
            _ => own.hosts.note_caller_gone(host, key, call),
        });
    });
    Ok(ready((0..count).map(|_| Ok([])).collect()).boxed())
}
