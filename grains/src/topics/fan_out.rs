//! Puts a topic's messages into one batch for its subscribers, and sorts out what they say.
//!
//! They share each message's bytes, so it goes over each link once. A grain gets it as it gets a call:
//! once, and in order.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use futures::FutureExt;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome, Overload};

use super::Topics;
use super::named::{Verdict, offer_at};
use crate::directory::{Grains, Interest, Published, Reach, Subscriber};
use crate::envelope::{Address, Kind};
use crate::format::SHARDS;
use crate::router::{Batch, Callee, Each, Gathered, Outcomes, Source, Verb, garbled, load};
use crate::value::portable;

/// What a publisher waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    /// That the resident subscribers have had their turns, and the others have it in their queues.
    Publish,
    /// Only that each has a place for it: the message has been accepted already.
    Accept,
    /// The same for what a step has published, which no queue refuses.
    Step,
    /// As `Accept`, but that place must be in the mailbox itself.
    Pump,
    /// Each subscriber's turn, and its reply.
    Ask,
}

/// What became of some published messages.
pub(super) struct Heard {
    topic: Arc<str>,
    count: usize,
    members: Vec<Arc<Interest>>,
    /// For each member, the verb by which it was sent to and whether its turn was asked for.
    ways: Vec<(Verb, bool)>,
    /// For each message of the batch, the published ones' numbers and the member's place.
    origins: Vec<(Range<u32>, u32)>,
    gathered: Gathered,
}

/// What one grain or stream has said, after its subscriber's place.
pub(super) type Said = (usize, Result<Vec<u8>, CallError>);

impl Topics {
    /// How many messages a batch has for each published one.
    pub(super) fn copies(&self, members: &[Arc<Interest>]) -> usize {
        let is_by_shard = |it: &Interest| {
            !self.router.is_alone() && it.grains().is_some_and(|it| it.reach == Reach::All)
        };
        members.iter().map(|member| if is_by_shard(member) { SHARDS } else { 1 }).sum()
    }

    /// Sends at once. `recovered` says whether a stored message or a tick has caused the messages.
    pub(super) fn fan_out(
        self: &Arc<Self>,
        published: &Published,
        members: Vec<Arc<Interest>>,
        purpose: Purpose,
        (source, recovered): (Source, bool),
    ) -> impl Future<Output = Heard> + Send + use<> {
        let (mut batch, mut origins, count) = (Batch::default(), Vec::new(), published.len());
        (batch.terms.published, batch.terms.recovered) = (purpose != Purpose::Pump, recovered);
        batch.terms.is_of_step = purpose == Purpose::Step;
        // Order matters only within one grain type or queue, and long runs are quick.
        let (mut groups, mut group_of) = (Vec::<Vec<usize>>::new(), HashMap::default());
        let mut callees = Vec::with_capacity(members.len());
        let mut known = HashMap::default();
        for (place, member) in members.iter().enumerate() {
            let callee = self.callee(member, published, purpose);
            let name = member.grains().map(|it| (it.address.kind, &*it.address.grain));
            let group = *group_of.entry((callee.verb, name)).or_insert(groups.len());
            groups.resize_with(groups.len().max(group + 1), Vec::new);
            groups[group].push(place);
            callees.push(*known.entry(callee).or_insert_with_key(|callee| {
                batch.callees.push(callee.clone());
                batch.callees.len() - 1
            }));
        }
        let has_others = members.iter().any(|member| member.named_stream().is_none());
        let arguments = Vec::from_iter(
            (0..count).filter(|_| has_others).map(|it| batch.add_argument(published.get(it).1)),
        );
        for group in groups {
            if members[group[0]].named_stream().is_some() {
                for (numbers, page) in published.pages() {
                    let page = batch.add_argument(&page);
                    for &place in &group {
                        batch.add(
                            callees[place],
                            members[place].named_stream().expect("its type's are"),
                            page,
                        );
                        origins.push((numbers.start as u32..numbers.end as u32, place as u32));
                    }
                }
                continue;
            }
            let is_queue = matches!(batch.callees[callees[group[0]]].verb, Verb::Queue { .. });
            for (number, &argument) in (0..).zip(&arguments) {
                let key = published.get(number as usize).0;
                for &place in &group {
                    let mut add = |key: &[u8]| {
                        batch.add(callees[place], key, argument);
                        origins.push((number..number + 1, place as u32));
                    };
                    match members[place]
                        .grains()
                        .filter(|_| !is_queue)
                        .map(|it| published.form.key_for(it, key))
                    {
                        None => add(key),
                        Some(Some(key)) => add(&key),
                        Some(None) if self.router.is_alone() => add(&[]),
                        Some(None) => (0..=u8::MAX).for_each(|shard| add(&[shard])),
                    }
                }
            }
        }
        let ways = callees
            .iter()
            .map(|&callee| (batch.callees[callee].verb, purpose == Purpose::Ask))
            .collect();
        drop(group_of);
        let topic = published.topic.clone();
        self.router.send(batch, source).map(move |gathered| Heard {
            topic,
            count,
            members,
            ways,
            origins,
            gathered,
        })
    }

