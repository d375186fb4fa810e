//! What a node knows of its cluster.

use std::collections::BTreeSet;
use std::time::Instant;

use crate::envelope::Kind;
use crate::store::Epoch;

/// How many shards are leased. The first half holds resident grains, and the second host grains.
pub const SHARDS: usize = 512;

/// New for each start of a node, and higher than those before it.
pub type NodeId = u64;

/// What a node says of itself.
#[derive(Clone, Debug)]
pub struct Profile {
    pub name: String,
    pub address: String,
    pub device: String,
    pub host_weight: u32,
    /// With 0 it takes no resident shards, whatever happens.
    pub resident_weight: u32,
    /// Whether it takes resident shards only while no other kind of node does.
    pub resident_reserve: bool,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub id: NodeId,
    pub profile: Profile,
    pub leaving: bool,
}

/// One shard's lease.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Slot {
    pub owner: Option<NodeId>,
    pub epoch: u64,
    /// This node is to hand the shard over, and then release it. It stays so for the epoch.
    pub give_up: bool,
}

#[derive(Clone, Debug)]
pub struct View {
    /// None for a client.
    pub me: Option<NodeId>,
    /// Until then, no other node gets a shard that this view shows as this node's, unless it is
    /// released.
    pub serve_until: Option<Instant>,
    /// In the order of their ids.
    pub nodes: Vec<Node>,
    /// By shard.
    pub slots: Vec<Slot>,
}

impl View {
    pub fn has_lease(&self, now: Instant) -> bool {
        self.serve_until.is_some_and(|until| now < until)
    }

    /// Whether the epoch is this node's, and not over.
    pub fn owns(&self, epoch: Epoch) -> bool {
        let slot = self.slots[epoch.shard as usize];
        self.me.is_some() && (slot.owner, slot.epoch) == (self.me, epoch.number)
    }

    /// The nodes that have shards of this kind, and `None` if a shard has none.
    pub fn owners(&self, kind: Kind) -> BTreeSet<Option<NodeId>> {
        self.slots[kind.shards()].iter().map(|slot| slot.owner).collect()
    }

    /// Whether another node that stays could take shards of this kind.
    pub fn has_heir(&self, kind: Kind) -> bool {
        self.nodes.iter().any(|node| node.hosts(kind) && !node.leaving && Some(node.id) != self.me)
    }
}

impl Node {
    pub fn hosts(&self, kind: Kind) -> bool {
        match kind {
            Kind::Host => self.profile.host_weight > 0,
            Kind::Resident => self.profile.resident_weight > 0,
        }
    }
}
