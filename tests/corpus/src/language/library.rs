//! The less common parts of the standard library that a device has.

use std::cmp::{self, Ordering};

use crate::prelude::*;

#[derive(DeviceData, Debug, Default)]
pub struct Library {
    cells: [u8; 7],
    cached: Option<i8>,
}

#[device]
fn mix(hash: u32, part: &[u8]) -> u32 {
    part.iter().fold(hash.rotate_left(5), |hash, &byte| hash.wrapping_mul(31) ^ byte as u32)
}

#[resident]
impl Library {
    pub fn overflowing(&self, op: u8, a: i16, b: i16, n: u32) -> (i16, bool) {
        match op % 12 {
            0 => a.overflowing_div(b),
            1 => a.overflowing_rem(b),
            2 => a.overflowing_neg(),
            3 => a.overflowing_abs(),
            4 => a.overflowing_pow(n),
            5 => a.overflowing_shl(n),
            6 => a.overflowing_shr(n),
            7 => (a.wrapping_div_euclid(b), a.checked_div_euclid(b).is_some()),
            8 => (a.wrapping_rem_euclid(b), a.checked_rem_euclid(b).is_some()),
            9 => (a.ilog10() as i16, a.checked_ilog2() == b.checked_ilog10()),
            10 => (a.isqrt(), a.leading_ones() < b.trailing_ones()),
            _ => {
                (a.wrapping_add_unsigned(b.cast_unsigned()).wrapping_sub_unsigned(n as u16), false)
            }
        }
    }

    pub fn mixed_signs(&self, a: u32, b: i32) -> ([Option<u32>; 2], [u32; 3], isize) {
        let swapped = u32::from_be_bytes(b.to_le_bytes());
        (
            [a.checked_add_signed(b), a.checked_next_power_of_two()],
            [a.wrapping_add_signed(b), a.saturating_add_signed(b), swapped],
            a.cast_signed() as isize * b as isize + size_of::<u64>() as isize,
        )
    }

    pub fn orderings(&self, a: (u8, i8), b: (u8, i8), x: f32, y: f32) -> ([i8; 3], (u8, i8), bool) {
        let partial = match x.partial_cmp(&y) {
            Some(Ordering::Less) => -1,
            Some(other) => other as i8,
            None => 9,
        };
        let total = if x.is_nan() || y.is_nan() { Ordering::Equal } else { x.total_cmp(&y) };
        let chained = a.0.cmp(&b.0).then_with(|| a.1.cmp(&b.1).reverse()).then(total);
        ([partial, total as i8, chained as i8], cmp::max(a, b), chained.is_le() == (a < b))
    }

    pub fn chunks(&mut self, op: u8, size: u8, cells: [u8; 7]) -> (u32, [u8; 7]) {
        let size = size as usize % 9;
        let hash = match op % 6 {
            0 => cells.chunks(size).fold(0, mix),
            1 => cells.chunks(size).rev().fold(0, mix),
            2 => cells.chunks_exact(size).rev().fold(0, mix),
            3 => cells.windows(size).fold(0, mix),
            4 => {
                for (to, from) in self.cells.chunks_mut(size).zip(cells.chunks_exact(2)) {
                    to[0] = from[1];
                }
                0
            }
            _ => {
                self.cells.chunks_exact_mut(size).for_each(|chunk| chunk.reverse());
                cells.starts_with(&self.cells[..size / 4]) as u32 + b"ab\xFF"[size % 3] as u32
            }
        };
        (hash, self.cells)
    }

    /// Of equal items `min` gives the first, and `max` the last.
    pub fn extremes(&self, items: [(u8, u8); 4]) -> [Option<(u8, u8)>; 5] {
        [
            items.iter().copied().min_by_key(|item| item.0 % 3),
            items.iter().max_by_key(|item| item.0 % 3).copied(),
            items.into_iter().min_by(|a, b| (a.1 / 4).cmp(&(b.1 / 4))),
            items.iter().cloned().max_by(|a, b| (a.1 / 4).cmp(&(b.1 / 4))),
            items.into_iter().filter(|item| item.0 > 1).reduce(|a, b| (a.0 ^ b.1, b.0)),
        ]
    }

    pub fn sieves(&self, values: [i8; 5], stop: i8) -> (i32, usize, u32) {
        let halves = values.iter().filter_map(|v| v.checked_rem(stop)).map(i32::from).sum();
        let start = values.iter().take_while(|v| **v != stop).count();
        let text = "héllo".bytes().take_while(move |byte| *byte != stop as u8).map(u32::from).sum();
        (halves, start, text)
    }

    pub fn options(&mut self, a: Option<i8>, b: Result<i8, u8>) -> (i8, Result<i8, u8>, [bool; 2]) {
        *self.cached.get_or_insert(3) += a.map_or_else(|| 1, |a| a / 2);
        if let Some(cached) = self.cached.as_mut().filter(|cached| **cached > 50) {
            *cached = b.unwrap_or_else(|error| error as i8);
        }
        let flags = [a.is_none_or(|a| a > 0), b.is_ok_and(|b| Some(&b) == a.as_ref())];
        (self.cached.unwrap(), a.ok_or_else(|| b.map_or(7, |b| b as u8)), flags)
    }

    pub fn ranges(&mut self, from: u8, to: u8) -> (Option<u32>, bool) {
        if let Some(last) = self.cells.last_mut() {
            *last ^= from;
        }
        let part = self.cells.get(from as usize..to as usize);
        (part.map(|part| mix(1, part)), (3..=from).contains(&to))
    }
}
