//! How a simulated node takes and gives shards, each of which has one volatile grain.

use std::time::Instant;

use super::database::Write;
use super::node::Node;
use super::{Bug, GRAINS, SHARDS, World};
use crate::cluster::shards::plan::{Move, Planner, Standing};
use crate::envelope::Kind;
use crate::store::Epoch;

pub struct Term {
    pub epoch: Epoch,
    pub is_over: bool,
    phase: Phase,
    volatile: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// It has read what came with the shard, and is to remove that.
    Loading,
    /// It opens once so many reads of the outbox have ended.
    Opening(u64),
    Serving,
    /// Its running turns end, and no other starts.
    Paused,
    /// Its state is to be written.
    Closed,
    Written,
}

impl Node {
    /// The epoch under which a shard's grains may take a turn now.
    pub fn epoch_of(&self, shard: usize, now: Instant) -> Option<Epoch> {
        let term =
            self.terms[shard].as_ref().filter(|it| it.phase == Phase::Serving && !it.is_over)?;
        Some(term.epoch).filter(|_| self.view.as_ref().is_some_and(|view| view.has_lease(now)))
    }

    /// Whether no other node can have the shard yet.
    pub fn owns(&self, epoch: Epoch, now: Instant) -> bool {
        self.terms[epoch.shard as usize].as_ref().is_some_and(|it| it.epoch == epoch && !it.is_over)
            && self.view.as_ref().is_some_and(|view| view.has_lease(now))
    }

    /// A turn of the volatile grain.
    pub fn visit(&mut self, world: &mut World, shard: usize) {
        if let (Some(epoch), Some(term)) = (self.epoch_of(shard, world.now), &mut self.terms[shard])
        {
            term.volatile = world.database.witness(self.id, epoch, term.volatile);
        }
    }

    pub fn keep_shard(&mut self, world: &mut World, shard: usize) {
        let Some(view) = &self.view else { return };
        let standing = match &self.terms[shard] {
            Some(term) if term.is_over => Standing::Over,
            Some(Term { phase: Phase::Serving, .. }) => Standing::Serving,
            Some(_) => return self.go_on(world, shard),
            None => Standing::Absent { released: self.released[shard], is_rescued: false },
        };
        match (Planner { view, may_give: view.has_heir(Kind::Host), is_able: true })
            .next(shard, standing)
        {
            Some(Move::Take(epoch)) => {
                let volatile = world.database.handoffs[shard].values().next().copied().unwrap_or(0);
                self.terms[shard] =
                    Some(Term { epoch, is_over: false, phase: Phase::Loading, volatile });
            }
            Some(Move::Pass(epoch)) => self.release(epoch, world.now),
            Some(Move::Give) => {
                self.terms[shard].as_mut().expect("it is served").phase = Phase::Paused
            }
            Some(Move::Lose) if self.is_busy_in(shard) => {}
            Some(Move::Lose) => {
                self.close(shard);
                self.conclude(shard, world.now);
            }
            None => {}
        }
    }

    /// The next step of taking or giving.
    fn go_on(&mut self, world: &mut World, shard: usize) {
        let &Term { epoch, phase, volatile, .. } =
            self.terms[shard].as_ref().expect("it has a term");
        let bug = world.bug;
        let phase = match phase {
            Phase::Loading
                if bug == Some(Bug::HandoffNotRemoved)
                    || world.send(&Write::TakeOver(epoch)) == Some(true) =>
            {
                if bug != Some(Bug::SequenceNotRaised) {
                    let last = world.database.outbox.keys().map(|key| key.sequence + 1).max();
                    self.sequence = self.sequence.max(last.unwrap_or(0));
                }
                self.inbox.open(shard);
                self.next_read = world.now;
                Phase::Opening(self.reads_begun + 1)
            }
            Phase::Opening(read) if read <= self.reads_ended => Phase::Serving,
            Phase::Paused if !self.is_busy_in(shard) => {
                self.close(shard);
                if bug == Some(Bug::ReleasedBeforeWritten) {
                    self.release(epoch, world.now);
                }
                Phase::Closed
            }
            Phase::Closed if world.send(&Write::Handoff(epoch, volatile)) == Some(true) => {
                Phase::Written
            }
            Phase::Written => return self.conclude(shard, world.now),
            waiting => waiting,
        };
        self.terms[shard].as_mut().expect("it has a term").phase = phase;
    }

    fn is_busy_in(&self, shard: usize) -> bool {
        (shard..GRAINS).step_by(SHARDS).any(|grain| self.turns[grain].is_some())
    }

    fn close(&mut self, shard: usize) {
        self.inbox.close(shard);
        for grain in (shard..GRAINS).step_by(SHARDS) {
            for (key, _) in self.mailboxes[grain].drain(..) {
                self.inbox.release(key, false);
            }
        }
    }

    fn conclude(&mut self, shard: usize, now: Instant) {
        let term = self.terms[shard].take().expect("it has a term");
        self.release(term.epoch, now);
    }
}
