//! The schema's `round`, in memory and on a time that it is handed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::tenure::{Request, Roll};
use super::view::{Node, NodeId, Slot};
use crate::store::Epoch;

pub struct Leases {
    /// Each with the end of its lease.
    pub nodes: BTreeMap<NodeId, (Node, Instant)>,
    pub slots: Vec<Slot>,
    length: Duration,
}

impl Leases {
    pub fn new(shards: usize, length: Duration) -> Self {
        Self { nodes: BTreeMap::new(), slots: vec![Slot::default(); shards], length }
    }

    /// Also gives the shards that have lost their owners without a release.
    pub fn round(
        &mut self,
        Request { node, release, expel, take }: Request,
        now: Instant,
    ) -> (Roll, Vec<usize>) {
        let me = node.id;
        let leaving = node.leaving || self.nodes.get(&me).is_some_and(|(old, _)| old.leaving);
        self.nodes.insert(me, (Node { leaving, ..node }, now + self.length));
        for Epoch { shard, number } in release {
            let slot = &mut self.slots[shard as usize];
            slot.owner = slot.owner.filter(|&owner| (owner, slot.epoch) != (me, number));
        }
        let orphans = self.remove(|id, ends| expel.contains(&id) && ends < now);
        for shard in take {
            let slot = &mut self.slots[shard];
            if slot.owner.is_none() {
                *slot = Slot { owner: Some(me), epoch: slot.epoch + 1, give_up: false };
            }
        }
        let nodes = self.nodes.values().map(|(node, ends)| (node.clone(), *ends - now));
        (Roll { nodes: nodes.collect(), slots: self.slots.clone() }, orphans)
    }

    /// Removes the nodes that are `chosen` by their ids and the ends of their leases. Gives their shards.
    pub fn remove(&mut self, chosen: impl Fn(NodeId, Instant) -> bool) -> Vec<usize> {
        self.nodes.retain(|&id, (_, ends)| !chosen(id, *ends));
        let slots = self.slots.iter_mut().enumerate();
        slots
            .filter_map(|(shard, slot)| {
                slot.owner.take_if(|id| !self.nodes.contains_key(id)).map(|_| shard)
            })
            .collect()
    }
}
