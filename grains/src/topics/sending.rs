//! The way to a topic. What a durable turn publishes is stored with its change.

use std::iter::repeat_n;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture, ready, select};
use warpgrain_bridge::resident::{Answers, AskMany, Batch, PublishMany, Replies, Sender};
use warpgrain_bridge::{CallError, CallErrorKind, DeviceData, Outcome, Overload};

use super::Topics;
use super::fan_out::{Purpose, of_many};
use crate::directory::{Audience, Interest, Published, Reach, Types};
use crate::durable::outbox::Packing;
use crate::host;
use crate::host::outgoing::{self, Route};
use crate::limits::MOST_FANNED_OUT;
use crate::router::{Source, load};
use crate::silo::Silo;
use crate::time::Deadline;

/// Messages, and those whom they are for.
pub(super) struct Publication<F> {
    pub audience: Arc<Audience>,
    pub published: Published,
    #[cfg_attr(not(feature = "cluster"), expect(dead_code))]
    pub types: Types,
    /// Hands them to a lone silo's device under a name, if they are device data.
    pub on_device: Option<fn(&Sender, &str, &Published) -> F>,
}

type Counts = BoxFuture<'static, Replies<u32>>;

/// Whether a lone silo's device can serve all of a topic's subscribers by itself, now.
#[inline]
pub(super) fn is_straight(silo: &Silo, audience: &Audience) -> bool {
    audience.residents > 0
        && audience.residents == audience.members.len()
        && silo.topics().router.is_alone()
        && !outgoing::holds_sends()
        && silo.refusal_of_sends().is_none()
        && !host::in_recovered_turn()
}

pub(super) fn refused(count: usize, kind: CallErrorKind, topic: &str) -> Replies<u32> {
    Replies::from_outcomes(repeat_n(Err(CallError::new(kind, Outcome::DidNotRun, topic)), count))
}

/// Gives each message's number of subscribers.
pub(super) fn publish(silo: &Silo, publication: Publication<PublishMany>) -> Counts {
    if !outgoing::holds_sends() {
        return publish_now(silo, publication);
    }
    let Publication { audience, published, .. } = &publication;
    let (count, subscribers, topic) =
        (published.len(), audience.members.len(), published.topic.clone());
    Box::pin(ready(match hold(silo, publication) {
        Ok(()) => Replies::from_outcomes(repeat_n(Ok(subscribers as u32), count)),
        Err(kind) => refused(count, kind, &topic),
    }))
}

/// Publishes what a resident handler has on the host, for the topic with this number in the program.
pub(crate) fn publish_for_handler(
    silo: &Silo,
    number: usize,
    batch: &Batch,
) -> Result<(), CallErrorKind> {
    let directory = &silo.outbox().directory;
    let topic = &directory.handlers_topics[number];
    let audience = directory.audience(&topic.name, &topic.types)?;
    let published = Published::new(topic.name.clone(), topic.form.clone(), batch.iter());
    hold(silo, Publication { audience, published, types: topic.types, on_device: None })
}

fn publish_now(silo: &Silo, publication: Publication<PublishMany>) -> Counts {
    in_order(silo, publication, publish_from, refused)
}

/// Sends at once, unless the silo is a client that may not know all subscribers.
#[cfg_attr(not(feature = "cluster"), expect(unused_variables))]
fn in_order<F: 'static, T: Send + 'static>(
    silo: &Silo,
    publication: Publication<F>,
    send: fn(&Silo, Publication<F>, Source) -> BoxFuture<'static, T>,
    refused: fn(usize, CallErrorKind, &str) -> T,
) -> BoxFuture<'static, T> {
    let source = silo.source();
    #[cfg(feature = "cluster")]
    if silo.node().is_some_and(|node| !node.is_node())
        && let Some(held) =
            silo.services().map(|it| &it.held_publishes).filter(|it| it.holds_publishes())
    {
        let Publication { published, types, .. } = &publication;
        let (count, topic, types) = (published.len(), published.topic.clone(), *types);
        let (own, terms) = (silo.same_sender(), (published.bytes(), source.deadline));
        let (site, name) = (silo.topics().router.hosts.site.clone(), topic.clone());
        let unheard = Box::new(move |kind| {
            let (error, cause) =
                (CallError::new(kind, Outcome::DidNotRun, &*name), site.runtime.cause());
            (0..count).for_each(|_| cause.fail(error.clone()));
        });
        let send = move || {
            let audience = own.topics().audience(&publication.published.topic, &types)?;
            Ok(send(&own, Publication { audience, ..publication }, source))
        };
        let sent = held.hold_publish(terms, send, unheard);
        return Box::pin(async move {
            match sent.await {
                Ok(outcomes) => outcomes.await,
                Err(kind) => refused(count, kind, &topic),
            }
        });
    }
    send(silo, publication, source)
}