    fn callee(
        self: &Arc<Self>,
        member: &Arc<Interest>,
        published: &Published,
        purpose: Purpose,
    ) -> Callee {
        let (form, is_asked) = (&published.form, purpose == Purpose::Ask);
        let is_accepted = matches!(purpose, Purpose::Accept | Purpose::Step | Purpose::Pump);
        let reply = Some(form.reply).filter(|_| is_asked && form.has_reply);
        let (node, number) = match &member.subscriber {
            Subscriber::Stream { node, number } => (*node, *number),
            // Only a silo that has shut down can make no queue, and then the grains refuse too.
            Subscriber::Grains(grains) => match self.queue_of(member, form) {
                Ok(Some(number)) => (None, number),
                _ => {
                    let Grains { address, reach, .. } = grains;
                    let verb = match reach {
                        Reach::Pages(_) if !is_accepted => return offer_at(address),
                        Reach::All => Verb::CallAll,
                        _ if is_accepted => Verb::Accept,
                        _ => Verb::Call,
                    };
                    let one_way = is_accepted || (!is_asked && address.kind == Kind::Host);
                    return Callee { reply, one_way, ..Callee::at(verb, form.address_for(grains)) };
                }
            },
        };
        let (grain, method) = (published.topic.to_string(), String::new());
        let address =
            Address { kind: Kind::Host, grain, method, key: form.key, argument: form.message };
        Callee {
            reply,
            one_way: !is_asked,
            ..Callee::at(Verb::Queue { node, number, is_accepted }, address.into())
        }
    }
}

/// One thing that a subscriber has said of a published message.
enum Word<'a> {
    /// With its grain's key, if the subscriber is many.
    Answer(&'a [u8], Result<&'a [u8], CallError>),
    /// Its stream has ended.
    Gone,
}

