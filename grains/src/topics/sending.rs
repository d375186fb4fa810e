//! The way to a topic. What a durable turn publishes waits for its save.

use std::iter::repeat_n;

use futures::FutureExt;
use warpgrain_bridge::resident::{Answers, Ask, AskMany, Publish, PublishMany, Replies};
use warpgrain_bridge::{CallError, CallErrorKind, DeviceData, DeviceKey, Outcome, Topic};

use crate::grain::{Flight, copy_of};
use crate::host::unsaved::{self, Route};
use crate::silo::Silo;

#[inline]
pub(super) fn publish<M: DeviceData, K: DeviceKey, R: DeviceData>(
    silo: &Silo,
    topic: &Topic<M, K, R>,
    key: K,
    message: M,
) -> Flight<Publish> {
    #[cfg(feature = "cluster")]
    if let Some(via) = silo.via().filter(|_| !unsaved::holds_sends()) {
        let only = |all: Replies<u32>| all.into_result().map(|counts| counts[0] as usize);
        return Flight::round(via.publish(topic, &[(key, message)]).map(only));
    }
    match unsaved::holds_sends() {
        true => Flight::ended(hold(silo, topic, vec![(key, message)])),
        false => Flight::straight(silo.sender().publish(topic, key, message)),
    }
}

pub(super) fn publish_many<M: DeviceData, K: DeviceKey, R: DeviceData>(
    silo: &Silo,
    topic: &Topic<M, K, R>,
    messages: &[(K, M)],
) -> Flight<PublishMany> {
    if !unsaved::holds_sends() {
        return publish_now(silo, topic, messages);
    }
    let copies = messages.iter().map(|(key, message)| (key.clone(), copy_of(message)));
    let outcome = hold(silo, topic, copies.collect()).map(|subscribers| subscribers as u32);
    Flight::ended(Replies::from_outcomes(repeat_n(outcome, messages.len())))
}

fn publish_now<M: DeviceData, K: DeviceKey, R: DeviceData>(
    silo: &Silo,
    topic: &Topic<M, K, R>,
    messages: &[(K, M)],
) -> Flight<PublishMany> {
    #[cfg(feature = "cluster")]
    if let Some(via) = silo.via() {
        return Flight::round(via.publish(topic, messages));
    }
    Flight::straight(silo.sender().publish_many(topic, messages))
}

#[inline]
pub(super) fn ask<M: DeviceData, K: DeviceKey, R: DeviceData>(
    silo: &Silo,
    topic: &Topic<M, K, R>,
    key: K,
    message: M,
) -> Flight<Ask<R>> {
    match refusal_to_pass(topic.name()) {
        Some(refusal) => Flight::ended(Err(refusal)),
        #[cfg(feature = "cluster")]
        None if let Some(via) = silo.via() => {
            let only = |all: Answers<R>| all.iter().next().unwrap_or(Ok(Vec::new()));
            Flight::round(via.ask(topic, &[(key, message)]).map(only))
        }
        None => Flight::straight(silo.sender().ask(topic, key, message)),
    }
}

pub(super) fn ask_many<M: DeviceData, K: DeviceKey, R: DeviceData>(
    silo: &Silo,
    topic: &Topic<M, K, R>,
    messages: &[(K, M)],
) -> Flight<AskMany<R>> {
    match refusal_to_pass(topic.name()) {
        Some(refusal) => Flight::ended(Answers::refused(messages.len(), refusal)),
        #[cfg(feature = "cluster")]
        None if let Some(via) = silo.via() => Flight::round(via.ask(topic, messages)),
        None => Flight::straight(silo.sender().ask_many(topic, messages)),
    }
}

#[inline]
fn refusal_to_pass(topic: &str) -> Option<CallError> {
    unsaved::would_pass(|| Route::Topic(topic.to_owned()))
        .then(|| CallError::new(CallErrorKind::BehindUnsaved, Outcome::DidNotRun, topic))
}

/// Gives the number of subscribers that the topic has now.
#[cold]
fn hold<M: DeviceData, K: DeviceKey, R: DeviceData>(
    silo: &Silo,
    topic: &Topic<M, K, R>,
    messages: Vec<(K, M)>,
) -> Result<usize, CallError> {
    let refusal = |kind| CallError::new(kind, Outcome::DidNotRun, topic.name());
    let subscribers = silo.runtime().subscribers_of(topic);
    let subscribers = subscribers.map_err(|error| refusal(CallErrorKind::Topic(error)))?;
    #[cfg(feature = "cluster")]
    let subscribers =
        silo.via().map_or(Ok(subscribers), |via| via.subscribers(topic).map(|it| it.len()))?;
    let (silo, own, count) = (silo.same_sender(), topic.clone(), messages.len());
    let failures = |replies: Replies<u32>| Vec::from_iter(replies.iter().filter_map(Result::err));
    let publish = move || publish_now(&silo, &own, &messages).map(failures);
    unsaved::hold(Route::Topic(topic.name().to_owned()), count, publish).map_err(refusal)?;
    Ok(subscribers)
}
