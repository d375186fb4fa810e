//! A simulated node's rounds with the database.

use std::time::Instant;

use super::database::Write;
use super::node::Node;
use super::{Bug, LEASE, World};
use crate::cluster::membership::limits::{BUSY_PAUSE, SHORTEST_PAUSE};
use crate::cluster::membership::tenure::Roll;
use crate::envelope::Kind;
use crate::store::Epoch;

pub enum Round {
    Resting(Instant),
    /// When its request was sent, and when this answer arrives.
    Answered(Roll, Instant, Instant),
}

impl Node {
    pub fn keep_lease(&mut self, world: &mut World) {
        let now = world.now;
        match &self.round {
            Round::Resting(due) | Round::Answered(.., due) if now < *due => {}
            Round::Resting(_) => {
                let request = self.tenure.request().expect("it is no client");
                self.round = Round::Resting(now + BUSY_PAUSE);
                if world.strikes(20) {
                    return world.late.push(Write::Round(request));
                }
                let roll = world.database.round(request, now);
                let delay = if world.strikes(60) { world.random.u32(..200) } else { 0 };
                if !world.strikes(20) {
                    self.round = Round::Answered(roll, now, now + LEASE * delay / 100);
                }
            }
            Round::Answered(roll, sent, _) => {
                let sent = if world.bug == Some(Bug::LeaseCountedFromAnswer) { now } else { *sent };
                let (view, pause) = self.tenure.answered(roll.clone(), sent, now);
                self.terms
                    .iter_mut()
                    .flatten()
                    .for_each(|term| term.is_over |= !view.owns(term.epoch));
                (self.round, self.view) =
                    (Round::Resting(now + pause.max(SHORTEST_PAUSE)), Some(view));
            }
        }
    }

    pub fn release(&mut self, epoch: Epoch, now: Instant) {
        self.released[epoch.shard as usize] = epoch.number;
        self.tenure.release(&[epoch]);
        if let Round::Resting(due) = &mut self.round {
            *due = now;
        }
    }

    pub fn begin_leave(&mut self) {
        self.tenure.node.as_mut().expect("it is no client").leaving = true;
    }

    /// Whether it leaves, and has nothing left that another node could take.
    pub fn has_left(&self) -> bool {
        self.view.as_ref().is_some_and(|view| {
            let is_leaving = view.nodes.iter().any(|node| node.id == self.id && node.leaving);
            let has_shards = view.slots.iter().any(|slot| slot.owner == view.me);
            is_leaving && !(has_shards && view.has_heir(Kind::Host))
        })
    }
}
