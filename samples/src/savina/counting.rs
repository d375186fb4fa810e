//! Counting: the rate at which one grain takes messages.

use warpgrain::{DeviceData, Turn, resident};

use super::tally::Tally;

/// A turn's sends wait until it ends, so a long run of them is spread over many turns.
const BURST: u64 = 1000;

#[derive(Default, DeviceData)]
pub struct Producer;

#[resident]
impl Producer {
    pub fn produce(&mut self, increments: u64, turn: &mut Turn) {
        let burst = increments.min(BURST);
        for _ in 0..burst {
            turn.send(Tally::ADD, 0, 1);
        }
        if increments > burst {
            turn.send(Producer::PRODUCE, turn.key(), increments - burst);
        }
    }
}
