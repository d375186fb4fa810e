//! Messages that travel together, in order.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Callee;
use crate::envelope::Blobs;

/// What all messages of a batch carry.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    /// The request context.
    pub request: Vec<(String, String)>,
    /// Whether they pass the filters of the grain's silo.
    pub filtered: bool,
    /// Whether a turn has sent it, so that a node which shuts down still takes it.
    pub from_turn: bool,
    /// Whether a step has published them.
    pub is_of_step: bool,
    /// Joins the spans of the two nodes, or is 0.
    pub hop: u64,
    /// If they are for host grains, the number by which their sender can name them later. It is odd
    /// if a turn sent them.
    pub call: u64,
    /// Whether the batch is one message, whose sender claims the reply if it moves with its shard.
    pub claims: bool,
    /// Whether they are a topic's, whose publisher need not wait for room in mailboxes.
    pub published: bool,
    /// Whether a stored message or a tick has caused them.
    pub recovered: bool,
    /// The id of a cut of `settle` after which their cause began, or 0.
    pub after: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    pub terms: Terms,
    pub callees: Vec<Callee>,
    /// For each stretch of messages with one callee, its place among the callees and their number.
    runs: Vec<(u32, u32)>,
    /// One for each message.
    keys: Blobs,
    arguments: Blobs,
    /// The argument of each message, since a publish has one for all its subscribers. Empty while
    /// each message has its own.
    picks: Vec<u32>,
}

/// Messages of a batch that follow each other, and have one callee.
#[derive(Clone)]
pub struct Run<'a> {
    pub callee: &'a Callee,
    pub batch: &'a Batch,
    pub messages: Range<usize>,
}

impl<'a> Run<'a> {
    /// Each message's key and argument.
    pub fn iter(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let batch = self.batch;
        self.messages.clone().map(|message| batch.message(message))
    }
}

impl Batch {
    /// Messages to one callee, each with its own argument.
    #[cfg(feature = "cluster")]
    pub fn of(callee: Callee, keys: Blobs, arguments: Blobs) -> Self {
        let runs = vec![(0, keys.len() as u32)];
        Self { callees: vec![callee], runs, keys, arguments, ..Self::default() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// About the memory that it takes.
    #[cfg(feature = "cluster")]
    pub fn weight(&self) -> usize {
        self.keys.bytes() + self.arguments.bytes() + crate::limits::MESSAGE_WEIGHT * self.len()
    }

    /// Whether it is an order between the nodes of a step. One that was refused for lack of room would break the step.
    #[cfg(feature = "cluster")]
    pub fn is_of_step(&self) -> bool {
        self.callees.iter().any(|it| matches!(it.verb, super::Verb::Chore(_, super::Chore::Step)))
    }

    /// A message's key and argument.
    #[inline]
    pub fn message(&self, message: usize) -> (&[u8], &[u8]) {
        (self.keys.get(message), self.arguments.get(self.pick(message)))
    }

    /// The number of a message's argument.
    #[inline]
    pub fn pick(&self, message: usize) -> usize {
        self.picks.get(message).map_or(message, |&pick| pick as usize)
    }

    /// Adds an argument for messages to come, and gives its number.
    pub fn add_argument(&mut self, argument: &[u8]) -> usize {
        self.arguments.push(argument);
        self.arguments.len() - 1
    }

    /// Adds a message for the callee and the argument with these numbers.
    #[inline]
    pub fn add(&mut self, callee: usize, key: &[u8], argument: usize) {
        match self.runs.last_mut() {
            Some((last, count)) if *last as usize == callee => *count += 1,
            _ => self.runs.push((callee as u32, 1)),
        }
        if argument != self.len() || !self.picks.is_empty() {
            self.picks.extend(self.picks.len() as u32..self.keys.len() as u32);
            self.picks.push(argument as u32);
        }
        self.keys.push(key);
    }

    pub fn runs(&self) -> impl Iterator<Item = Run<'_>> {
        self.runs.iter().scan(0, |start, &(callee, count)| {
            let messages = *start..*start + count as usize;
            *start = messages.end;
            Some(Run { callee: &self.callees[callee as usize], batch: self, messages })
        })
    }

    /// A batch of the messages with these numbers, which rise. It has each argument once.
    pub fn select(&self, messages: &[u32]) -> Self {
        const ABSENT: usize = usize::MAX;
        let mut chosen = Self { terms: self.terms.clone(), ..Self::default() };
        let mut callees = vec![ABSENT; self.callees.len()];
        let shared = if self.picks.is_empty() { 0 } else { self.arguments.len() };
        let mut arguments = vec![ABSENT; shared];
        let (mut runs, mut callee, mut end) = (self.runs.iter(), 0, 0);
        for message in messages.iter().map(|&message| message as usize) {
            while end <= message {
                let &(next, count) = runs.next().expect("the runs cover all messages");
                (callee, end) = (next as usize, end + count as usize);
            }
            if callees[callee] == ABSENT {
                callees[callee] = chosen.callees.len();
                chosen.callees.push(self.callees[callee].clone());
            }
            let (key, argument) = self.message(message);
            let argument = match arguments.get_mut(self.pick(message)) {
                Some(known) if *known != ABSENT => *known,
                Some(new) => {
                    *new = chosen.add_argument(argument);
                    *new
                }
                None => chosen.add_argument(argument),
            };
            chosen.add(callees[callee], key, argument);
        }
        chosen
    }

    /// Whether its parts agree, as they need not in what was received.
    #[cfg(feature = "cluster")]
    pub fn is_sound(&self, most: usize) -> bool {
        let counted: u64 = self.runs.iter().map(|&(_, count)| u64::from(count)).sum();
        let picks_fit = match self.picks.len() {
            0 => self.arguments.len() >= self.len(),
            picks => {
                picks == self.len()
                    && self.picks.iter().all(|&pick| (pick as usize) < self.arguments.len())
            }
        };
        (1..=most).contains(&self.len())
            && self.arguments.len() <= most
            && counted == self.len() as u64
            && self
                .runs
                .iter()
                .all(|&(callee, count)| count > 0 && (callee as usize) < self.callees.len())
            && self.keys.is_sound()
            && self.arguments.is_sound()
            && picks_fit
    }
}

#[cfg(all(test, feature = "cluster"))]
mod tests {
    use super::*;
    use crate::envelope::Kind;
    use crate::router::Verb;