impl Heard {
    /// Shows each word, with the published message's number and the member's place.
    fn each(&self, mut show: impl FnMut(usize, usize, Word<'_>)) {
        for ((numbers, place), outcome) in self.origins.iter().zip(self.gathered.in_order()) {
            let (numbers, place) = (numbers.start as usize..numbers.end as usize, *place as usize);
            let (number, (verb, is_asked)) = (numbers.start, self.ways[place]);
            let mut answer = |key: &[u8], it: Result<&[u8], &CallError>| {
                show(number, place, Word::Answer(key, it.map_err(Clone::clone)))
            };
            match (outcome, verb) {
                (Err(error), _) => {
                    numbers.for_each(|it| show(it, place, Word::Answer(&[], Err(error.clone()))))
                }
                (Ok(verdict), Verb::Call) if self.members[place].named_stream().is_some() => {
                    let taken =
                        load::<Verdict>(verdict).map_or(0, |verdict| verdict.taken as usize);
                    let full = || {
                        CallError::new(
                            CallErrorKind::Overloaded(Overload::Receiver),
                            Outcome::DidNotRun,
                            &*self.topic,
                        )
                    };
                    numbers
                        .skip(taken)
                        .for_each(|it| show(it, place, Word::Answer(&[], Err(full()))));
                }
                (Ok([]), Verb::Queue { .. }) => show(number, place, Word::Gone),
                (Ok(bytes), Verb::Queue { .. }) if is_asked => {
                    match portable::from_bytes::<Outcomes>(bytes).filter(|it| it.count().is_some())
                    {
                        Some(outcomes) => outcomes.iter().for_each(|outcome| answer(&[], outcome)),
                        None => answer(&[], Err(&garbled())),
                    }
                }
                (Ok(bytes), Verb::CallAll) => match Each::read(bytes) {
                    Ok(each) => each
                        .keys
                        .iter()
                        .zip(each.outcomes.iter())
                        .for_each(|(key, it)| answer(key, it)),
                    Err(error) => answer(&[], Err(&error)),
                },
                (Ok(reply), _) if is_asked => answer(&[], Ok(reply)),
                (Ok(_), _) => {}
            }
        }
    }

    /// For each message its number of subscribers, or its first failure. It had `others` too.
    pub fn counts(&self, others: usize) -> Vec<Result<u32, CallError>> {
        let total = self.members.len() + others;
        let is_alone = total == 1 && self.ways.iter().all(|way| way.0 != Verb::CallAll);
        let mut counts = vec![Ok(total as u32); self.count];
        self.each(|number, _, word| match (&mut counts[number], word) {
            (Ok(count), Word::Gone) => *count -= 1,
            (first @ Ok(_), Word::Answer(_, Err(error))) => {
                *first = Err(if is_alone { error } else { of_many(error) })
            }
            _ => {}
        });
        counts
    }

    /// For each message what was said, in the order of the subscribers and then of their grains' keys,
    /// read as little-endian numbers.
    pub fn answers(&self) -> Vec<Vec<Said>> {
        let mut all = vec![Vec::new(); self.count];
        self.each(|number, place, word| {
            if let Word::Answer(key, answer) = word {
                all[number].push((
                    place,
                    Vec::from_iter(key.iter().rev().copied()),
                    answer.map(<[u8]>::to_vec),
                ));
            }
        });
        all.iter_mut().for_each(|said| said.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1))));
        all.into_iter().map(|said| said.into_iter().map(|it| (it.0, it.2)).collect()).collect()
    }

    pub fn errors(&self) -> Vec<CallError> {
        let mut errors = Vec::new();
        self.each(|_, _, word| {
            if let Word::Answer(_, Err(error)) = word {
                errors.push(error);
            }
        });
        errors
    }

    /// The ways to wait for the queues that have taken accepted messages beyond their capacity.
    pub fn overfull_queues(&self) -> Vec<Verb> {
        let said = self
            .origins
            .iter()
            .map(|(_, place)| self.ways[*place as usize].0)
            .zip(self.gathered.in_order());
        let mut queues = Vec::from_iter(said.filter_map(|said| match said {
            (Verb::Queue { node, number, is_accepted: true }, Ok([1])) => {
                Some(Verb::Room { node, number })
            }
            _ => None,
        }));
        queues.dedup();
        queues
    }

    /// The named streams that have taken messages beyond their capacity.
    pub fn overfull(&self) -> Vec<Arc<Interest>> {
        if self.members.iter().all(|member| member.named_stream().is_none()) {
            return Vec::new();
        }
        let said = self
            .origins
            .iter()
            .map(|(_, place)| &self.members[*place as usize])
            .zip(self.gathered.in_order());
        let is_over = |bytes: &[u8]| load::<Verdict>(bytes).is_ok_and(|verdict| verdict.is_over);
        let over = said
            .filter(|(member, said)| member.named_stream().is_some() && said.is_ok_and(is_over));
        over.map(|(member, _)| member.clone()).collect()
    }
}

/// One subscriber's failure says nothing of the others.
pub(super) fn of_many(error: CallError) -> CallError {
    match error.outcome() {
        Outcome::DidNotRun => {
            CallError::new(error.kind().clone(), Outcome::MayHaveRun, error.target())
        }
        _ => error,
    }
}
