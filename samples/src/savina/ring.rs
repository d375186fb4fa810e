//! The thread ring: the time from one grain to the next.

use warpgrain::{DeviceData, Turn, resident};

use super::tally::Tally;

#[derive(Default, DeviceData)]
pub struct Link;

#[resident]
impl Link {
    pub fn pass(&mut self, actors: u64, hops: u64, turn: &mut Turn) {
        let own = turn.key();
        if hops == 0 {
            turn.send(Tally::ADD, 0, own);
        } else {
            turn.send(Link::PASS, (own + 1) % actors, (actors, hops - 1));
        }
    }
}
