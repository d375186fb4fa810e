//! The loop budget, which every device must spend at the same round of the same loop.

use crate::prelude::*;

#[derive(DeviceData, Debug, Default)]
pub struct Budget {
    rounds: u32,
}

#[device]
fn count_down(mut n: u8) -> u32 {
    let mut rounds = 0;
    while n != 0 {
        n = n.wrapping_sub(2);
        rounds += 1;
    }
    rounds
}

#[resident(budget = 60)]
impl Budget {
    /// An odd number never gets to zero.
    pub fn endless(&mut self, n: u8) -> u32 {
        self.rounds += count_down(n);
        self.rounds
    }

    pub fn counted(&mut self, outer: u8, inner: u64) -> u32 {
        for _ in 0..outer {
            for _ in (0..=inner).step_by(2) {
                self.rounds += 1;
            }
        }
        self.rounds
    }

    /// A long loop that ends early is within the budget.
    pub fn early(&mut self, stop: u8) -> u32 {
        for i in 0..u64::MAX {
            if i == stop as u64 {
                break;
            }
            self.rounds += 1;
        }
        self.rounds
    }

    pub fn adapted(&self, n: u32, stop: u8) -> (u32, bool) {
        let sum = (0..n).filter(|i| i % 2 == 0).sum();
        (sum, (0..u32::MAX).any(|i| i == stop as u32))
    }
}
