//! Structs, tuples, arrays, enums, `Option`, `Result`, `?` and constants.

use crate::prelude::*;

mod limits {
    pub const CEILING: i32 = 1_000 + FLOOR;
    pub const FLOOR: i32 = -50;
    pub const ORIGIN: super::Point = super::Point(3, -4);
    pub const PRIMES: [u8; 4] = [2, 3, 5, 7];
    pub const FALLBACK: Option<super::Shape> = Some(super::Shape::Circle(9));
}

#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq)]
pub struct Point(pub i16, pub i16);

#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq)]
pub struct Marker;

#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq)]
pub enum Shape {
    #[default]
    Empty,
    Circle(u8),
    Rectangle {
        corner: Point,
        size: (u8, u64),
    },
    Weighted(f32, Marker),
}

/// Every field leaves padding before the next.
#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq)]
pub struct Padded {
    pub flag: bool,
    pub wide: u64,
    pub inner: (u8, Point, ()),
    pub grid: [[u8; 3]; 2],
    pub shape: Option<Shape>,
}

#[derive(DeviceData, Clone, Copy, Debug, PartialEq)]
pub enum Problem {
    TooLow(i32),
    TooHigh,
    Odd,
}

#[derive(DeviceData, Clone, Copy, Debug)]
pub struct Report(pub Problem);

#[device]
impl From<Problem> for Report {
    fn from(problem: Problem) -> Self {
        Report(problem)
    }
}

#[device]
fn bounded(x: i32) -> Result<i32, Problem> {
    if x < limits::FLOOR {
        Err(Problem::TooLow(x))
    } else if x > limits::CEILING {
        Err(Problem::TooHigh)
    } else {
        Ok(x)
    }
}

#[device]
fn halve(x: i32) -> Option<i32> {
    if x % 2 == 0 { Some(x / 2) } else { None }
}

#[derive(DeviceData, Debug, Default)]
pub struct Data {
    kept: Padded,
    slot: Option<u16>,
}

impl Data {
    const STEP: i16 = 2;
}

#[resident]
impl Data {
    pub fn keep(&mut self, new: Padded) -> (Padded, bool) {
        let old = self.kept;
        self.kept = Padded { flag: !new.flag, wide: old.wide ^ new.wide, ..new };
        self.kept.inner.1.0 += Self::STEP;
        self.kept.grid[1][2] = self.kept.grid[0][new.inner.0 as usize % 4];
        (old, old.shape == new.shape)
    }

    /// Arrays are values: a copy does not alias.
    pub fn copies(&self, row: [u8; 3]) -> ([[u8; 3]; 2], [u8; 3], bool) {
        let mut grid = [row; 2];
        let mut copy = grid[0];
        copy[0] = copy[0].wrapping_add(1);
        grid[1] = copy;
        copy[1] = limits::PRIMES[row[2] as usize];
        (grid, copy.clone(), grid[0] == grid[1] || (row[0], row[1]) != (copy[1], copy[2]))
    }

    pub fn shapes(&self, kind: u8, point: Point) -> Option<Shape> {
        Some(match kind % 5 {
            0 => Shape::default(),
            1 => Shape::Circle(kind),
            2 => Shape::Rectangle { size: (kind, u64::MAX), corner: limits::ORIGIN },
            3 => Shape::Weighted(point.0 as f32, Marker),
            _ if point == Point::default() => return None,
            _ => limits::FALLBACK?,
        })
    }

    pub fn question(&mut self, x: i32) -> Result<i32, Report> {
        let sum = bounded(x)? + bounded(x - 40)?;
        self.slot = Some(sum as u16);
        Ok(halve(sum / 2).ok_or(Problem::Odd)?)
    }

    pub fn options(&mut self, a: Option<i32>, b: Option<Option<bool>>) -> [Option<i32>; 7] {
        let taken = self.slot.take();
        [
            a.and_then(halve),
            a.map(|x| x ^ 1).or(Some(7)),
            a.filter(|x| *x > 0),
            Some(a.unwrap_or_else(|| taken.unwrap_or_default() as i32)),
            (a.is_none() || b.is_some()).then(|| b.unwrap_or(None).unwrap_or(true) as i32),
            a.and_then(|x| bounded(x).ok()),
            a.or_else(|| self.slot.map(|slot| slot as i32)),
        ]
    }

    pub fn results(&self, r: Result<u8, Problem>) -> (Result<u16, ()>, bool, Option<Problem>, u8) {
        let mapped = r.map(|x| x as u16 * 300).map_err(|_| ());
        (mapped, r.is_ok() != r.is_err(), r.err(), r.and_then(|x| Ok(x / 2)).unwrap_or(9))
    }
}
