//! Several nodes, their database and their network in one thread, on virtual time.
//!
//! Each node runs the real logic of leases ([`Tenure`](super::membership::tenure::Tenure), with
//! placement), of moves ([`Planner`](super::shards::plan::Planner)) and of stored messages
//! ([`Inbox`](crate::durable::outbox::inbox::Inbox)). A seed decides the order of all steps, and where
//! nodes crash, freeze and leave, frames are lost, late or repeated, and answers are lost.
//!
//! A model of [transactions] runs on top.
//!
//! The [database](database) checks the promises. `WARPGRAIN_SEEDS` says how many seeds to run.

mod database;
mod grains;
mod leases;
mod node;
mod shards;
mod transactions;

use std::time::{Duration, Instant};

use fastrand::Rng;

use self::database::{Database, Write};
use self::node::Node;
use self::transactions::Frame;
use super::membership::NodeId;

const NODES: usize = 3;
const SHARDS: usize = 4;
/// A grain's shard is its number modulo [`SHARDS`].
const GRAINS: usize = 6;
const LEASE: Duration = Duration::from_secs(2);
/// The time that passes with each step.
const STEP: Duration = Duration::from_millis(2);

/// A step of the protocol that a test leaves out, to see that the checks notice.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Bug {
    SequenceNotRaised,
    UnsureCommitNotStopped,
    RemovalNotNoted,
    NoFence,
    LeaseCountedFromAnswer,
    ReleasedBeforeWritten,
    HandoffNotRemoved,
    HoldEndsWithoutVerdict,
    UnsureTransferNotDecided,
    TransferNotFenced,
    ReadingNotConfirmed,
}

/// All that is outside a node.
struct World {
    random: Rng,
    now: Instant,
    bug: Option<Bug>,
    database: Database,
    /// Writes that nobody waits for any more, and that may still arrive.
    late: Vec<Write>,
    /// Frames on their way, each of which tells a node to read the outbox.
    hints: Vec<NodeId>,
    /// Those of transactions, and the last number of a round or a hold.
    frames: Vec<Frame>,
    numbers: u64,
    /// Whether grains still send, and faults still happen.
    is_wild: bool,
    started: NodeId,
}

impl World {
    /// Whether a fault happens that comes once in so many chances.
    fn strikes(&mut self, chances: u32) -> bool {
        self.is_wild && self.random.u32(..chances) == 0
    }

    fn apply(&mut self, write: &Write) -> bool {
        self.database.apply(write, self.now, self.bug)
    }

    /// Gives whether a write was applied, unless it is late or its answer is lost.
    fn send(&mut self, write: &Write) -> Option<bool> {
        if self.strikes(20) {
            self.late.push(write.clone());
            return None;
        }
        Some(self.apply(write)).filter(|_| !self.strikes(20))
    }

    /// Hands one of the transactions' frames over, if it is due.
    fn deliver(&mut self, nodes: &mut [Node; NODES]) {
        let Some(at) = self.random.choice(0..self.frames.len()) else { return };
        let frame = self.frames.swap_remove(at);
        match nodes.iter_mut().find(|node| node.id == frame.to) {
            Some(node) if self.now < frame.due.max(node.frozen_until) => self.frames.push(frame),
            Some(node) => node.hear(self, frame),
            None => {}
        }
    }

    fn step(&mut self, nodes: &mut [Node; NODES]) {
        self.now += STEP;
        self.deliver(nodes);
        let node = &mut nodes[self.random.usize(..NODES)];
        match self.random.u8(..100) {
            0 if self.strikes(30) => std::mem::replace(node, Node::start(self)).crash(self),
            1 if self.strikes(30) => {
                node.frozen_until = self.now + LEASE * self.random.u32(..200) / 100
            }
            2 if self.strikes(12) => node.begin_leave(),
            3 if !self.late.is_empty() => {
                let write = self.late.swap_remove(self.random.usize(..self.late.len()));
                self.apply(&write);
            }
            4..=11 if !self.hints.is_empty() => {
                let to = self.hints.swap_remove(self.random.usize(..self.hints.len()));
                if self.strikes(10) {
                    self.hints.push(to);
                }
                if let Some(node) =
                    nodes.iter_mut().find(|node| node.id == to).filter(|_| !self.strikes(10))
                {
                    node.next_read = self.now;
                }
            }
            _ if self.now < node.frozen_until => {}
            _ if node.has_left() => {
                self.database.remove_node(node.id);
                *node = Node::start(self);
            }
            _ => node.step(self),
        }
    }
}

/// How much a run has done.
#[derive(Default)]
struct Totals {
    messages: u64,
    transfers: u64,
    readings: u64,
    /// States that went with their shards, and those that went with their nodes.
    carried: u64,
    lost: u64,
}

fn run(seed: u64, bug: Option<Bug>, totals: &mut Totals) -> Result<(), String> {
    let (random, now, database) = (Rng::with_seed(seed), Instant::now(), Database::new());
    let (late, hints, frames, numbers) = Default::default();
    let mut world = World {
        random,
        now,
        bug,
        database,
        late,
        hints,
        frames,
        numbers,
        is_wild: true,
        started: 0,
    };
    let mut nodes = [(); NODES].map(|()| Node::start(&mut world));
    (0..6000).for_each(|_| world.step(&mut nodes));
    world.is_wild = false;
    for _ in 0..200 {
        (0..200).for_each(|_| world.step(&mut nodes));
        let is_served = |shard| nodes.iter().any(|node| node.epoch_of(shard, world.now).is_some());
        if world.database.all_have_arrived()? && (0..SHARDS).all(is_served) {
            world.database.add_to(totals);
            return Ok(());
        }
    }
    Err("some messages never arrive, or some shard is never served".to_owned())
}

#[test]
fn messages_run_once_and_in_order_transfers_whole_and_moves_keep_states() {
    let seeds = std::env::var("WARPGRAIN_SEEDS").map_or(300, |seeds| seeds.parse().unwrap());
    let mut totals = Totals::default();
    for seed in 0..seeds {
        run(seed, None, &mut totals).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"));
    }
    let Totals { messages, transfers, readings, carried, lost } = totals;
    println!("{transfers} transfers, and {readings} readings");
    assert!(transfers > 2 * seeds && readings > seeds / 2, "too few transactions have run");
    println!("{messages} messages; {carried} states carried, and {lost} lost with their nodes");
    assert!(
        messages > 10 * seeds && carried > seeds && lost > seeds / 2,
        "too little has happened"
    );
}

#[test]
fn planted_bugs_are_caught() {
    use Bug::*;
    let bugs = [
        SequenceNotRaised,
        UnsureCommitNotStopped,
        RemovalNotNoted,
        NoFence,
        LeaseCountedFromAnswer,
        ReleasedBeforeWritten,
        HandoffNotRemoved,
        HoldEndsWithoutVerdict,
        UnsureTransferNotDecided,
        TransferNotFenced,
        ReadingNotConfirmed,
    ];
    for bug in bugs {
        let caught = (0..5000)
            .find_map(|seed| Some((seed, run(seed, Some(bug), &mut Totals::default()).err()?)));
        println!("{bug:?}: {:?}", caught.unwrap_or_else(|| panic!("{bug:?} goes unnoticed")));
    }
}
