//! The way to resident grains. Most messages go straight into a lane. Those of a durable turn may
//! have to wait for its save, and those of a silo with filters pass them first.

use std::any::TypeId;
use std::iter::repeat_n;

use futures::FutureExt;
use warpgrain_bridge::resident::{Call, CallMany, Replies, Sender, Sending};
use warpgrain_bridge::{CallError, CallErrorKind, DeviceData, Method, Outcome, Resident};

use super::{Flight, bytes_of, copy_of};
#[cfg(feature = "cluster")]
use crate::cluster::Via;
use crate::envelope::Envelope;
use crate::filter::Passage;
use crate::host::outgoing::{self, Route};
use crate::silo::Silo;

#[inline]
fn is_straight(silo: &Silo) -> bool {
    silo.terms().door.is_none() && !outgoing::holds_sends() && silo.hosts().is_serving()
}

/// Why a call to this grain cannot be made now, if it cannot.
fn obstacle<G: Resident>(silo: &Silo, key: &G::Key) -> Option<CallError> {
    let kind = match silo.is_closed_to_caller() {
        true => CallErrorKind::ShutDown,
        false => {
            outgoing::would_pass(|| route::<G>(key)).then_some(CallErrorKind::BehindUnsaved)?
        }
    };
    Some(refusal::<G>(kind, key))
}

#[inline]
pub(super) fn call<G: Resident, A: DeviceData, R: DeviceData>(
    silo: &Silo,
    method: Method<G, A, R>,
    key: G::Key,
    argument: A,
) -> Flight<Call<R>> {
    if !is_straight(silo) {
        if let Some(refusal) = obstacle::<G>(silo, &key) {
            return Flight::ended(Err(refusal));
        }
        if let Some(passage) = Passage::to(silo, method) {
            let messages = vec![(key, argument)];
            let ended = passage.start::<G, A, R, _>(messages, caller(silo, method));
            return Flight::round(ended.map(|mut one| one.remove(0)));
        }
    }
    #[cfg(feature = "cluster")]
    if let Some(node) = silo.node() {
        let routes = node.routes.read();
        if !routes.is_here(crate::durable::format::shard_of(&bytes_of(&key))) {
            drop(routes);
            return Via::new(silo, node).call(method, &key, &argument);
        }
        return Flight::straight(silo.sender().call(method, key, argument));
    }
    Flight::straight(silo.sender().call(method, key, argument))
}

#[inline]
pub(super) fn call_many<G: Resident, A: DeviceData, R: DeviceData>(
    silo: &Silo,
    method: Method<G, A, R>,
    messages: &[(G::Key, A)],
) -> Flight<CallMany<R>> {
    if !is_straight(silo) {
        if let Some(refusal) = messages.iter().find_map(|(key, _)| obstacle::<G>(silo, key)) {
            return Flight::ended(Replies::from_outcomes(
                repeat_n(refusal, messages.len()).map(Err),
            ));
        }
        if let Some(passage) = Passage::to(silo, method) {
            let messages = messages.iter().map(|(key, it)| (key.clone(), copy_of(it))).collect();
            let ended = passage.start::<G, A, R, _>(messages, caller(silo, method));
            return Flight::round(ended.map(Replies::from_outcomes));
        }
    }
    #[cfg(feature = "cluster")]
    if let Some(node) = silo.node() {
        let routes = node.routes.read();
        if !routes.has_all_residents() {
            drop(routes);
            return Via::new(silo, node).call_many(method, messages);
        }
        return Flight::straight(silo.sender().call_many(method, messages));
    }
    Flight::straight(silo.sender().call_many(method, messages))
}

#[inline]
pub(super) fn send<G: Resident, A: DeviceData, R: DeviceData>(
    silo: &Silo,
    method: Method<G, A, R>,
    key: &G::Key,
    argument: A,
) -> Flight<Sending> {
    if outgoing::holds_sends() {
        return Flight::ended(
            hold(silo, method, key, argument).map_err(|kind| refusal::<G>(kind, key)),
        );
    }
    if let Some(kind) = silo.refusal_of_sends() {
        return Flight::ended(Err(refusal::<G>(kind, key)));
    }
    send_now(silo, method, key.clone(), argument)
}

