//! Where each program leaves its result.

use warpgrain::{DeviceData, resident};

#[derive(Default, DeviceData)]
pub struct Tally {
    total: u64,
}

#[resident]
impl Tally {
    pub fn add(&mut self, amount: u64) {
        self.total += amount;
    }

    pub fn total(&self) -> u64 {
        self.total
    }
}
