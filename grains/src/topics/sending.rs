//! The way to a topic. What a durable turn publishes is stored with its change.

use std::iter::repeat_n;

use futures::FutureExt;
use warpgrain_bridge::resident::{Answers, Ask, AskMany, Publish, PublishMany, Replies};
use warpgrain_bridge::{CallError, CallErrorKind, DeviceData, DeviceKey, Outcome, Topic};

use crate::envelope::topic_types;
use crate::grain::bytes_of;
use crate::grain::{Flight, copy_of};
use crate::host;
use crate::host::outgoing::{self, Route};
use crate::outbox::{Packing, Subscribed};
use crate::silo::Silo;
use futures::future::BoxFuture;
use warpgrain_bridge::TypeInfo;

#[inline]
pub(super) fn publish<M: DeviceData, K: DeviceKey, R: DeviceData>(
    silo: &Silo,
    topic: &Topic<M, K, R>,
    key: K,
    message: M,
) -> Flight<Publish> {
    if outgoing::holds_sends() {
        return Flight::ended(hold(silo, topic, vec![(key, message)]));
    }
    if is_unusual(silo) {
        let only = |all: Replies<u32>| all.into_result().map(|counts| counts[0] as usize);
        return Flight::round(publish_now(silo, topic, &[(key, message)]).map(only));
    }
    Flight::straight(silo.sender().publish(topic, key, message))
}

#[inline]
fn is_unusual(silo: &Silo) -> bool {
    #[cfg(feature = "cluster")]
    if silo.node().is_some() {
        return true;
    }
    silo.refusal_of_sends().is_some() || host::in_recovered_turn()
}

pub(super) fn publish_many<M: DeviceData, K: DeviceKey, R: DeviceData>(
    silo: &Silo,
    topic: &Topic<M, K, R>,
    messages: &[(K, M)],
) -> Flight<PublishMany> {
    if !outgoing::holds_sends() {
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
    if let Some(kind) = silo.refusal_of_sends() {
        let refusal = Err(CallError::new(kind, Outcome::DidNotRun, topic.name()));
        return Flight::ended(Replies::from_outcomes(repeat_n(refusal, messages.len())));
    }
    if host::in_recovered_turn() {
        let (outbox, site) = (silo.outbox(), &silo.hosts().site);
        let remembered = outbox.remembered_subscribers(topic.name(), types_of::<M, K, R>());
        if !remembered.is_empty() {
            let mut packing =
                outbox.packing(site.cause_of_turn().unwrap_or_else(|| site.runtime.cause()), true);
            pack(&mut packing, &remembered, messages);
            outbox.send_unstored(packing);
        }
    }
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
    match refusal_to_ask(silo, topic.name()) {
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
    match refusal_to_ask(silo, topic.name()) {
        Some(refusal) => Flight::ended(Answers::refused(messages.len(), refusal)),
        #[cfg(feature = "cluster")]
        None if let Some(via) = silo.via() => Flight::round(via.ask(topic, messages)),
        None => Flight::straight(silo.sender().ask_many(topic, messages)),
    }
}

#[inline]
fn refusal_to_ask(silo: &Silo, topic: &str) -> Option<CallError> {
    let kind = match silo.is_closed_to_caller() {
        true => CallErrorKind::ShutDown,
        false => outgoing::would_pass(|| Route::Topic(topic.to_owned()))
            .then_some(CallErrorKind::BehindUnsaved)?,
    };
    Some(CallError::new(kind, Outcome::DidNotRun, topic))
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
    let (outbox, types) = (silo.outbox(), types_of::<M, K, R>());
    let is_own = outgoing::holds_sends_for(outbox);
    let mut stored = if is_own { outbox.subscribers(topic.name(), types) } else { Vec::new() };
    let has_others = stored.len() < subscribers || subscribers == 0;
    if is_own && host::in_recovered_turn() {
        stored.extend(outbox.remembered_subscribers(topic.name(), types));
    }
    let (silo, own) = (silo.same_sender(), topic.clone());
    let add = |packing: &mut Packing| {
        pack(packing, &stored, &messages);
        if has_others && (subscribers > 0 || stored.is_empty()) {
            let bytes = messages.len() * (K::SIZE + M::SIZE);
            packing.add_unstored(bytes, Box::new(move || release(silo, &own, &messages, is_own)));
        }
    };
    outgoing::hold(Route::Topic(topic.name().to_owned()), add).map_err(refusal)?;
    Ok(subscribers)
}

/// Publishes what a commit has stored. If that was this silo's `own`, its outbox has served the grains.
fn release<M: DeviceData, K: DeviceKey, R: DeviceData>(
    silo: Silo,
    topic: &Topic<M, K, R>,
    messages: &[(K, M)],
    is_own: bool,
) -> BoxFuture<'static, ()> {
    let site = silo.hosts().site.clone();
    let held =
        (site.cause_of_turn(), site.outbox.backlog.add(messages.len() * (K::SIZE + M::SIZE)));
    let published = match is_own {
        false => publish_now(&silo, topic, messages),
        #[cfg(feature = "cluster")]
        true if let Some(via) = silo.via() => Flight::round(via.publish_unstored(topic, messages)),
        true => Flight::straight(silo.sender().publish_unstored(topic, messages)),
    };
    Box::pin(async move {
        let _held = held;
        published.await.iter().filter_map(Result::err).for_each(|error| site.report(error));
    })
}

fn pack<M: DeviceData, K: DeviceKey>(
    packing: &mut Packing,
    subscribers: &[Subscribed],
    messages: &[(K, M)],
) {
    if subscribers.is_empty() {
        return;
    }
    let bytes: Vec<_> =
        messages.iter().map(|(key, message)| (bytes_of(key), bytes_of(message))).collect();
    for subscriber in subscribers {
        let published = bytes.iter().map(|(key, message)| (&key[..], &message[..]));
        subscriber
            .envelopes(published)
            .for_each(|envelope| packing.add(&envelope, subscriber.durability));
    }
}

pub(super) fn types_of<M: DeviceData, K: DeviceKey, R: DeviceData>() -> u64 {
    topic_types([TypeInfo::of::<M>(), TypeInfo::of::<K>(), TypeInfo::of::<R>()])
}
