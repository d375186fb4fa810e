//! Iterators over arrays and slices, their adapters, and closures.

use crate::prelude::*;

#[derive(DeviceData, Debug, Default)]
pub struct Iterators {
    cells: [i16; 6],
}

#[device]
fn digest(values: &[i16]) -> u32 {
    values.iter().fold(17, |hash: u32, &value| hash.wrapping_mul(31) ^ value as u32)
}

#[resident]
impl Iterators {
    pub fn load(&mut self, values: [i16; 4], from: u8) -> [i16; 6] {
        for (cell, value) in self.cells[from as usize % 8..].iter_mut().zip(values.iter()) {
            *cell += *value;
        }
        for (i, cell) in self.cells.iter_mut().rev().enumerate().step_by(2) {
            *cell ^= i as i16;
        }
        self.cells
    }

    /// The order of adapters matters.
    pub fn adapters(&self, values: [u8; 5], length: u8) -> [u32; 7] {
        let values = &values[..length as usize % 6];
        let mix = |hash: u32, i: usize, value: u8| hash.wrapping_mul(7) + i as u32 + value as u32;
        [
            values.iter().enumerate().rev().fold(0, |hash, (i, &v)| mix(hash, i, v)),
            values.iter().rev().enumerate().fold(0, |hash, (i, &v)| mix(hash, i, v)),
            values.iter().zip(10..13).rev().fold(0, |hash, (&v, i)| mix(hash, i, v)),
            values.iter().rev().zip(10..13).fold(0, |hash, (&v, i)| mix(hash, i, v)),
            values.iter().step_by(2).enumerate().fold(0, |hash, (i, v)| mix(hash, i, *v)),
            values.iter().enumerate().step_by(2).rev().fold(0, |hash, (i, v)| mix(hash, i, *v)),
            values.iter().skip(1).take(2).zip(0..).fold(0, |hash, (v, i)| mix(hash, i, *v)),
        ]
    }

    pub fn sums(&self, values: [u8; 4], weights: [f32; 3]) -> (u8, i64, f32) {
        let total = values.iter().sum();
        let squares = self.cells.iter().map(|&cell| cell as i64).map(|x| x * x).sum::<i64>();
        let weighted = weights.into_iter().zip(values).map(|(w, v)| w * v as f32).sum();
        (total, squares, weighted)
    }

    /// `any` and `all` stop early, so later items are neither counted nor divided by.
    pub fn lazy(&self, values: [u8; 4], limit: u8) -> (bool, bool, u32) {
        let mut calls = 0;
        let any = values.iter().map(|v| 200 / v).any(|v| {
            calls += 1;
            v > limit
        });
        let all = (0..values.len()).all(|i| {
            calls += 10;
            if i == 2 {
                return true;
            }
            values[i] <= limit
        });
        (any, all, calls)
    }

    pub fn searches(&self, wanted: i16) -> (Option<usize>, Option<i16>, usize, [Option<i16>; 2]) {
        (
            self.cells.iter().position(|&cell| cell == wanted),
            self.cells.iter().copied().find(|cell| *cell > wanted),
            self.cells.iter().filter(|cell| **cell < wanted).count(),
            [self.cells.iter().copied().min(), self.cells[..0].iter().copied().max()],
        )
    }

    pub fn slices(&mut self, op: u8, from: u8, to: u8) -> (u32, bool) {
        let (from, to) = (from as usize, to as usize);
        let before = self.cells;
        match op % 7 {
            0 => self.cells[from..to].fill(op as i16),
            1 => self.cells[from..=to].reverse(),
            2 => self.cells.swap(from, to),
            3 => self.cells[..from].copy_from_slice(&before[to..]),
            4 => {
                let (left, right) = self.cells.split_at_mut(from);
                left[0] = right[right.len() - 1];
            }
            5 => return (digest(&before[from..][..to]), before[from..].is_empty()),
            _ => self.cells[0] = before.get(from).or(before[..to].last()).map_or(-1, |cell| *cell),
        }
        (digest(&self.cells), self.cells.contains(&3))
    }

    pub fn nested(&self, grid: [[i8; 3]; 2]) -> (i32, bool) {
        let mut total =
            grid.iter().map(|row| row.iter().map(|&x| x as i32).sum::<i32>().pow(2)).sum();
        for row in &grid {
            for &cell in row {
                total -= cell as i32;
            }
        }
        (total, grid.iter().all(|row| row.iter().any(|cell| cell.is_positive())))
    }
}