    fn spelled(batch: &Batch) -> Vec<(String, Vec<u8>, Vec<u8>)> {
        let spell = |run: Run<'_>| {
            let each =
                run.iter().map(|it| (run.callee.address.to_string(), it.0.into(), it.1.into()));
            each.collect::<Vec<_>>()
        };
        batch.runs().flat_map(spell).collect()
    }

    #[test]
    fn a_run_without_messages_is_unsound() {
        let callee = Callee::new(Verb::Call, Kind::Host, "a");
        let mut batch = Batch::of(callee, Blobs::one(vec![1]), Blobs::one(vec![2]));
        assert!(batch.is_sound(usize::MAX));
        batch.runs.push((0, 0));
        assert!(!batch.is_sound(usize::MAX));
    }

    #[test]
    fn a_selection_has_its_messages_and_each_argument_once() {
        for seed in 0..200 {
            let (mut random, mut batch) = (fastrand::Rng::with_seed(seed), Batch::default());
            batch.callees =
                ["a", "b", "c"].map(|it| Callee::new(Verb::Call, Kind::Host, it)).into();
            let mut expected = Vec::new();
            for number in 0..random.u8(1..20) {
                let argument = vec![number; random.usize(1..=1 + seed as usize % 3)];
                let pick = batch.add_argument(&argument);
                for _ in 0..random.usize(1..=1 + seed as usize % 4) {
                    let (callee, key) =
                        (random.usize(..3), vec![7; random.usize(..=seed as usize % 2)]);
                    batch.add(callee, &key, pick);
                    expected.push((
                        batch.callees[callee].address.to_string(),
                        key,
                        argument.clone(),
                    ));
                }
            }
            assert_eq!(spelled(&batch), expected);

            let chosen: Vec<u32> =
                (0..batch.len() as u32).filter(|&it| it == 0 || random.bool()).collect();
            let selection = batch.select(&chosen);
            let mut wanted: Vec<_> =
                chosen.iter().map(|&it| expected[it as usize].clone()).collect();
            assert!(selection.is_sound(usize::MAX));
            assert_eq!(spelled(&selection), wanted);
            wanted.dedup_by_key(|message| message.2[0]);
            assert_eq!(selection.arguments.len(), wanted.len());
        }
    }
}
