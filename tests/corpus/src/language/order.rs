//! The order of evaluation, which Rust defines and C leaves open.

use crate::prelude::*;

#[derive(DeviceData, Clone, Copy, Debug)]
pub struct Triple {
    pub a: u32,
    pub b: u32,
    pub c: u32,
}

#[derive(DeviceData, Debug, Default)]
pub struct Order {
    clock: u32,
    cells: [u32; 4],
}

#[device]
fn tick(clock: &mut u32) -> u32 {
    *clock = (*clock * 5 + 3) % 64;
    *clock
}

#[device]
fn weigh(a: u32, b: u32, c: u32) -> u32 {
    a * 10_000 + b * 100 + c
}

#[resident]
impl Order {
    pub fn operands(&mut self) -> (u32, [u32; 3], Triple, u32) {
        let clock = &mut self.clock;
        (
            weigh(tick(clock), *clock, tick(clock)),
            [*clock, tick(clock), tick(clock) * 64 - *clock],
            Triple { c: tick(clock), a: *clock + 1, b: tick(clock) },
            *clock + tick(clock) * tick(clock),
        )
    }

    /// An assignment's right side runs before its place is found.
    pub fn places(&mut self) -> [u32; 4] {
        self.cells[tick(&mut self.clock) as usize % 4] = tick(&mut self.clock);
        self.cells[tick(&mut self.clock) as usize % 4] += tick(&mut self.clock);
        self.clock += tick(&mut self.clock);
        self.cells
    }

    pub fn blocks(&self, mut x: u32) -> (u32, u32, [u32; 2]) {
        let sum =
            x + {
                x /= 2;
                x
            } + x;
        let smaller = x.min({
            x /= 2;
            u32::MAX
        });
        (sum, smaller, [tick(&mut x); 2])
    }

    pub fn short_circuit(&mut self, a: bool, divisor: u32) -> (bool, bool, bool, u32) {
        let and = divisor != 0 && 100 / divisor > tick(&mut self.clock);
        let or = a || tick(&mut self.clock) > 30 && tick(&mut self.clock) > 30;
        let eager = a & (tick(&mut self.clock) > 30) | (tick(&mut self.clock) > 50) ^ a;
        (and, or, eager, self.clock)
    }

    /// Of two failures, the first one counts.
    pub fn first_failure(&mut self, index: u8, divisor: u32) -> u32 {
        self.cells[index as usize] = 7 / divisor;
        weigh(divisor - 2, self.cells[divisor as usize], 1 / (divisor % 2))
    }

    pub fn precedence(&self, a: u32, b: u32, c: i32) -> (bool, u32, i32, i32) {
        (a & b == b, a ^ b & 7 | 1 << 2 + b % 4, -(-c), c - -(c / 2) % 3)
    }
}
