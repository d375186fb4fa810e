//! Puts a topic's messages into a batch, with a message for each subscriber.

use std::sync::Arc;

use super::{Reach, Subscriber};
use crate::cluster::wire::Verb;
use crate::cluster::wire::{Batch, Callee, Kind};

/// What a publisher waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// That the resident subscribers have had their turns, and the others have it in their queues.
    Publish,
    /// Only that each has a place for it: the message has been accepted already.
    Accept,
    /// Each subscriber's turn, and with `true` its reply.
    Ask(bool),
}

/// A topic's subscribers in one batch.
pub struct FanOut {
    pub subscribers: Arc<[Subscriber]>,
    /// Their places, by grain type: order matters only within one, and long runs are quick.
    groups: Vec<Vec<usize>>,
    /// The place of each one's callee in the batch.
    callees: Vec<usize>,
}

impl FanOut {
    pub fn new(batch: &mut Batch, subscribers: Arc<[Subscriber]>, purpose: Purpose) -> Self {
        let (mut groups, mut callees) = (Vec::<Vec<usize>>::new(), Vec::new());
        for (place, Subscriber { callee, reach, .. }) in subscribers.iter().enumerate() {
            let one_way = match purpose {
                Purpose::Publish => callee.kind == Kind::Host || *reach == Reach::Streams,
                Purpose::Accept => true,
                Purpose::Ask(_) => false,
            };
            let reply = callee.reply.filter(|_| purpose == Purpose::Ask(true));
            let accepts = purpose == Purpose::Accept && callee.verb == Verb::Call;
            let verb = if accepts { Verb::Accept } else { callee.verb };
            let callee = Callee { verb, one_way, reply, ..callee.clone() };
            let alike = |group: &&mut Vec<usize>| {
                let other = &subscribers[group[0]].callee;
                (other.verb, other.kind, &other.grain) == (callee.verb, callee.kind, &callee.grain)
            };
            match groups.iter_mut().find(alike) {
                Some(group) => group.push(place),
                None => groups.push(vec![place]),
            }
            callees.push(batch.callees.iter().position(|it| *it == callee).unwrap_or_else(|| {
                batch.callees.push(callee);
                batch.callees.len() - 1
            }));
        }
        Self { subscribers, groups, callees }
    }

    /// Adds `count` published messages, each a key and a value. For each message of the batch,
    /// `note` is given the published one's number and the subscriber's place.
    pub fn add<'a>(
        &self,
        batch: &mut Batch,
        count: usize,
        published: impl Fn(usize) -> (&'a [u8], &'a [u8]),
        mut note: impl FnMut(usize, usize),
    ) {
        if self.groups.is_empty() {
            return;
        }
        let arguments: Vec<_> = (0..count).map(|it| batch.add_argument(published(it).1)).collect();
        for group in &self.groups {
            for (number, &argument) in arguments.iter().enumerate() {
                let key = published(number).0;
                for &place in group {
                    let mut add = |key: &[u8]| {
                        batch.add(self.callees[place], key, argument);
                        note(number, place);
                    };
                    match &self.subscribers[place].reach {
                        Reach::Keyed | Reach::Streams => add(key),
                        Reach::KeyedByParts(parts) => add(&parts.encode(key)),
                        Reach::One(own) => add(own),
                        Reach::All => (0..=u8::MAX).for_each(|shard| add(&[shard])),
                    }
                }
            }
        }
    }

    /// Whether a subscriber's reply is the outcomes of many.
    pub fn is_many(&self, place: usize) -> bool {
        matches!(self.subscribers[place].reach, Reach::All | Reach::Streams)
    }

    /// Whether each of those counts as a subscriber.
    pub fn counts_each(&self, place: usize) -> bool {
        self.subscribers[place].reach == Reach::Streams
    }
}