/// Keeps a message for the running turn's commit. One for another silo only waits for it.
#[cold]
fn hold<G: Resident, A: DeviceData, R: DeviceData>(
    silo: &Silo,
    method: Method<G, A, R>,
    key: &G::Key,
    argument: A,
) -> Result<(), CallErrorKind> {
    let found = silo.outbox().receivers.method(TypeId::of::<G>(), method.index());
    let found = found.ok_or(CallErrorKind::Unregistered)?;
    if outgoing::holds_sends_for(silo.outbox()) {
        let envelope =
            Envelope::one(found.address.clone(), Some(&bytes_of(key)), &bytes_of(&argument));
        let to = found.durability;
        let Some(mut passage) = Passage::to(silo, method) else {
            return outgoing::hold(route::<G>(key), |packing| packing.add(&envelope, to));
        };
        passage.afterwards = Outcome::DidNotRun;
        let site = silo.hosts().site.clone();
        return outgoing::hold_filtered(route::<G>(key), || {
            let passed = passage.start::<G, A, (), _>(vec![(key.clone(), argument)], |_, _, _| {
                std::future::ready(Ok(()))
            });
            let verdict =
                passed.map(move |mut one| one.remove(0).map_err(|error| site.report(error)));
            verdict.map(move |verdict| verdict.ok().map(|()| (envelope, to))).boxed()
        });
    }
    let (silo, own) = (silo.same_sender(), key.clone());
    let release = move || {
        let sent = send_now(&silo, method, own, argument);
        sent.map(move |sent| sent.err().into_iter().for_each(|it| silo.hosts().site.report(it)))
            .boxed()
    };
    outgoing::hold(route::<G>(key), |packing| packing.add_unstored(A::SIZE, Box::new(release)))
}

#[inline]
fn send_now<G: Resident, A: DeviceData, R: DeviceData>(
    silo: &Silo,
    method: Method<G, A, R>,
    key: G::Key,
    argument: A,
) -> Flight<Sending> {
    if silo.terms().door.is_some()
        && let Some(mut passage) = Passage::to(silo, method)
    {
        passage.afterwards = Outcome::MayHaveRun;
        let messages = vec![(key, argument)];
        #[cfg(feature = "cluster")]
        let via = silo.via();
        let ended = passage.start::<G, A, (), _>(messages, move |by, key, argument| {
            #[cfg(feature = "cluster")]
            if let Some(via) = &via {
                return via.one_way(method, &key, &argument);
            }
            Flight::straight(by.send(method, key, argument))
        });
        return Flight::round(ended.map(|mut one| one.remove(0)));
    }
    #[cfg(feature = "cluster")]
    if let Some(via) = silo.via() {
        return via.one_way(method, &key, &argument);
    }
    Flight::straight(silo.sender().send(method, key, argument))
}

/// What makes a call that has passed the filters.
#[cfg_attr(not(feature = "cluster"), expect(unused_variables))]
fn caller<G: Resident, A: DeviceData, R: DeviceData>(
    silo: &Silo,
    method: Method<G, A, R>,
) -> impl Fn(&Sender, G::Key, A) -> Flight<Call<R>> + use<G, A, R> {
    #[cfg(feature = "cluster")]
    let via = silo.via();
    move |by, key, argument| {
        #[cfg(feature = "cluster")]
        if let Some(via) = &via {
            return via.call(method, &key, &argument);
        }
        Flight::straight(by.call(method, key, argument))
    }
}

fn route<G: Resident>(key: &G::Key) -> Route {
    Route::Grain(TypeId::of::<G>(), bytes_of(key))
}

fn refusal<G: Resident>(kind: CallErrorKind, key: &G::Key) -> CallError {
    CallError::new(kind, Outcome::DidNotRun, format!("{}({key:?})", G::NAME))
}
