//! The way to resident grains. Most messages go straight into a lane. Those of a durable turn may
//! have to wait for its save, and those of a silo with filters pass them first.

use std::any::TypeId;
use std::iter::repeat_n;

use futures::FutureExt;
use warpgrain_bridge::resident::{Call, CallMany, Replies, Sender, Sending};
use warpgrain_bridge::{CallError, CallErrorKind, DeviceData, Method, Outcome, Resident};

use super::Flight;
#[cfg(feature = "cluster")]
use crate::cluster::Via;
use crate::envelope::{Envelope, bytes_of, copy_of};
use crate::filter::Passage;
#[cfg(feature = "cluster")]
use crate::host::Places;
use crate::host::outgoing::{self, Route};
use crate::silo::Silo;
use crate::transactions::{Behind, Failure, behind_transactions, may_be_behind};

#[inline]
fn is_straight(silo: &Silo) -> bool {
    let terms = silo.terms();
    terms.door.is_none()
        && terms.unfinished.is_none()
        && !outgoing::holds_sends()
        && silo.hosts().is_serving()
}

/// The place of messages to these grains behind their sender's transactions, if they need one.
#[inline]
fn behind<'a, G: Resident>(
    silo: &Silo,
    keys: impl IntoIterator<Item = &'a G::Key>,
) -> Option<Behind> {
    let grains = keys.into_iter().map(|key| (TypeId::of::<G>(), bytes_of(key)));
    let (site, terms) = (&silo.hosts().site, silo.terms());
    may_be_behind(site, terms).then(|| behind_transactions(site, terms, grains))?
}

/// Has `send` send so many messages once they are due. `refused` makes their outcomes from errors.
#[cold]
fn later<G: Resident, F: Future<Output: Send + 'static> + Send + Unpin + 'static>(
    silo: &Silo,
    behind: Behind,
    send: impl FnOnce(&Silo) -> Flight<F> + Send + 'static,
    (refused, failure): (
        impl Fn(CallError) -> F::Output + Send + Sync + 'static,
        Failure<F::Output>,
    ),
) -> Flight<F> {
    let (own, lane) = (silo.same_sender(), silo.sender().into_owned());
    let refuse = move |kind, outcome| refused(CallError::new(kind, outcome, G::NAME));
    Flight::round(behind.then(
        Some(lane),
        move |left| send(&own.with_timeout(left)),
        (refuse, failure),
    ))
}

/// Why a call to this grain cannot be made now, if it cannot.
fn obstacle<G: Resident>(silo: &Silo, key: &G::Key) -> Option<CallError> {
    silo.refusal_of_call(|| route::<G>(key)).map(|kind| refusal::<G>(kind, key))
}

#[inline]
pub(super) fn call<G: Resident, A: DeviceData, R: DeviceData>(
    silo: &Silo,
    method: Method<G, A, R>,
    key: G::Key,
    argument: A,
) -> Flight<Call<R>> {
    if is_straight(silo) {
        return call_now(silo, method, key, argument);
    }
    if let Some(refusal) = obstacle::<G>(silo, &key) {
        return Flight::ended(Err(refusal));
    }
    let place = behind::<G>(silo, [&key]);
    let send = move |silo: &Silo| match Passage::to(silo, method) {
        Some(passage) => {
            let ended = passage.start(vec![(key, argument)], caller(silo, method));
            Flight::round(ended.map(|mut one| one.remove(0)))
        }
        None => call_now(silo, method, key, argument),
    };
    match place {
        Some(place) => later::<G, _>(silo, place, send, (Err, Result::err)),
        None => send(silo),
    }
}

#[inline(always)]
fn call_now<G: Resident, A: DeviceData, R: DeviceData>(
    silo: &Silo,
    method: Method<G, A, R>,
    key: G::Key,
    argument: A,
) -> Flight<Call<R>> {
    #[cfg(feature = "cluster")]
    if let Some(node) = silo.node() {
        let routes = node.routes.read();
        if !routes.is_here(crate::format::shard_of(&bytes_of(&key))) {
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
        let count = messages.len();
        let refused = move |refusal| Replies::from_outcomes(repeat_n(refusal, count).map(Err));
        if let Some(refusal) = messages.iter().find_map(|(key, _)| obstacle::<G>(silo, key)) {
            return Flight::ended(refused(refusal));
        }
        if let Some(place) = behind::<G>(silo, messages.iter().map(|(key, _)| key)) {
            let messages = copies::<G, A>(messages);
            let send = move |silo: &Silo| call_many_now(silo, method, &messages);
            return later::<G, _>(
                silo,
                place,
                send,
                (refused, |all| all.iter().find_map(Result::err)),
            );
        }
    }
    call_many_now(silo, method, messages)
}

fn copies<G: Resident, A: DeviceData>(messages: &[(G::Key, A)]) -> Vec<(G::Key, A)> {
    messages.iter().map(|(key, argument)| (key.clone(), copy_of(argument))).collect()
}

#[inline]
fn call_many_now<G: Resident, A: DeviceData, R: DeviceData>(
    silo: &Silo,
    method: Method<G, A, R>,
    messages: &[(G::Key, A)],
) -> Flight<CallMany<R>> {
    if let Some(passage) = Passage::to(silo, method) {
        let ended = passage.start(copies::<G, A>(messages), caller(silo, method));
        return Flight::round(ended.map(Replies::from_outcomes));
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
    if let Some(place) = behind::<G>(silo, [key]) {
        let key = key.clone();
        return later::<G, _>(
            silo,
            place,
            move |silo| send_now(silo, method, key, argument),
            (Err, Result::err),
        );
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
        let Some(passage) = Passage::to(silo, method) else {
            return outgoing::hold(route::<G>(key), |packing| packing.add(&envelope, to));
        };
        return passage.hold([route::<G>(key)], (key.clone(), argument), (envelope, to));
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
        let ended = passage.start(messages, move |by, _, key, argument| {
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
) -> impl Fn(&Sender, usize, G::Key, A) -> Flight<Call<R>> + use<G, A, R> {
    #[cfg(feature = "cluster")]
    let via = silo.via();
    move |by, _, key, argument| {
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
