//! Several nodes and their store in one thread, around the real [`Inbox`]. A seed decides the order of
//! all steps, and where nodes crash, shards move, requests are late and answers are lost.
//!
//! The store checks each commit: a receiver takes in each sender's messages once, and in order. At the
//! end nothing may be left. `WARPGRAIN_SEEDS` says how many seeds to run.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;

use super::inbox::{Inbox, Read, Written};
use crate::envelope::RecordKey;

const NODES: usize = 3;
const SHARDS: usize = 3;
/// A grain's shard is its number modulo [`SHARDS`].
const GRAINS: usize = 6;

/// A step of the protocol that a test leaves out, to see that the checks notice.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Bug {
    SequenceNotRaised,
    UnsureCommitNotStopped,
    RemovalNotNoted,
    NoFence,
}

#[derive(Clone, Copy, Debug)]
struct Message {
    from: usize,
    to: usize,
    number: u32,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct State {
    sent: [u32; GRAINS],
    heard: [u32; GRAINS],
}

#[derive(Clone)]
struct Commit {
    grain: usize,
    epoch: u64,
    /// The version of the grain's record that it replaces.
    version: u64,
    takes_in: Option<(RecordKey, Message)>,
    sends: (RecordKey, Message),
}

#[derive(Default)]
struct Store {
    epochs: [u64; SHARDS],
    grains: [(u64, State); GRAINS],
    /// None is a tombstone.
    outbox: BTreeMap<RecordKey, Option<Message>>,
    fault: Option<String>,
}

impl Store {
    fn apply(&mut self, commit: &Commit, bug: Option<Bug>) -> bool {
        let (version, state) = &mut self.grains[commit.grain];
        let is_fenced =
            self.epochs[commit.grain % SHARDS] != commit.epoch && bug != Some(Bug::NoFence);
        if is_fenced || *version != commit.version || self.outbox.contains_key(&commit.sends.0) {
            return false;
        }
        *version += 1;
        if let Some((key, message)) = commit.takes_in {
            self.outbox.remove(&key);
            state.heard[message.from] += 1;
            if state.heard[message.from] != message.number {
                self.fault.get_or_insert(format!(
                    "{message:?} came as number {}",
                    state.heard[message.from]
                ));
            }
        }
        let (key, message) = commit.sends;
        if message.number > 0 {
            state.sent[message.to] += 1;
            self.outbox.insert(key, Some(message));
        }
        true
    }
}

/// How far a grain's commit has come.
enum Turn {
    Sent(Commit),
    Answered(Commit, bool),
    Unsure(Commit),
    /// It waits until a read that begins after this many has ended.
    Reading(u64),
}

enum Reading {
    Begun(Read),
    Listed(Read, Vec<RecordKey>),
    Wanted(Read, Vec<RecordKey>),
    Fetched(Read, Vec<(RecordKey, Message)>),
}

struct Node {
    inbox: Inbox<Message>,
    source: u64,
    sequence: u64,
    /// For each shard that it believes to be its own: the epoch, and the read that opens it.
    terms: [Option<(u64, u64)>; SHARDS],
    mailboxes: [VecDeque<(RecordKey, Message)>; GRAINS],
    turns: [Option<Turn>; GRAINS],
    reading: Option<Reading>,
    reads_begun: u64,
    reads_ended: u64,
}

impl Node {
    /// Its clock may be far from the others'.
    fn new(random: &mut Rng) -> Self {
        let (terms, mailboxes, turns) = Default::default();
        let (inbox, source, sequence) = (Inbox::default(), random.u64(..), random.u64(..10_000));
        Self {
            inbox,
            source,
            sequence,
            terms,
            mailboxes,
            turns,
            reading: None,
            reads_begun: 0,
            reads_ended: 0,
        }
    }

    fn is_busy_in(&self, shard: usize) -> bool {
        (shard..GRAINS).step_by(SHARDS).any(|grain| self.turns[grain].is_some())
    }

    fn close(&mut self, shard: usize) {
        self.terms[shard] = None;
        self.inbox.close(shard);
        for grain in (shard..GRAINS).step_by(SHARDS) {
            for (key, _) in self.mailboxes[grain].drain(..) {
                self.inbox.release(key, false);
            }
        }
    }

