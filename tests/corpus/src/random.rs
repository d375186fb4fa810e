//! Seeded random programs, which `generate/` writes, and what they work on.
#![allow(warnings, clippy::all, arithmetic_overflow, unconditional_panic)]

use crate::prelude::*;

/// A field of each type, named after it.
#[derive(DeviceData, Clone, Copy, Debug, Default)]
pub struct Values {
    u64: u64,
    i64: i64,
    usize: usize,
    u32: u32,
    i32: i32,
    f32: f32,
    cells: [i16; 4],
    u16: u16,
    i16: i16,
    u8: u8,
    i8: i8,
    bool: bool,
    fuel: u8,
}

#[device]
impl Values {
    /// Ends every `while` after a few rounds.
    fn spend(&mut self) -> bool {
        self.fuel = (self.fuel % 8).saturating_sub(1);
        self.fuel != 0
    }
}

/// A call with a side effect, to show the order of evaluation.
#[device]
fn stir(by: u8, value: &mut u32) -> u32 {
    *value = value.wrapping_mul(33) ^ by as u32;
    *value >> 3
}

include!(concat!(env!("OUT_DIR"), "/programs.rs"));
