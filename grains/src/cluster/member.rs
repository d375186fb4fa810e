//! The nodes of a cluster, as a silo shows them.

use super::membership::View;
use crate::envelope::Kind;

/// A node of the cluster, from [`Silo::members`](crate::Silo::members).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Member {
    /// A number that no other node of the cluster has had, and that a restart changes.
    pub id: u64,
    /// Its [`name`](super::Cluster::name).
    pub name: String,
    /// Where the others reach it.
    pub address: String,
    /// The name of its device.
    pub device: String,
    /// Whether it is the silo that was asked.
    pub is_self: bool,
    /// Whether it is handing its grains over in order to stop.
    pub leaving: bool,
    /// How many of the 256 shards of host grains it owns.
    pub host_shards: usize,
    /// How many of the 256 shards of resident grains it owns.
    pub resident_shards: usize,
}

pub fn members(view: &View) -> Vec<Member> {
    let member = |node: &super::membership::Node| {
        let owned = |kind: Kind| {
            view.slots[kind.shards()].iter().filter(|it| it.owner == Some(node.id)).count()
        };
        Member {
            id: node.id,
            name: node.profile.name.clone(),
            address: node.profile.address.clone(),
            device: node.profile.device.clone(),
            is_self: view.me == Some(node.id),
            leaving: node.leaving,
            host_shards: owned(Kind::Host),
            resident_shards: owned(Kind::Resident),
        }
    };
    view.nodes.iter().map(member).collect()
}
