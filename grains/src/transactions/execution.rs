//! Runs a round's functions on the copies of their grains, one after the other, and makes its commit.

use std::collections::{BTreeMap, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use warpgrain_bridge::resident::{Batch, Durability, To};
use warpgrain_bridge::{CallError, CallErrorKind, Outcome, Overload};

use super::HostFunction;
use super::acquiring::{Grains, Slot, State};
use super::definition::{Body, Place};
use super::host_function::Copies;
use super::ids::{self, Call, Found};
use super::queue::Pending;
use super::request::Request;
use crate::durable::outbox::{Dead, Packing, round_named};
use crate::envelope::Envelope;
use crate::host::outgoing;
use crate::limits::LARGEST_RECORD;
use crate::silo::Silo;
use crate::store::{Commit, Epoch};
use crate::value::{Payload, message_of};

pub type Failure = (CallErrorKind, Outcome);

/// What holds once `commit` is stored, or if it is empty and the grains have been held all the while.
pub struct Executed {
    /// For each transaction that was chosen.
    pub outcomes: Vec<Ending>,
    pub commit: Commit,
    pub packing: Packing,
}

pub enum Ending {
    Reply(Payload),
    Failure(Failure),
    /// A stored one has failed. The commit has its dead letter, or a crash could run it again after later ones.
    Dead(Box<(Dead, CallError)>),
}

/// What one function has done.
struct Done {
    reply: Payload,
    /// By their places among its grains.
    changed: Vec<(usize, Vec<u8>)>,
    sent: Option<Packing>,
}

/// `known` has the id of each that has one.
pub fn execute(
    silo: &Silo,
    entries: &[Pending],
    chosen: &[usize],
    grains: &mut Grains,
    mut known: HashMap<Arc<str>, Found>,
) -> Executed {
    let (outbox, now, first) = (silo.outbox(), silo.hosts().site.time.now(), &entries[0].request);
    let (mut commit, mut sent, mut outcomes) =
        (Commit::new(), Vec::new(), Vec::with_capacity(chosen.len()));
    let mut room = outbox.backlog.limit().saturating_sub(outbox.backlog.bytes());
    for &entry in chosen {
        let (request, slots) = (&entries[entry].request, &grains.of_entries[entry]);
        let order = &request.order;
        let signature = || {
            ids::signature(
                &order.definition.address,
                order.keys.iter().map(|key| &key[..]),
                &order.argument,
            )
        };
        let id = request
            .id
            .as_ref()
            .map(|id| (id, signature(), known.get_mut(id).expect("it has been read")));
        if let Some((_, signature, Found { call: Some(call), .. })) = &id {
            let reply = call.reply_to(signature).and_then(|reply| read_reply(request, reply));
            outcomes.push(reply.map_or_else(Ending::Failure, Ending::Reply));
            continue;
        }
        let states = Vec::from_iter(slots.iter().map(|&slot| &grains.slots[slot].copy().bytes[..]));
        let done = run(silo, request, &states).and_then(|done| {
            let weight = done.sent.as_ref().map_or(0, Packing::weight);
            // A stored one may send as much as it has taken in, so that a full outbox can drain.
            if weight > room.max(request.receipt().map_or(0, |it| it.weight())) {
                return Err((CallErrorKind::Overloaded(Overload::Unstored), Outcome::DidNotRun));
            }
            if let Some((id, signature, found)) = id {
                let call = Call { signature, reply: Some(write_reply(request, &done.reply)?) };
                commit = call.add_to(std::mem::take(&mut commit), id, found.expect, now);
                found.call = Some(call);
            }
            room = room.saturating_sub(weight);
            Ok(done)
        });
        if let Some(receipt) = request.receipt() {
            commit = receipt.add_to(commit, false);
        }
        outcomes.push(match done {
            Ok(Done { reply, changed, sent: own }) => {
                for (place, bytes) in changed {
                    let State::Held(copy) = &mut grains.slots[slots[place]].state else {
                        unreachable!("it has been read")
                    };
                    (copy.bytes, copy.is_changed) = (bytes, true);
                }
                sent.extend(own);
                Ending::Reply(reply)
            }
            Err(failure) if request.receipt().is_some() => {
                let error = order.error(&silo.transactions().definitions, failure);
                let dead = outbox.dead_letter(order.envelope(), &error);
                commit = dead.add_to(commit);
                Ending::Dead(Box::new((dead, error)))
            }
            Err(failure) => Ending::Failure(failure),
        });
    }

    let mut packing = outbox.packing(first.cause.clone(), false);
    packing.sender = Some(round_named(&grains.round.key()));
    let commit = add_states(silo, &grains.slots, commit, &mut packing);
    sent.into_iter().for_each(|own| packing.append(own));
    Executed { outcomes, commit, packing }
}

/// Adds the states that have changed, and ties the commit to the shards of all that are held.
fn add_states(silo: &Silo, slots: &[Slot], mut commit: Commit, packing: &mut Packing) -> Commit {
    let types = &silo.transactions().definitions.types;
    let (mut residents, mut epochs) = (BTreeMap::<usize, Envelope>::new(), BTreeMap::new());
    for Slot { grain: (place, key), state } in slots {
        let (State::Held(copy), own) = (state, &types[*place]) else { continue };
        let epoch = match (copy.epoch, &own.place) {
            (0, Place::Host(_)) => None,
            (0, Place::Resident(_)) => silo.checkpoints().epoch(),
            (number, _) => Some(Epoch { shard: own.kind().shard_of(key) as u32, number }),
        };
        epochs.extend(epoch.map(|epoch| ((epoch.shard, epoch.number), epoch)));
        match &own.place {
            _ if !copy.is_changed => {}
            Place::Host(host) => commit = commit.put(host.name, key, &copy.bytes[..], copy.expect),
            Place::Resident(_) => {
                let new = || {
                    Envelope::one(own.states.clone().expect("it is stored").0, Some(key), &[])
                        .with(0, Vec::new())
                };
                let envelope = residents.entry(*place).or_insert_with(new);
                envelope.bytes.extend(key.iter().chain(&copy.bytes));
                envelope.count += 1;
            }
        }
    }
    residents.values().for_each(|envelope| packing.add(envelope, Durability::Durable));
    epochs.into_values().fold(commit, Commit::during)
}

fn run(silo: &Silo, request: &Request, states: &[&[u8]]) -> Result<Done, Failure> {
    match &request.order.definition.body {
        Body::Resident(method) => run_resident(silo, request, *method, states),
        Body::Host(function) => run_host(silo, request, function, states),
    }
}

fn run_resident(
    silo: &Silo,
    request: &Request,
    method: usize,
    states: &[&[u8]],
) -> Result<Done, Failure> {
    let (order, entry) = (&request.order, silo.runtime().program().transaction(method));
    let start = |place: usize| entry.map_or(0, |entry| entry.participants[place].state_at);
    let mut all = vec![0; entry.map_or(states[0].len(), |entry| entry.transaction.states.size)];
    for (place, state) in states.iter().enumerate() {
        all[start(place)..][..state.len()].copy_from_slice(state);
    }
    let ran = silo.runtime().run_on_copies(method, (&order.keys[0], &order.argument), &mut all);
    let (reply, batches) = ran.map_err(|fault| (CallErrorKind::Failed(fault), Outcome::Ran))?;
    if entry.is_some_and(|entry| entry.refuses(&reply)) {
        return Ok(Done { reply: Box::new(reply), changed: Vec::new(), sent: None });
    }
    let after = |place: usize| &all[start(place)..][..states[place].len()];
    let changed = (0..states.len())
        .filter(|&place| order.definition.grains[place].1 && after(place) != states[place]);
    let changed = changed.map(|place| (place, after(place).to_vec())).collect();
    let send = || batches.iter().try_for_each(|batch| send(silo, batch));
    let sent = (!batches.is_empty())
        .then(|| collect(silo, request, send))
        .transpose()?
        .and_then(|((), sent)| sent);
    Ok(Done { reply: Box::new(reply), changed, sent })
}

/// Adds what a resident function has sent to the running turn's commit.
fn send(silo: &Silo, batch: &Batch) -> Result<(), CallErrorKind> {
    let outbox = silo.outbox();
    match batch.to {
        To::Topic(number) => crate::topics::publish_for_handler(silo, number, batch),
        To::Method(method) => {
            let durability = outbox.receivers.resident(method).durability;
            outgoing::hold_all(None, |packing| packing.add(&outbox.envelope_of(batch), durability))
        }
        other => unreachable!("no handler sends to {other:?}"),
    }
}

fn run_host(
    silo: &Silo,
    request: &Request,
    function: &HostFunction,
    states: &[&[u8]],
) -> Result<Done, Failure> {
    let order = &request.order;
    let argument = function.argument.ok().and_then(|codec| (codec.decode)(&order.argument));
    let argument =
        argument.ok_or_else(|| (crate::durable::outbox::misfit(), Outcome::DidNotRun))?;
    let states =
        states.iter().copied().zip(order.definition.grains.iter().map(|grain| grain.1)).collect();
    let copies = Copies {
        silo,
        keys: &order.keys,
        states,
        changed: Default::default(),
        is_kept: false.into(),
    };
    // The copies are dropped after a panic, so nobody sees what it has left half done.
    let run = AssertUnwindSafe(|| (function.run)(&copies, argument));
    let run = || {
        catch_unwind(run).unwrap_or_else(|panic| Err(CallErrorKind::Panicked(message_of(panic))))
    };
    let (reply, sent) = match function.sends {
        true => collect(silo, request, run)?,
        false => (run().map_err(failure)?, None),
    };
    Ok(Done { reply, changed: copies.changed.take(), sent: sent.filter(|_| copies.is_kept.get()) })
}

fn collect<T>(
    silo: &Silo,
    request: &Request,
    run: impl FnOnce() -> Result<T, CallErrorKind>,
) -> Result<(T, Option<Packing>), Failure> {
    let source = (request.cause.clone(), request.recovered);
    outgoing::collect(&silo.hosts().site, request.order.definition.name, source, run)
        .map_err(failure)
}

fn failure(kind: CallErrorKind) -> Failure {
    let has_run = matches!(
        kind,
        CallErrorKind::Panicked(_) | CallErrorKind::NotStored(_) | CallErrorKind::Unsupported(_)
    );
    (kind, if has_run { Outcome::Ran } else { Outcome::DidNotRun })
}

fn write_reply(request: &Request, reply: &Payload) -> Result<Vec<u8>, Failure> {
    let bytes = match &request.order.definition.body {
        Body::Resident(_) => Ok(reply.downcast_ref::<Vec<u8>>().expect("it is its bytes").clone()),
        Body::Host(function) => {
            (function.reply.expect("a call with an id has checked it").encode)(&**reply)
        }
    };
    let fits = |bytes: Vec<u8>| {
        if bytes.len() < LARGEST_RECORD - 128 {
            Ok(bytes)
        } else {
            Err("it is too large".to_owned())
        }
    };
    bytes.and_then(fits).map_err(|why| {
        failure(CallErrorKind::NotStored(format!(
            "the reply to a call with an id cannot be stored: {why}"
        )))
    })
}

fn read_reply(request: &Request, bytes: &[u8]) -> Result<Payload, Failure> {
    match &request.order.definition.body {
        Body::Resident(_) => Ok(Box::new(bytes.to_vec())),
        Body::Host(function) => function
            .reply
            .ok()
            .and_then(|codec| (codec.decode)(bytes))
            .ok_or_else(ids::unreadable_reply),
    }
}
