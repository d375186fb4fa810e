//! The simulated database, which also checks the promises.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::transactions::{Held, RoundId};
use super::{Bug, GRAINS, LEASE, SHARDS, Totals};
use crate::cluster::membership::NodeId;
use crate::cluster::membership::model::Leases;
use crate::cluster::membership::tenure::{Request, Roll};
use crate::envelope::RecordKey;
use crate::store::Epoch;

#[derive(Clone, Copy, Debug)]
pub struct Message {
    pub from: usize,
    pub to: usize,
    pub number: u32,
}

/// That of a durable grain: how many messages it has sent to each grain, and heard from each.
#[derive(Clone, Copy, Default)]
pub struct State {
    pub sent: [u32; GRAINS],
    heard: [u32; GRAINS],
    /// Transfers keep the sum of all at 0.
    pub balance: i64,
}

/// That of one turn.
#[derive(Clone)]
pub struct Commit {
    pub grain: usize,
    pub epoch: Epoch,
    /// The version of the grain's record that it replaces.
    pub version: u64,
    pub takes_in: Option<(RecordKey, Message)>,
    pub sends: Option<(RecordKey, Message)>,
}

#[derive(Clone)]
pub enum Write {
    Round(Request),
    Turn(Commit),
    /// Moves money from the first grain to the second, and writes the verdict.
    Transfer(RoundId, [Held; 2]),
    /// Stores a shard's volatile state for its next owner.
    Handoff(Epoch, u32),
    /// Removes those of earlier epochs.
    TakeOver(Epoch),
}

/// What is true of a shard's volatile grain, whose state is the number of its last turn.
#[derive(Clone, Copy, Default)]
struct Volatile {
    last: u32,
    epoch: u64,
    /// Whether its node has lost the shard since.
    may_be_lost: bool,
}

pub struct Database {
    leases: Leases,
    pub grains: [(u64, State); GRAINS],
    /// None is a tombstone.
    pub outbox: BTreeMap<RecordKey, Option<Message>>,
    /// For each shard, by the epoch that has written it.
    pub handoffs: [BTreeMap<u64, u32>; SHARDS],
    /// The rounds that are committed or given up.
    pub verdicts: BTreeSet<RoundId>,
    volatile: [Volatile; SHARDS],
    totals: Totals,
    fault: Option<String>,
}

impl Database {
    pub fn new() -> Self {
        let (grains, outbox, handoffs, verdicts, volatile, totals, fault) = Default::default();
        Self {
            leases: Leases::new(SHARDS, LEASE),
            grains,
            outbox,
            handoffs,
            verdicts,
            volatile,
            totals,
            fault,
        }
    }

    pub fn round(&mut self, request: Request, now: Instant) -> Roll {
        let (roll, orphans) = self.leases.round(request, now);
        orphans.into_iter().for_each(|shard| self.volatile[shard].may_be_lost = true);
        roll
    }

    pub fn remove_node(&mut self, node: NodeId) {
        let orphans = self.leases.remove(|id, _| id == node);
        orphans.into_iter().for_each(|shard| self.volatile[shard].may_be_lost = true);
    }

    pub fn apply(&mut self, write: &Write, now: Instant, bug: Option<Bug>) -> bool {
        let is_fenced = |epoch: &Epoch| {
            self.leases.slots[epoch.shard as usize].epoch != epoch.number
                && bug != Some(Bug::NoFence)
        };
        match write {
            Write::Round(request) => _ = self.round(request.clone(), now),
            Write::Turn(Commit { epoch, .. })
            | Write::Handoff(epoch, _)
            | Write::TakeOver(epoch)
                if is_fenced(epoch) =>
            {
                return false;
            }
            Write::Turn(commit) => return self.commit(commit),
            Write::Transfer(round, held) => {
                let is_late = held.iter().any(|it| is_fenced(&it.epoch))
                    && bug != Some(Bug::TransferNotFenced);
                if is_late || !self.verdicts.insert(*round) {
                    return false;
                }
                self.transfer(held);
            }
            Write::Handoff(epoch, state) => {
                _ = self.handoffs[epoch.shard as usize].insert(epoch.number, *state)
            }
            Write::TakeOver(epoch) => {
                self.handoffs[epoch.shard as usize].retain(|&written, _| written >= epoch.number)
            }
        }
        true
    }

    /// A receiver must take in each sender's messages once, and in order.
    fn commit(&mut self, commit: &Commit) -> bool {
        let (version, state) = &mut self.grains[commit.grain];
        if *version != commit.version
            || commit.sends.is_some_and(|(key, _)| self.outbox.contains_key(&key))
        {
            return false;
        }
        *version += 1;
        if let Some((key, message)) = commit.takes_in {
            self.outbox.remove(&key);
            self.totals.messages += 1;
            state.heard[message.from] += 1;
            if state.heard[message.from] != message.number {
                self.fault.get_or_insert(format!(
                    "{message:?} came as number {}",
                    state.heard[message.from]
                ));
            }
        }
        if let Some((key, message)) = commit.sends {
            state.sent[message.to] += 1;
            self.outbox.insert(key, Some(message));
        }
        true
    }

    /// Neither grain may have taken a turn since it was copied.
    fn transfer(&mut self, held: &[Held; 2]) {
        self.totals.transfers += 1;
        for (held, amount) in held.iter().zip([-1, 1]) {
            let (version, state) = &mut self.grains[held.grain];
            if *version != held.version {
                self.fault
                    .get_or_insert(format!("a transfer from {held:?} has undone a later turn"));
            }
            (*version, state.balance) = (*version + 1, held.balance + amount);
        }
    }

    /// Checks what a reading of all grains has answered.
    pub fn check_reading(&mut self, held: &[Held]) {
        self.totals.readings += 1;
        if held.iter().map(|it| it.balance).sum::<i64>() != 0 {
            self.fault.get_or_insert(format!("a reading has half a transfer: {held:?}"));
        }
    }

    /// Checks a turn of a shard's volatile grain, and gives its next state. Only the shard's owner may run
    /// one, from the last state, or from none if a node has lost that.
    pub fn witness(&mut self, node: NodeId, epoch: Epoch, state: u32) -> u32 {
        let shard = epoch.shard as usize;
        let (slot, truth) = (self.leases.slots[shard], &mut self.volatile[shard]);
        if (slot.owner, slot.epoch) != (Some(node), epoch.number) {
            self.fault.get_or_insert(format!("node {node} ran a turn in {epoch:?}, which is over"));
        } else if state == truth.last {
            self.totals.carried += u64::from(state > 0 && truth.epoch != epoch.number);
        } else if state == 0 && truth.may_be_lost {
            self.totals.lost += 1;
        } else {
            self.fault.get_or_insert(format!(
                "shard {shard} went from the state {} to {state}",
                truth.last
            ));
        }
        *truth = Volatile { last: truth.last + 1, epoch: epoch.number, may_be_lost: false };
        truth.last
    }

    /// Fails if any promise was broken.
    pub fn all_have_arrived(&self) -> Result<bool, String> {
        let has_arrived =
            |from: usize, to: usize| self.grains[from].1.sent[to] == self.grains[to].1.heard[from];
        let all = self.outbox.values().all(Option::is_none)
            && (0..GRAINS).all(|from| (0..GRAINS).all(|to| has_arrived(from, to)));
        self.fault.clone().map_or(Ok(all), Err)
    }

    pub fn add_to(&self, totals: &mut Totals) {
        totals.messages += self.totals.messages;
        totals.transfers += self.totals.transfers;
        totals.readings += self.totals.readings;
        totals.carried += self.totals.carried;
        totals.lost += self.totals.lost;
    }
}
