//! What a turn sees and does beside its state: its key, shared tables and sends.

use crate::prelude::*;

#[derive(DeviceData, Clone, Copy, Debug)]
pub struct Edge {
    pub weight: u8,
    pub to: u64,
}

pub const EDGES: Table<Edge> = Table::new("corpus.edges");
pub const NEVER_SET: Table<f32> = Table::new("corpus.never_set");
pub const VISITS: Topic<(u64, u8)> = Topic::new("corpus.visits");
pub const HEAVY: Topic<Edge, u32> = Topic::new("corpus.heavy");

#[derive(DeviceData, Debug, Default)]
pub struct Turns {
    visits: u8,
}

#[device]
fn announce(turn: &mut Turn, visits: u8) {
    turn.publish(VISITS, (turn.key(), visits));
}

#[resident]
impl Turns {
    pub fn look_up(&self, row: u8, turn: &mut Turn) -> (Edge, usize, u64, u64) {
        let edges = turn.table(EDGES);
        (edges[row as usize], edges.len(), turn.table_version(EDGES), turn.key())
    }

    pub fn absent(&self, turn: &mut Turn) -> (Option<f32>, u64) {
        (turn.table(NEVER_SET).first().copied(), turn.table_version(NEVER_SET))
    }

    /// A failure after a send takes the send back.
    pub fn visit(&mut self, threshold: u8, turn: &mut Turn) -> u8 {
        announce(turn, self.visits);
        for (i, edge) in turn.table(EDGES).iter().enumerate() {
            if edge.weight > threshold {
                turn.send(HEAVY, i as u32, *edge);
                turn.send(Self::NOTE, edge.to | 1 << 63, edge.weight);
            }
        }
        self.visits += threshold;
        self.visits
    }

    pub fn note(&mut self, weight: u8) {
        self.visits ^= weight;
    }
}
