//! Publishing and asking.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::ready;
use warpgrain_bridge::resident::{Answers, Replies};
use warpgrain_bridge::{
    CallError, CallErrorKind, DeviceData, DeviceKey, Outcome, Overload, Topic, TypeInfo,
};

use super::{FanOut, Purpose, Subscriber};
use crate::cluster::Via;
use crate::cluster::front::residents::{garbled, load, replies};
use crate::cluster::limits::MOST_FANNED_OUT;
use crate::cluster::route::Gathered;
use crate::cluster::wire::{Batch, Blobs, Outcomes};
use crate::state::portable;

/// What became of some published messages.
struct Heard {
    fan_out: FanOut,
    /// For each message of the batch, the published one's number and the subscriber's place.
    origins: Vec<(usize, usize)>,
    gathered: Gathered,
    count: usize,
}

impl Via {
    /// How many subscribers each message had.
    pub fn publish<M: DeviceData, K: DeviceKey, R: DeviceData>(
        &self,
        topic: &Topic<M, K, R>,
        messages: &[(K, M)],
    ) -> impl Future<Output = Replies<u32>> + Send + use<M, K, R> {
        self.publish_as(topic, messages, Purpose::Publish)
    }

    /// The same for what a commit has stored: only for the subscribers that the outbox has not served.
    pub fn publish_unstored<M: DeviceData, K: DeviceKey, R: DeviceData>(
        mut self,
        topic: &Topic<M, K, R>,
        messages: &[(K, M)],
    ) -> impl Future<Output = Replies<u32>> + Send + use<M, K, R> {
        self.deadline = crate::host::Deadline::after(std::time::Duration::MAX);
        self.publish_as(topic, messages, Purpose::Accept)
    }

    fn publish_as<M: DeviceData, K: DeviceKey, R: DeviceData>(
        &self,
        topic: &Topic<M, K, R>,
        messages: &[(K, M)],
        purpose: Purpose,
    ) -> impl Future<Output = Replies<u32>> + Send + use<M, K, R> {
        let count = messages.len();
        self.spread(topic, messages, purpose).map(move |heard| match heard {
            Ok(heard) => Replies::from_outcomes(heard.counts()),
            Err(refusal) => Replies::from_outcomes(vec![Err(refusal); count]),
        })
    }

    pub fn ask<M: DeviceData, K: DeviceKey, R: DeviceData>(
        &self,
        topic: &Topic<M, K, R>,
        messages: &[(K, M)],
    ) -> impl Future<Output = Answers<R>> + Send + use<M, K, R> {
        let count = messages.len();
        self.spread(topic, messages, Purpose::Ask(R::SIZE > 0)).map(move |heard| match heard {
            Ok(heard) if heard.fan_out.subscribers.len() == 1 && !heard.fan_out.is_many(0) => {
                Answers::of_one(replies(&heard.gathered))
            }
            Ok(heard) => {
                let mut asks: Vec<_> = (0..count).map(|_| Vec::new()).collect();
                heard.each(|ask, place, outcome| {
                    asks[ask].push((place, outcome.and_then(load::<R>)))
                });
                Answers::gathered(asks.into_iter().map(|mut answers| {
                    answers.sort_by_key(|(place, _)| *place);
                    answers.into_iter().map(|(_, answer)| answer).collect()
                }))
            }
            Err(refusal) => Answers::refused(count, refusal),
        })
    }

    /// The subscribers that a message would have now. Each node's streams are one.
    pub fn subscribers<M: DeviceData, K: DeviceKey, R: DeviceData>(
        &self,
        topic: &Topic<M, K, R>,
    ) -> Result<Arc<[Subscriber]>, CallError> {
        let types = crate::envelope::topic_types([
            TypeInfo::of::<M>(),
            TypeInfo::of::<K>(),
            TypeInfo::of::<R>(),
        ]);
        let admitted = self.node.hosts.site.runtime.admit_topic(topic, false);
        let subscribers = admitted.map_err(CallErrorKind::Topic);
        let subscribers =
            subscribers.and_then(|()| self.node.interests.subscribers(topic.name(), types));
        subscribers.map_err(|kind| CallError::new(kind, Outcome::DidNotRun, topic.name()))
    }

