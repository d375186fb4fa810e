//! Sends a resident transaction whose grains are all on one node to that node's device.

use foldhash::HashMap;
use warpgrain_bridge::{CallErrorKind, Outcome};

use super::acquiring::owners;
use super::definition::Body;
use super::queue::Pending;
use super::request::Caller;
use super::round::Jitter;
use crate::envelope::Kind;
use crate::router::{Batch, Callee, Source};
use crate::silo::Silo;

/// Gives back those of a round that need holds. A shard may move meanwhile, and a transaction then comes back to the
/// queue. So it goes only if no other of the round must follow it.
pub fn forward(silo: &Silo, entries: Vec<Pending>) -> Vec<Pending> {
    let Some(owners) = owners(silo) else { return entries };
    let mut counts = HashMap::<u64, u32>::default();
    entries
        .iter()
        .flat_map(|it| &it.place.tokens)
        .for_each(|&token| *counts.entry(token).or_default() += 1);
    let (mut sent, mut rest) = (HashMap::<_, Vec<Pending>>::default(), Vec::new());
    for pending in entries {
        let (request, order) = (&pending.request, &pending.request.order);
        let owner = |key: &[u8]| owners[Kind::Resident.shard_of(key)];
        match (&order.definition.body, &request.caller) {
            (&Body::Resident(method), &Caller::Waits { deadline, follows: false, .. })
                if pending.tries == 0
                    && request.id.is_none()
                    && order
                        .keys
                        .iter()
                        .all(|key| owner(key).is_some() && owner(key) == owner(&order.keys[0]))
                    && pending.place.tokens.iter().all(|token| counts[token] == 1) =>
            {
                sent.entry((method, deadline.at, request.cause.generation(), request.recovered))
                    .or_default()
                    .push(pending);
            }
            _ => rest.push(pending),
        }
    }
    sent.into_iter().for_each(|((method, ..), entries)| send(silo, method, entries));
    rest
}

fn send(silo: &Silo, method: usize, entries: Vec<Pending>) {
    let (mut batch, first) = (Batch::default(), &entries[0].request);
    batch.callees.push(Callee::of(silo.outbox().receivers.resident(method)));
    batch.terms.recovered = first.recovered;
    for order in entries.iter().map(|it| &it.request.order) {
        let argument = batch.add_argument(&order.argument);
        batch.add(0, &order.keys[0], argument);
    }
    let source = Source::of_turn(first.deadline().expect("it has a caller"), first.cause.clone());
    let (gathered, own) = (silo.topics().router.send(batch, source), silo.same_sender());
    silo.outbox().spawn(async move {
        let (gathered, jitter) = (gathered.await, Jitter::new());
        for (pending, outcome) in entries.into_iter().zip(gathered.in_order()) {
            match outcome.map_err(|error| (error.kind().clone(), error.outcome())) {
                Ok(reply) => pending.request.succeed(Box::new(reply.to_vec())),
                Err((kind @ CallErrorKind::Unreachable(_), Outcome::DidNotRun)) => {
                    jitter.retry(&own, pending, Some(kind), None)
                }
                Err(failure) => pending.request.fail(&own.hosts().site, failure),
            }
        }
    });
}
