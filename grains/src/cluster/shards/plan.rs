//! Decides what a node does next with a shard. It does no I/O.

use crate::cluster::membership::View;
use crate::store::Epoch;

/// What a node has of a shard.
#[derive(Clone, Copy)]
pub enum Standing {
    /// Nothing. `released` is the last epoch that it has let go.
    Absent {
        released: u64,
        is_rescued: bool,
    },
    Serving,
    /// A try to give it up is under way.
    Giving,
    /// Its epoch is over, and its grains are still in memory.
    Over,
}

#[derive(Clone, Copy, Debug)]
pub enum Move {
    /// Load it, and open it.
    Take(Epoch),
    /// Release it without loading it.
    Pass(Epoch),
    /// Close it, store all that it has, and only then release it.
    Give,
    /// Drop its grains, and write nothing.
    Lose,
}

/// For the shards of one kind.
pub struct Planner<'a> {
    pub view: &'a View,
    /// Whether another node would take them.
    pub may_give: bool,
    /// Whether this one can run their grains.
    pub is_able: bool,
}

impl Planner<'_> {
    pub fn next(&self, shard: usize, standing: Standing) -> Option<Move> {
        let slot = self.view.slots[shard];
        let epoch = Epoch { shard: shard as u32, number: slot.epoch };
        match standing {
            Standing::Giving => None,
            Standing::Over => Some(Move::Lose),
            Standing::Serving => (slot.give_up && self.may_give).then_some(Move::Give),
            Standing::Absent { released, .. }
                if !self.view.owns(epoch) || released == slot.epoch =>
            {
                None
            }
            Standing::Absent { is_rescued, .. } => {
                let is_unwanted = slot.give_up && (self.may_give || !is_rescued);
                Some(if is_unwanted || !self.is_able {
                    Move::Pass(epoch)
                } else {
                    Move::Take(epoch)
                })
            }
        }
    }
}