fn publish_from(silo: &Silo, publication: Publication<PublishMany>, source: Source) -> Counts {
    let Publication { audience, published, .. } = &publication;
    let (topics, count) = (silo.topics().clone(), published.len());
    let members = match silo.refusal_of_sends().map_or_else(|| topics.admit(&publication), Err) {
        Ok(members) => members,
        Err(kind) => return Box::pin(ready(refused(count, kind, &published.topic))),
    };
    let recovered = host::in_recovered_turn();
    if let Some(cause) =
        source.cause.clone().filter(|_| recovered && !audience.remembered.is_empty())
    {
        let mut packing = silo.outbox().packing(cause, true);
        audience.remembered.iter().for_each(|grains| packing.add_published(published, grains));
        silo.outbox().send_unstored(packing);
    }
    let (others, on_device) =
        (audience.members.len() - members.len(), publication.hand_to_device(silo));
    let is_entrance = !source.from_turn && members.iter().any(|member| member.grains().is_some());
    let deadline = source.deadline;
    let heard = topics.fan_out(published, members, Purpose::Publish, (source, recovered));
    Box::pin(async move {
        let (heard, on_device) = futures::join!(heard, OptionFuture::from(on_device));
        let mut counts = heard.counts(others);
        for (count, outcome) in counts.iter_mut().zip(on_device.iter().flat_map(Replies::iter)) {
            if let (Err(error), true) = (outcome, count.is_ok()) {
                *count = Err(of_many(error));
            }
        }
        // The messages are accepted by now, so these waits only slow the publisher down.
        let (site, left) = (&topics.router.hosts.site, || {
            deadline.at.saturating_duration_since(std::time::Instant::now())
        });
        topics.until_named_have_room(&heard.overfull(), left()).await;
        if is_entrance && site.outbox.backlog.is_congested() {
            select(Box::pin(site.outbox.backlog.room()), site.clock.sleep_until(deadline.at)).await;
        }
        Replies::from_outcomes(counts)
    })
}

pub(super) fn refused_asks<R: DeviceData>(
    count: usize,
    kind: CallErrorKind,
    topic: &str,
) -> Answers<R> {
    Answers::refused(count, CallError::new(kind, Outcome::DidNotRun, topic))
}

pub(super) fn ask<R: DeviceData>(
    silo: &Silo,
    publication: Publication<AskMany<R>>,
) -> BoxFuture<'static, Answers<R>> {
    in_order(silo, publication, ask_from, refused_asks)
}

fn ask_from<R: DeviceData>(
    silo: &Silo,
    publication: Publication<AskMany<R>>,
    source: Source,
) -> BoxFuture<'static, Answers<R>> {
    let Publication { audience, published, .. } = &publication;
    let obstacle = silo.refusal_of_call(|| Route::Topic(published.topic.clone()));
    let members = match obstacle.map_or_else(|| silo.topics().admit(&publication), Err) {
        Ok(members) => members,
        Err(kind) => return Box::pin(ready(refused_asks(published.len(), kind, &published.topic))),
    };
    let (on_device, audience) = (publication.hand_to_device(silo), audience.clone());
    let source = (source, host::in_recovered_turn());
    let heard = silo.topics().fan_out(published, members, Purpose::Ask, source);
    Box::pin(async move {
        let (heard, on_device) = futures::join!(heard, OptionFuture::from(on_device));
        let is_on_device =
            |place: &usize| on_device.is_some() && audience.members[*place].is_on_device();
        let (residents, others): (Vec<_>, Vec<_>) =
            (0..audience.members.len()).partition(is_on_device);
        let gather = |(number, said): (usize, Vec<_>)| {
            let read = |(place, answer): (usize, Result<Vec<u8>, _>)| {
                (others[place], answer.and_then(|it| load::<R>(&it)))
            };
            let mut answers = Vec::from_iter(said.into_iter().map(read));
            if let Some(on_device) = &on_device {
                let placed = on_device.placed(number).unwrap_or_else(|error| vec![(0, Err(error))]);
                answers.extend(among(&audience, &residents, placed));
                answers.sort_by_key(|(place, _)| *place);
            }
            answers.into_iter().map(|(_, answer)| answer).collect()
        };
        Answers::gathered(heard.answers().into_iter().enumerate().map(gather))
    })
}