    fn spread<M: DeviceData, K: DeviceKey, R: DeviceData>(
        &self,
        topic: &Topic<M, K, R>,
        messages: &[(K, M)],
        purpose: Purpose,
    ) -> impl Future<Output = Result<Heard, CallError>> + Send + use<M, K, R> {
        let fits = |subscribers: Arc<[Subscriber]>| {
            let each: usize = subscribers.iter().map(Subscriber::messages).sum();
            let full = CallErrorKind::Overloaded(Overload::Waiting);
            match each.saturating_mul(messages.len()) {
                0 => self.node.hosts.site.runtime.count_unheard(messages.len()),
                1..=MOST_FANNED_OUT => {}
                _ => return Err(CallError::new(full, Outcome::DidNotRun, topic.name())),
            }
            if purpose == Purpose::Accept {
                return Ok(subscribers.iter().filter(|it| it.stored.is_none()).cloned().collect());
            }
            Ok(subscribers)
        };
        let subscribers = match self.subscribers(topic).and_then(fits) {
            Ok(subscribers) => subscribers,
            Err(refusal) => return ready(Err(refusal)).left_future(),
        };
        self.node.hosts.site.runtime.count_published(topic.name(), messages.len());
        let (count, mut batch, mut origins) = (messages.len(), Batch::default(), Vec::new());
        let keys = Blobs::filled(count, K::SIZE, |at, room| messages[at].0.store(room));
        let values = Blobs::filled(count, M::SIZE, |at, room| messages[at].1.store(room));
        let fan_out = FanOut::new(&mut batch, subscribers, purpose);
        let published = |number| (keys.get(number), values.get(number));
        fan_out.add(&mut batch, count, published, |number, place| origins.push((number, place)));
        self.send(batch)
            .map(move |gathered| Ok(Heard { fan_out, origins, gathered, count }))
            .right_future()
    }
}

impl FanOut {
    /// Shows the outcomes that stand behind one message of a batch.
    pub fn open(
        &self,
        place: usize,
        outcome: Result<&[u8], &CallError>,
        mut show: impl FnMut(Result<&[u8], CallError>),
    ) {
        match outcome {
            Ok(bytes) if self.is_many(place) => match portable::from_bytes::<Outcomes>(bytes) {
                Some(many) if many.count().is_some() => {
                    many.iter().for_each(|outcome| show(outcome.map_err(Clone::clone)));
                }
                _ => show(Err(garbled())),
            },
            _ => show(outcome.map_err(Clone::clone)),
        }
    }
}

impl Heard {
    /// Shows each outcome, with the published message's number and the subscriber's place.
    fn each(&self, mut show: impl FnMut(usize, usize, Result<&[u8], CallError>)) {
        for (&(number, place), outcome) in self.origins.iter().zip(self.gathered.in_order()) {
            self.fan_out.open(place, outcome, |outcome| show(number, place, outcome));
        }
    }

    /// For each message its number of subscribers, or its first failure.
    fn counts(&self) -> Vec<Result<u32, CallError>> {
        let places = 0..self.fan_out.subscribers.len();
        let is_alone = places.len() == 1 && !self.fan_out.is_many(0);
        let grains = places.filter(|&place| !self.fan_out.counts_each(place)).count();
        let mut counts = vec![Ok(grains as u32); self.count];
        self.each(|number, place, outcome| match (&mut counts[number], outcome) {
            (Ok(count), Ok(_)) => *count += u32::from(self.fan_out.counts_each(place)),
            (first @ Ok(_), Err(error)) if error.outcome() == Outcome::DidNotRun && !is_alone => {
                *first =
                    Err(CallError::new(error.kind().clone(), Outcome::MayHaveRun, error.target()));
            }
            (first @ Ok(_), Err(error)) => *first = Err(error),
            (Err(_), _) => {}
        });
        counts
    }
}
