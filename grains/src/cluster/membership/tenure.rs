//! One node's side of the leases. It does no I/O, and is handed the time.
//!
//! A node works in rounds: it sends a [`Request`], and gets the [`Roll`] back. The database grants
//! only what is safe when the request arrives, so a request may be lost, late or based on old news:
//! it frees a shard only for its owner and epoch, expels a node only once its lease has ended on
//! the database's clock, and gives only a free shard, under a new epoch.
//!
//! A lease starts when the database gets the request, and the node counts from before it sent it.
//! So the node has stopped serving by the time that it can be expelled.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::limits::{BUSY_PAUSE, Timing};
use super::placement;
use super::view::{Node, NodeId, Slot, View};
use crate::store::Epoch;

#[derive(Clone, Debug)]
pub struct Request {
    /// Whose lease to renew. A node that was expelled joins again, without shards.
    pub node: Node,
    pub release: Vec<Epoch>,
    pub expel: Vec<NodeId>,
    pub take: Vec<usize>,
}

/// The cluster, as the database has it at one moment.
#[derive(Clone, Debug)]
pub struct Roll {
    /// In the order of their ids, each with what is left of its lease.
    pub nodes: Vec<(Node, Duration)>,
    pub slots: Vec<Slot>,
}

pub struct Tenure {
    /// None for a client.
    pub node: Option<Node>,
    timing: Timing,
    /// What is being handed over, and what has been. Each stays while the roll has it as ours.
    giving_up: HashSet<Epoch>,
    released: HashSet<Epoch>,
    expel: Vec<NodeId>,
    take: Vec<usize>,
    /// Shards without an owner, which it is to take in the next round although it leaves.
    pub rescue: Vec<usize>,
    /// When the answers since the last outage began, and when the latest came.
    in_touch: Option<(Instant, Instant)>,
}

impl Tenure {
    pub fn new(node: Option<Node>, timing: Timing) -> Self {
        let (giving_up, released) = Default::default();
        Self {
            node,
            timing,
            giving_up,
            released,
            expel: vec![],
            take: vec![],
            rescue: vec![],
            in_touch: None,
        }
    }

    pub fn release(&mut self, epochs: &[Epoch]) {
        self.released.extend(epochs);
    }

    /// None for a client, which only reads.
    pub fn request(&mut self) -> Option<Request> {
        let node = self.node.clone()?;
        let (expel, take) = (std::mem::take(&mut self.expel), std::mem::take(&mut self.take));
        let take = if node.leaving { std::mem::take(&mut self.rescue) } else { take };
        Some(Request { node, release: self.released.iter().copied().collect(), expel, take })
    }

    /// Takes the answer to the request that was `sent`. Gives the view, and the pause before the
    /// next round.
    pub fn answered(&mut self, roll: Roll, sent: Instant, now: Instant) -> (View, Duration) {
        let Roll { mut nodes, mut slots } = roll;
        let me = self.node.as_ref().map(|node| node.id);
        let mut pause = self.timing.pause();
        if me.is_none() {
            forget_expired(&mut nodes, &mut slots);
        }
        let steady = self.note_contact(now) >= self.timing.grace();
        self.expel.clear();
        for (node, left) in nodes.iter().filter(|(node, _)| Some(node.id) != me) {
            if !left.is_zero() {
                pause = pause.min(*left);
            } else if steady {
                self.expel.push(node.id);
            }
        }
        let nodes: Vec<Node> = nodes.into_iter().map(|(node, _)| node).collect();

        let is_mine = |epoch: &Epoch| {
            let slot = slots.get(epoch.shard as usize);
            slot.is_some_and(|slot| me.is_some() && slot.owner == me && slot.epoch == epoch.number)
        };
        self.giving_up.retain(is_mine);
        self.released.retain(is_mine);
        for epoch in self.giving_up.union(&self.released) {
            slots[epoch.shard as usize].give_up = true;
        }
        let moves = placement::moves(me, &nodes, &slots);
        for shard in moves.give_up {
            slots[shard].give_up = true;
            self.giving_up.insert(Epoch { shard: shard as u32, number: slots[shard].epoch });
        }
        self.take = moves.take;

        if !(self.take.is_empty() && self.expel.is_empty() && self.released.is_empty()) {
            pause = Duration::ZERO;
        } else if !moves.settled {
            pause = pause.min(BUSY_PAUSE);
        }
        let serve_until = me.map(|_| sent + self.timing.serving());
        (View { me, serve_until, nodes, slots }, pause)
    }

    /// How long the database has been answering without an outage.
    fn note_contact(&mut self, now: Instant) -> Duration {
        let unbroken = self.in_touch.filter(|&(_, last)| now - last <= self.timing.outage());
        let since = unbroken.map_or(now, |(since, _)| since);
        self.in_touch = Some((since, now));
        now - since
    }
}

/// A client expels nobody, so it would see the last nodes of a dead cluster for ever.
fn forget_expired(nodes: &mut Vec<(Node, Duration)>, slots: &mut [Slot]) {
    nodes.retain(|(_, left)| !left.is_zero());
    for slot in slots {
        slot.owner = slot.owner.filter(|&owner| nodes.iter().any(|(node, _)| node.id == owner));
    }
}
