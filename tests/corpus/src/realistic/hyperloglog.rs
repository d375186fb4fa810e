//! Counts distinct items in 32 registers.

use crate::prelude::*;

const PRECISION: u32 = 5;
const REGISTERS: usize = 1 << PRECISION;
const ALPHA: f32 = 0.697;

#[derive(DeviceData, Clone, Copy, Debug, Default)]
pub struct HyperLogLog {
    registers: [u8; REGISTERS],
}

/// The finaliser of SplitMix64.
#[device]
fn mix(mut z: u64) -> u64 {
    z = z.wrapping_add(0x9E37_79B9_7F4A_7C15);
    z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

#[resident]
impl HyperLogLog {
    pub fn insert(&mut self, item: u64) -> bool {
        let hash = mix(item);
        let register = &mut self.registers[(hash >> (u64::BITS - PRECISION)) as usize];
        let rank = ((hash << PRECISION) | (1 << (PRECISION - 1))).leading_zeros() as u8 + 1;
        let grew = rank > *register;
        *register = rank.max(*register);
        grew
    }

    pub fn merge(&mut self, other: HyperLogLog) -> u8 {
        for (mine, theirs) in self.registers.iter_mut().zip(other.registers) {
            *mine = (*mine).max(theirs);
        }
        self.registers.iter().copied().max().unwrap_or(0)
    }

    pub fn estimate(&self) -> f32 {
        let m = REGISTERS as f32;
        let harmonic: f32 = self.registers.iter().map(|&rank| 1.0 / (1u64 << rank) as f32).sum();
        let raw = ALPHA * m * m / harmonic;
        let empty = self.registers.iter().filter(|&&rank| rank == 0).count();
        if raw <= 2.5 * m && empty != 0 { m * (m / empty as f32).ln() } else { raw }
    }
}
