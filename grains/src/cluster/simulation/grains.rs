//! A simulated node's durable grains: their turns, their commits and the reads of the outbox.

use super::database::{Commit, Message, Write};
use super::node::Node;
use super::transactions::Hold;
use super::{Bug, GRAINS, SHARDS, World};
use crate::cluster::limits::OUTBOX_PERIOD;
use crate::durable::outbox::inbox::{Read, Written};
use crate::envelope::RecordKey;

/// How far a grain's commit has come.
pub enum Turn {
    Sent(Commit),
    Answered(Commit, bool),
    Unsure(Commit),
    /// It waits until so many reads have ended.
    Reading(u64),
    /// A transaction has it.
    Held(Hold),
}

pub enum Reading {
    Begun(Read),
    Listed(Read, Vec<RecordKey>),
    Wanted(Read, Vec<RecordKey>),
    Fetched(Read, Vec<(RecordKey, Message)>),
}

impl Node {
    pub fn read(&mut self, world: &World) {
        let outbox = &world.database.outbox;
        self.reading = match self.reading.take() {
            None if world.now < self.next_read => None,
            None => {
                self.reads_begun += 1;
                self.next_read = world.now + OUTBOX_PERIOD;
                Some(Reading::Begun(self.inbox.begin_read()))
            }
            // As in a lone silo, whose scan gives keys and values at once.
            Some(Reading::Begun(read)) if self.reads_begun.is_multiple_of(2) => {
                let all = outbox.iter().filter_map(|(key, it)| Some((*key, (*it)?)));
                Some(Reading::Fetched(read, all.collect()))
            }
            Some(Reading::Begun(read)) => {
                Some(Reading::Listed(read, outbox.keys().copied().collect()))
            }
            Some(Reading::Listed(read, mut keys)) => {
                keys.retain(|&key| self.inbox.wants(&read, key));
                Some(Reading::Wanted(read, keys))
            }
            Some(Reading::Wanted(read, keys)) => {
                let found = keys.into_iter().filter_map(|key| Some((key, (*outbox.get(&key)?)?)));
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

    pub fn advance(&mut self, world: &mut World, grain: usize) {
        self.turns[grain] = match self.turns[grain].take() {
            None => self.begin(world, grain).map(Turn::Sent),
            Some(Turn::Sent(commit)) => {
                let write = Write::Turn(commit.clone());
                // A commit without messages is told by the version of its state, which is not simulated.
                let answer = if commit.sends.is_some() {
                    world.send(&write)
                } else {
                    Some(world.apply(&write))
                };
                Some(match answer {
                    Some(is_applied) => Turn::Answered(commit, is_applied),
                    None => Turn::Unsure(commit),
                })
            }
            Some(Turn::Answered(commit, is_applied)) => self.end(world, &commit, Some(is_applied)),
            Some(Turn::Unsure(commit)) => {
                if let Some((key, _)) =
                    commit.sends.filter(|_| world.bug != Some(Bug::UnsureCommitNotStopped))
                {
                    world.database.outbox.entry(key).or_insert(None);
                }
                self.end(world, &commit, None)
            }
            Some(Turn::Reading(read)) => (self.reads_ended < read).then_some(Turn::Reading(read)),
            Some(Turn::Held(hold)) => hold.goes_on(world).map(Turn::Held),
        };
    }

    fn begin(&mut self, world: &mut World, grain: usize) -> Option<Commit> {
        let epoch = self.epoch_of(grain % SHARDS, world.now)?;
        let takes_in = self.mailboxes[grain].pop_front();
        let ((version, state), to) = (world.database.grains[grain], world.random.usize(..GRAINS));
        let sends = world.strikes(if takes_in.is_some() { 2 } else { 3 }).then(|| {
            self.sequence += 1;
            let key = RecordKey {
                shard: (to % SHARDS) as u16,
                is_new: true,
                sequence: self.sequence,
                source: self.id,
            };
            self.inbox.writing(key);
            (key, Message { from: grain, to, number: state.sent[to] + 1 })
        });
        takes_in.or(sends).map(|_| Commit { grain, epoch, version, takes_in, sends })
    }

    /// Acts on a commit's outcome, which only a read may know.
    fn end(
        &mut self,
        world: &mut World,
        commit: &Commit,
        is_applied: Option<bool>,
    ) -> Option<Turn> {
        if let Some((key, taken)) = commit.takes_in {
            let is_there = matches!(world.database.outbox.get(&key), Some(Some(_)));
            if is_applied.unwrap_or(!is_there) {
                self.inbox.release(key, world.bug != Some(Bug::RemovalNotNoted));
            } else {
                self.mailboxes[commit.grain].push_front((key, taken));
            }
        }
        let (key, message) = commit.sends?;
        if is_applied == Some(false) {
            self.inbox.not_written(key);
            return None;
        }
        match self.inbox.written(key, is_applied.map(|_| message)) {
            Written::Due(message) => self.mailboxes[message.to].push_back((key, message)),
            Written::NeedsRead => {
                self.next_read = world.now;
                return Some(Turn::Reading(self.reads_begun + 1));
            }
            Written::Elsewhere => world.hints.extend(self.view.as_ref()?.slots[key.shard()].owner),
        }
        None
    }
}