/// Gives a device's answers the places of their subscribers, which are `residents`. Only a subscriber
/// that is all grains of a type may have given none.
fn among<T>(
    audience: &Audience,
    residents: &[usize],
    placed: Vec<(u32, T)>,
) -> impl Iterator<Item = (usize, T)> {
    let mut silent = residents.len().saturating_sub(placed.chunk_by(|a, b| a.0 == b.0).count());
    let mut places = residents.iter().copied().filter(move |&place| {
        let is_silent =
            silent > 0 && audience.members[place].grains().is_some_and(|it| it.reach == Reach::All);
        silent -= usize::from(is_silent);
        !is_silent
    });
    placed.into_iter().scan((None, usize::MAX), move |(last, place), (item, answer)| {
        if last.replace(item) != Some(item) {
            *place = places.next().unwrap_or(usize::MAX);
        }
        Some((*place, answer))
    })
}

impl<F> Publication<F> {
    fn is_for_device(&self, topics: &Topics) -> bool {
        self.on_device.is_some() && self.audience.residents > 0 && topics.router.is_alone()
    }

    fn hand_to_device(&self, silo: &Silo) -> Option<F> {
        let name = self.audience.stand_in.as_deref().unwrap_or(&self.published.topic);
        self.on_device
            .filter(|_| self.is_for_device(silo.topics()))
            .map(|send| send(&silo.sender(), name, &self.published))
    }
}

impl Topics {
    /// Counts the messages. Gives the subscribers that the device does not serve.
    fn admit<F>(&self, publication: &Publication<F>) -> Result<Vec<Arc<Interest>>, CallErrorKind> {
        let (Publication { audience, published, .. }, on_device) =
            (publication, publication.is_for_device(self));
        let members = Vec::from_iter(
            audience.members.iter().filter(|it| !(on_device && it.is_on_device())).cloned(),
        );
        if self.copies(&members).saturating_mul(published.len()) > MOST_FANNED_OUT {
            return Err(CallErrorKind::Overloaded(Overload::Waiting));
        }
        if !on_device || audience.stand_in.is_some() {
            self.count(&published.topic, published.len(), audience);
        }
        Ok(members)
    }
}

/// Adds the messages to the running turn's commit.
#[cold]
fn hold(silo: &Silo, publication: Publication<PublishMany>) -> Result<(), CallErrorKind> {
    let (route, bytes) =
        (Route::Topic(publication.published.topic.clone()), publication.published.bytes());
    let (is_own, recovered) = (outgoing::holds_sends_for(silo.outbox()), host::in_recovered_turn());
    let (silo, site) = (silo.same_sender(), silo.hosts().site.clone());
    if !is_own {
        // Another silo's messages only wait for the commit.
        let release = move || {
            let counts = publish_now(&silo, publication);
            counts
                .map(move |all| all.iter().filter_map(Result::err).for_each(|it| site.report(it)))
                .boxed()
        };
        return outgoing::hold(route, |packing| packing.add_unstored(bytes, Box::new(release)));
    }
    let (Publication { audience, published, .. }, topics) = (publication, silo.topics().clone());
    topics.count(&published.topic, published.len(), &audience);
    outgoing::hold(route, |packing: &mut Packing| {
        let stored = audience.members.iter().filter_map(|member| member.served_by_outbox());
        let remembered = audience.remembered.iter().filter(|_| recovered);
        stored.chain(remembered).for_each(|grains| packing.add_published(&published, grains));
        let chosen = |is_chosen: fn(&Interest) -> bool| {
            Vec::from_iter(audience.members.iter().filter(|it| is_chosen(it)).cloned())
        };
        let (others, named) =
            (chosen(|it| it.served_by_outbox().is_none()), chosen(Interest::makes_publishers_wait));
        if others.is_empty() && named.is_empty() {
            return;
        }
        let source = Source { deadline: Deadline::after(Duration::MAX), ..silo.source() };
        let release = move || {
            let weight = site.outbox.backlog.add(bytes);
            let heard = topics.fan_out(&published, others, Purpose::Accept, (source, recovered));
            let rest = async move {
                let heard = heard.await;
                heard.errors().into_iter().for_each(|error| site.report(error));
                topics.until_queues_have_room(&heard.overfull_queues()).await;
                drop(weight);
                topics.until_named_have_room(&named, Duration::MAX).await;
            };
            rest.boxed()
        };
        packing.add_unstored(bytes, Box::new(release));
    })
}