    fn read(&mut self, store: &Store) {
        self.reading = match self.reading.take() {
            None => {
                self.reads_begun += 1;
                Some(Reading::Begun(self.inbox.begin_read()))
            }
            // As in a lone silo, whose scan gives keys and values at once.
            Some(Reading::Begun(read)) if self.reads_begun.is_multiple_of(2) => {
                let all = store.outbox.iter().filter_map(|(key, it)| Some((*key, (*it)?)));
                Some(Reading::Fetched(read, all.collect()))
            }
            Some(Reading::Begun(read)) => {
                Some(Reading::Listed(read, store.outbox.keys().copied().collect()))
            }
            Some(Reading::Listed(read, mut keys)) => {
                keys.retain(|&key| self.inbox.wants(&read, key));
                Some(Reading::Wanted(read, keys))
            }
            Some(Reading::Wanted(read, keys)) => {
                let found =
                    keys.into_iter().filter_map(|key| Some((key, (*store.outbox.get(&key)?)?)));
                Some(Reading::Fetched(read, found.collect()))
            }
            Some(Reading::Fetched(read, found)) => {
                for (key, message) in self.inbox.fetched(&read, found) {
                    self.mailboxes[message.to].push_back((key, message));
                }
                self.reads_ended = self.reads_begun;
                None
            }
        }
    }
}

struct World {
    random: Rng,
    bug: Option<Bug>,
    store: Store,
    nodes: Vec<Node>,
    /// Commits that nobody waits for any more, and that may still arrive.
    late: Vec<Commit>,
    /// Whether grains still send, and faults still happen.
    is_wild: bool,
}

impl World {
    fn step(&mut self) {
        let node = self.random.usize(..NODES);
        let shard = self.random.usize(..SHARDS);
        match self.random.u8(..100) {
            0 if self.is_wild && self.random.u8(..4) == 0 => self.crash(node),
            1 if self.is_wild => self.take(node, shard),
            2..=3 if !self.late.is_empty() => {
                let commit = self.late.swap_remove(self.random.usize(..self.late.len()));
                self.store.apply(&commit, self.bug);
            }
            4..=9 => self.follow_lease(node, shard),
            10..=39 => self.nodes[node].read(&self.store),
            _ => {
                let grain = self.random.usize(..GRAINS);
                self.advance(node, grain);
            }
        }
    }

    fn crash(&mut self, node: usize) {
        let dead = std::mem::replace(&mut self.nodes[node], Node::new(&mut self.random));
        for turn in dead.turns.into_iter().flatten() {
            if let Turn::Sent(commit) = turn {
                self.late.push(commit);
            }
        }
    }

    /// A node notices late that it has lost a shard, and takes one that nobody has.
    fn follow_lease(&mut self, node: usize, shard: usize) {
        let is_current =
            |node: &Node| node.terms[shard].is_some_and(|it| it.0 == self.store.epochs[shard]);
        if !self.nodes.iter().any(is_current) {
            self.take(node, shard);
        } else if self.nodes[node].terms[shard].is_some() && !is_current(&self.nodes[node]) {
            self.nodes[node].close(shard);
        }
    }

    fn take(&mut self, node: usize, shard: usize) {
        // A shard that has a turn under way changes hands only if its node's whole lease ends.
        for owner in self.nodes.iter().filter(|it| it.is_busy_in(shard)) {
            let is_current =
                |at: &usize| owner.terms[*at].is_some_and(|it| it.0 == self.store.epochs[*at]);
            let lost = Vec::from_iter((0..SHARDS).filter(is_current));
            if lost.contains(&shard) {
                lost.into_iter().for_each(|at| self.store.epochs[at] += 1);
            }
        }
        let node = &mut self.nodes[node];
        node.close(shard);
        if node.is_busy_in(shard) {
            return;
        }
        self.store.epochs[shard] += 1;
        if self.bug != Some(Bug::SequenceNotRaised) {
            let last = self.store.outbox.keys().map(|key| key.sequence + 1).max();
            node.sequence = node.sequence.max(last.unwrap_or(0));
        }
        node.inbox.open(shard);
        node.terms[shard] = Some((self.store.epochs[shard], node.reads_begun + 1));
    }

    fn advance(&mut self, node: usize, grain: usize) {
        let turn = match self.nodes[node].turns[grain].take() {
            None => self.begin(node, grain).map(Turn::Sent),
            Some(Turn::Sent(commit)) => Some(match self.random.u8(..20) {
                0 if self.is_wild && commit.sends.1.number > 0 => {
                    self.late.push(commit.clone());
                    Turn::Unsure(commit)
                }
                1 if self.is_wild && commit.sends.1.number > 0 => {
                    self.store.apply(&commit, self.bug);
                    Turn::Unsure(commit)
                }
                _ => {
                    let is_applied = self.store.apply(&commit, self.bug);
                    Turn::Answered(commit, is_applied)
                }
            }),
            Some(Turn::Answered(commit, is_applied)) => self.end(node, &commit, Some(is_applied)),
            Some(Turn::Unsure(commit)) => {
                if self.bug != Some(Bug::UnsureCommitNotStopped) {
                    self.store.outbox.entry(commit.sends.0).or_insert(None);
                }
                self.end(node, &commit, None)
            }
            Some(Turn::Reading(read)) => {
                (self.nodes[node].reads_ended < read).then_some(Turn::Reading(read))
            }
        };
        self.nodes[node].turns[grain] = turn;
    }

