//! Which node should have which shard.
//!
//! Each node has a quota of each half of the shards, by Sainte-Laguë's method. Under it, a node
//! that comes raises no other's quota, and one that goes lowers none. A node keeps what it has up
//! to its quota, so a join moves shards only to the newcomer, and a leave only the leaver's.

use super::view::{Node, NodeId, Slot};

/// What one node is to do.
#[derive(Debug, Default, PartialEq)]
pub struct Moves {
    pub take: Vec<usize>,
    /// Beyond those that it is giving up already.
    pub give_up: Vec<usize>,
    /// Whether every node has its quotas.
    pub settled: bool,
}

/// Nodes that see the same `nodes` and owners take different shards.
pub fn moves(me: Option<NodeId>, nodes: &[Node], slots: &[Slot]) -> Moves {
    let mut moves = Moves { settled: true, ..Moves::default() };
    let (residents, hosts) = (0..slots.len() / 2, slots.len() / 2..slots.len());
    for (half, weights) in [(residents, resident_weights(nodes)), (hosts, host_weights(nodes))] {
        let owned_by = |owner| half.clone().filter(move |&shard| slots[shard].owner == owner);
        let mut free = owned_by(None);
        for (node, quota) in nodes.iter().zip(quotas(&weights, half.len())) {
            let held = owned_by(Some(node.id)).count();
            moves.settled &= held == quota;
            let dealt: Vec<usize> = free.by_ref().take(quota.saturating_sub(held)).collect();
            if me == Some(node.id) {
                moves.take.extend(dealt);
                let kept = owned_by(me).filter(|&shard| !slots[shard].give_up);
                moves.give_up.extend(kept.skip(quota));
            }
        }
    }
    moves
}

fn host_weights(nodes: &[Node]) -> Vec<u32> {
    nodes.iter().map(|node| if node.leaving { 0 } else { node.profile.host_weight }).collect()
}

fn resident_weights(nodes: &[Node]) -> Vec<u32> {
    let weights = |with_reserves: bool| -> Vec<u32> {
        let weight = |Node { profile, leaving, .. }: &Node| {
            let takes = !leaving && (with_reserves || !profile.resident_reserve);
            if takes { profile.resident_weight } else { 0 }
        };
        nodes.iter().map(weight).collect()
    };
    weights(weights(false).iter().all(|&weight| weight == 0))
}

/// Gives each shard to the node with the highest weight ÷ (2 × quota + 1); a tie to the older.
fn quotas(weights: &[u32], shards: usize) -> Vec<usize> {
    let mut quotas = vec![0; weights.len()];
    for _ in 0..shards {
        let claim = |of: usize, over: usize| u64::from(weights[of]) * (2 * quotas[over] as u64 + 1);
        let able = (0..weights.len()).filter(|&node| weights[node] > 0);
        let best = able.reduce(|a, b| if claim(b, a) > claim(a, b) { b } else { a });
        let Some(best) = best else { break };
        quotas[best] += 1;
    }
    quotas
}
