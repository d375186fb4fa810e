//! A model of the transactions' protocol: holds, verdicts and fenced commits, on the real leases and moves.
//!
//! A round is a transfer between two grains, or a reading of all accounts. No commit has a condition on a grain's version, as
//! that of resident grains has none.

use std::time::{Duration, Instant};

use super::database::Write;
use super::grains::Turn;
use super::node::Node;
use super::{Bug, LEASE, SHARDS, World};
use crate::cluster::membership::NodeId;
use crate::store::Epoch;

/// How long a holder waits for a word. A coordinator waits longer, so that holds end behind its back.
const HOLD_LEASE: Duration = Duration::from_millis(400);
const PATIENCE: Duration = Duration::from_millis(800);

/// The first so many grains hold money.
const ACCOUNTS: usize = 3;

/// The coordinator, and a number.
pub type RoundId = (NodeId, u64);

/// A grain's state, as a hold has given it.
#[derive(Clone, Copy, Debug)]
pub struct Held {
    pub grain: usize,
    pub epoch: Epoch,
    pub version: u64,
    pub balance: i64,
    holder: NodeId,
    /// Tells the holds of one grain apart.
    request: u64,
}

pub struct Hold {
    round: RoundId,
    held: Held,
    until: Instant,
}

#[derive(Clone, Copy)]
pub enum Word {
    Ask(usize),
    Grant(Held),
    Release(usize),
    /// The grain of this request has been held until its release.
    Kept(u64),
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub to: NodeId,
    pub due: Instant,
    round: RoundId,
    word: Word,
}

pub struct Transaction {
    id: RoundId,
    /// The grains that it has yet to get, the next one last.
    wanted: Vec<usize>,
    copies: Vec<Held>,
    /// Set once a reading has let its grains go: the requests that have yet to confirm.
    unconfirmed: Option<Vec<u64>>,
    until: Instant,
}

impl World {
    fn tell(&mut self, to: NodeId, round: RoundId, word: Word) {
        for _ in 0..u8::from(!self.strikes(60)) + u8::from(self.strikes(20)) {
            let delay = if self.strikes(15) { self.random.u32(..200) } else { 0 };
            self.frames.push(Frame { to, due: self.now + HOLD_LEASE * delay / 100, round, word });
        }
    }

    fn new_number(&mut self) -> u64 {
        self.numbers += 1;
        self.numbers
    }
}

impl Node {
    /// The next step of the round that this node coordinates.
    pub fn coordinate(&mut self, world: &mut World) {
        let Some(round) = self.transaction.take() else {
            return self.begin_transaction(world);
        };
        let is_ready = round.wanted.is_empty() && round.unconfirmed.is_none();
        if !is_ready && world.now < round.until {
            self.transaction = Some(round);
            return;
        }
        if let (true, &[from, to]) = (is_ready, &round.copies[..]) {
            let is_unsure = world.send(&Write::Transfer(round.id, [from, to])).is_none();
            if is_unsure && world.bug != Some(Bug::UnsureTransferNotDecided) {
                world.database.verdicts.insert(round.id);
            }
        }
        round.copies.iter().for_each(|it| world.tell(it.holder, round.id, Word::Release(it.grain)));
        if is_ready && round.copies.len() == ACCOUNTS {
            let confirms = |_: &&Held| world.bug != Some(Bug::ReadingNotConfirmed);
            let unconfirmed = round.copies.iter().filter(confirms).map(|it| it.request).collect();
            self.transaction = Some(Transaction { unconfirmed: Some(unconfirmed), ..round });
        }
    }

    fn begin_transaction(&mut self, world: &mut World) {
        if world.strikes(2) {
            let mut wanted = Vec::from_iter(0..ACCOUNTS);
            world.random.shuffle(&mut wanted);
            wanted.truncate(if world.random.u8(..3) == 0 { ACCOUNTS } else { 2 });
            wanted.sort_unstable();
            let (id, until) = ((self.id, world.new_number()), world.now + PATIENCE);
            self.transaction =
                Some(Transaction { id, wanted, copies: Vec::new(), unconfirmed: None, until });
            self.ask_next(world);
        }
    }

    fn ask_next(&self, world: &mut World) {
        if let (Some(round), Some(view)) = (&self.transaction, &self.view)
            && let Some(&grain) = round.wanted.last()
            && let Some(owner) = view.slots[grain % SHARDS].owner
        {
            world.tell(owner, round.id, Word::Ask(grain));
        }
    }

    pub fn hear(&mut self, world: &mut World, frame: Frame) {
        let (round, coordinator) = (frame.round, frame.round.0);
        let own = self.transaction.as_mut().filter(|it| it.id == round);
        match (frame.word, own) {
            (Word::Ask(grain), _) => match self.epoch_of(grain % SHARDS, world.now) {
                Some(epoch) if self.turns[grain].is_none() => {
                    let ((version, state), request) =
                        (world.database.grains[grain], world.new_number());
                    let held = Held {
                        grain,
                        epoch,
                        version,
                        balance: state.balance,
                        holder: self.id,
                        request,
                    };
                    self.turns[grain] =
                        Some(Turn::Held(Hold { round, held, until: world.now + HOLD_LEASE }));
                    world.tell(coordinator, round, Word::Grant(held));
                }
                Some(_) if world.now < frame.due + HOLD_LEASE => world.frames.push(frame),
                _ => {}
            },
            (Word::Grant(held), Some(own)) if own.wanted.last() == Some(&held.grain) => {
                own.wanted.pop();
                own.copies.push(held);
                let is_ready = own.wanted.is_empty();
                self.ask_next(world);
                if is_ready && world.strikes(10) {
                    self.frozen_until = world.now + LEASE * world.random.u32(..200) / 100;
                } else if is_ready {
                    self.coordinate(world);
                }
            }
            (Word::Release(grain), _) => {
                let hold = self.turns[grain]
                    .take_if(|it| matches!(it, Turn::Held(it) if it.round == round));
                if let Some(Turn::Held(Hold { held, .. })) = hold
                    && self.owns(held.epoch, world.now)
                {
                    world.tell(coordinator, round, Word::Kept(held.request));
                }
            }
            (Word::Kept(request), Some(Transaction { unconfirmed: Some(left), copies, .. })) => {
                left.retain(|&it| it != request);
                if left.is_empty() {
                    world.database.check_reading(copies);
                    self.transaction = None;
                }
            }
            _ => {}
        }
    }
}

impl Hold {
    /// Gives the round up once the coordinator has been silent for too long.
    pub fn goes_on(self, world: &mut World) -> Option<Self> {
        if world.now < self.until {
            return Some(self);
        }
        if world.bug != Some(Bug::HoldEndsWithoutVerdict) {
            world.database.verdicts.insert(self.round);
        }
        None
    }
}