    fn begin(&mut self, node: usize, grain: usize) -> Option<Commit> {
        let node = &mut self.nodes[node];
        let (epoch, _) =
            node.terms[grain % SHARDS].filter(|(_, read)| *read <= node.reads_ended)?;
        let takes_in = node.mailboxes[grain].pop_front();
        let sends = self.is_wild && self.random.u8(..3) > u8::from(takes_in.is_none());
        if takes_in.is_none() && !sends {
            return None;
        }
        let ((version, state), to) = (self.store.grains[grain], self.random.usize(..GRAINS));
        let message =
            Message { from: grain, to, number: if sends { state.sent[to] + 1 } else { 0 } };
        node.sequence += 1;
        let key = RecordKey {
            shard: (to % SHARDS) as u16,
            is_new: true,
            sequence: node.sequence,
            source: node.source,
        };
        if sends {
            node.inbox.writing(key);
        }
        Some(Commit { grain, epoch, version, takes_in, sends: (key, message) })
    }

    /// Acts on a commit's outcome, which only a read may know.
    fn end(&mut self, node: usize, commit: &Commit, is_applied: Option<bool>) -> Option<Turn> {
        let (node, (key, message)) = (&mut self.nodes[node], commit.sends);
        if let Some((key, taken)) = commit.takes_in {
            let is_there = matches!(self.store.outbox.get(&key), Some(Some(_)));
            if is_applied.unwrap_or(!is_there) {
                node.inbox.release(key, self.bug != Some(Bug::RemovalNotNoted));
            } else if node.terms[commit.grain % SHARDS].is_some() {
                node.mailboxes[commit.grain].push_front((key, taken));
            } else {
                node.inbox.release(key, false);
            }
        }
        if message.number == 0 {
            return None;
        } else if is_applied == Some(false) {
            node.inbox.not_written(key);
            return None;
        }
        match node.inbox.written(key, is_applied.map(|_| message)) {
            Written::Due(message) => node.mailboxes[message.to].push_back((key, message)),
            Written::NeedsRead => return Some(Turn::Reading(node.reads_begun + 1)),
            Written::Elsewhere => {}
        }
        None
    }
}

/// Gives how many messages arrived, or what went wrong.
fn run(seed: u64, bug: Option<Bug>) -> Result<u32, String> {
    let mut random = Rng::with_seed(seed);
    let nodes = (0..NODES).map(|_| Node::new(&mut random)).collect();
    let mut world =
        World { random, bug, store: Store::default(), nodes, late: Vec::new(), is_wild: true };
    (0..1500).for_each(|_| world.step());
    world.is_wild = false;
    for _ in 0..100 {
        (0..200).for_each(|_| world.step());
        let Store { grains, outbox, fault, .. } = &world.store;
        if let Some(fault) = fault {
            return Err(fault.clone());
        }
        let has_arrived =
            |from: usize, to: usize| grains[from].1.sent[to] == grains[to].1.heard[from];
        if outbox.values().all(Option::is_none)
            && (0..GRAINS * GRAINS).all(|it| has_arrived(it / GRAINS, it % GRAINS))
        {
            return Ok(grains.iter().flat_map(|(_, state)| state.heard).sum());
        }
    }
    Err("some messages never arrive".to_owned())
}

#[test]
fn each_message_takes_effect_once_and_in_order() {
    let seeds = std::env::var("WARPGRAIN_SEEDS").map_or(500, |seeds| seeds.parse().unwrap());
    let run = |seed| run(seed, None).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
    let arrived: u64 = (0..seeds).map(run).map(u64::from).sum();
    assert!(arrived > 10 * seeds, "only {arrived} messages were sent");
}

#[test]
fn planted_bugs_are_caught() {
    for bug in
        [Bug::SequenceNotRaised, Bug::UnsureCommitNotStopped, Bug::RemovalNotNoted, Bug::NoFence]
    {
        assert!((0..20_000).any(|seed| run(seed, Some(bug)).is_err()), "{bug:?} goes unnoticed");
    }
}
