//! `for`, `while`, `loop`, labels and early returns.

use crate::prelude::*;

#[derive(DeviceData, Debug, Default)]
pub struct Loops {
    trail: u32,
}

#[device]
impl Loops {
    fn visit(&mut self, value: i64) {
        self.trail = self.trail.wrapping_mul(31).wrapping_add(value as u32);
    }
}

#[resident]
impl Loops {
    /// An inclusive range that ends at `MAX` must stop there.
    pub fn ranges(&mut self, from: u8, to: u8, low: i8, high: i8) -> u32 {
        for i in from..to {
            self.visit(i as i64);
        }
        for i in from..=to {
            self.visit(i as i64);
        }
        for i in (low..=high).rev() {
            self.visit(i as i64);
        }
        for i in (low..high).rev() {
            self.visit(i as i64);
        }
        self.trail
    }

    pub fn steps(&mut self, low: i8, high: i8, step: u16) -> u32 {
        for i in (low..high).step_by(step as usize) {
            self.visit(i as i64);
        }
        for i in (low..=high).rev().step_by(step as usize) {
            self.visit(i as i64);
        }
        for i in (low..=high).step_by(3).rev() {
            self.visit(i as i64);
        }
        self.trail
    }

    pub fn extremes(&mut self, count: u8) -> u32 {
        for i in u64::MAX - count as u64..=u64::MAX {
            self.visit(i as i64);
        }
        for i in (i64::MIN..=i64::MAX).step_by(1 << 62) {
            self.visit(i >> 60);
        }
        for i in (i64::MIN..i64::MIN + count as i64).rev() {
            self.visit(i);
        }
        self.trail
    }

    /// The bounds are read once, and the variable is a copy.
    pub fn bounds(&mut self, mut end: u8) -> (u32, u8) {
        for mut i in 0..end % 8 {
            end /= 2;
            i += 5;
            self.visit(i as i64);
        }
        (self.trail, end)
    }

    pub fn collatz(&self, mut n: u32) -> Option<u16> {
        let mut steps = 0;
        while n != 1 {
            if n == 0 || steps == 200 {
                return None;
            }
            steps += 1;
            if n % 2 == 0 {
                n /= 2;
                continue;
            }
            n = 3 * n + 1;
        }
        Some(steps)
    }

    pub fn labels(&mut self, grid: [[u8; 3]; 3], wanted: u8) -> (Option<(usize, usize)>, u8, u32) {
        let mut y = 0;
        let found = 'search: loop {
            if y == grid.len() {
                break None;
            }
            y += 1;
            for x in 0..3 {
                match grid[y - 1][x] {
                    0 => continue 'search,
                    1 => continue,
                    2 => break,
                    cell if cell == wanted => break 'search Some((x, y - 1)),
                    cell => self.visit(cell as i64),
                }
            }
            self.visit(-1);
        };
        let class = 'class: {
            'rows: for row in grid {
                for cell in row {
                    if cell > 100 {
                        break 'class cell;
                    } else if cell == 3 {
                        break 'rows;
                    } else if cell == 4 {
                        continue 'rows;
                    }
                    self.visit(cell as i64);
                }
            }
            0
        };
        (found, class, self.trail)
    }

    pub fn conditions(&mut self, mut budget: u8) -> u32 {
        while let Some(left) = budget.checked_sub(37) {
            budget = left;
            self.visit(left as i64);
        }
        while {
            self.visit(budget as i64);
            budget /= 3;
            budget > 0
        } {
            if budget == 2 {
                continue;
            }
            self.visit(0);
        }
        self.trail
    }
}
