//! The way to resident grains. Most messages go straight into a lane. Those of a durable turn may
//! have to wait for its save, and those of a silo with filters pass them first.

use std::any::TypeId;
use std::iter::repeat_n;

use futures::FutureExt;
use warpgrain_bridge::resident::{Call, CallMany, Replies, Sender, Sending};
use warpgrain_bridge::{CallError, CallErrorKind, DeviceData, Method, Outcome, Resident};

use super::{Flight, bytes_of, copy_of};
use crate::filter::Passage;
use crate::host::unsaved::{self, Route};
use crate::silo::Silo;

#[inline]
fn is_straight(silo: &Silo) -> bool {
    silo.terms().door.is_none() && !unsaved::holds_sends()
}

#[inline]
pub(super) fn call<G: Resident, A: DeviceData, R: DeviceData>(
    silo: &Silo,
    method: Method<G, A, R>,
    key: G::Key,
    argument: A,
) -> Flight<Call<R>> {
    if !is_straight(silo) {
        if unsaved::would_pass(|| route::<G>(&key)) {
            return Flight::ended(Err(refusal::<G>(CallErrorKind::BehindUnsaved, &key)));
        }
        if let Some(passage) = Passage::to(silo, method) {
            let messages = vec![(key, argument)];
            let ended = passage.start::<G, A, R, _>(messages, caller(silo, method));
            return Flight::round(ended.map(|mut one| one.remove(0)));
        }
    }
    #[cfg(feature = "cluster")]
    if let Some(via) = silo.via() {
        return via.call(method, &key, &argument);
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
        let mut keys = messages.iter().map(|(key, _)| key);
        if let Some(key) = keys.find(|key| unsaved::would_pass(|| route::<G>(key))) {
            let refusal = refusal::<G>(CallErrorKind::BehindUnsaved, key);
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
    if let Some(via) = silo.via() {
        return via.call_many(method, messages);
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
    if !unsaved::holds_sends() {
        return send_now(silo, method, key.clone(), argument);
    }
    let (silo, own) = (silo.same_sender(), key.clone());
    let send = move || send_now(&silo, method, own, argument).map(Result::err);
    Flight::ended(unsaved::hold(route::<G>(key), 1, send).map_err(|kind| refusal::<G>(kind, key)))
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
