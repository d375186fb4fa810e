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

#[device]
fn pairs(row: &[u8]) -> u32 {
    let mut same = 0;
    for i in 0..row.len() {
        for j in 0..i {
            if row[i] == row[j] {
                same += 1;
            }
        }
    }
    same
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

    /// Loops that the budget covers, that it may not cover, and that it does not. What they leave
    /// shows in the line at which the last one fails.
    pub fn nested(&mut self, sizes: [u8; 4], row: [u8; 3]) -> u32 {
        let (outer, inner) = (sizes[0] % 4, sizes[1] as usize % 4);
        'all: for round in 0..outer {
            self.rounds += pairs(&row[..inner]);
            for cell in row {
                if cell % 8 == round {
                    continue 'all;
                }
                if cell == sizes[2] {
                    break 'all;
                }
            }
        }
        for _ in 0..sizes[3] % 16 {
            for _ in 0..2 {
                self.rounds += 1;
            }
            for _ in 0..1 {
                self.rounds += 2;
            }
        }
        self.rounds
    }

    /// Each comparison costs a round.
    pub fn sorted(&self, mut values: [u8; 16], is_stable: bool) -> [u8; 16] {
        if is_stable {
            values.sort();
        } else {
            values.sort_unstable();
        }
        values
    }
}
