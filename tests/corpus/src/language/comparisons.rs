//! Comparisons that are written by hand, alone and inside derived ones.

use std::cmp::Ordering;

use crate::prelude::*;

/// Two with one rank are equal, and a lower rank is better.
#[derive(DeviceData, Clone, Copy, Debug, Default)]
pub struct Place {
    pub note: u8,
    pub rank: u8,
}

#[device]
impl PartialEq for Place {
    fn eq(&self, other: &Self) -> bool {
        self.rank % 4 == other.rank % 4
    }
}

impl Eq for Place {}

#[device]
impl Ord for Place {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.rank % 4).cmp(&(self.rank % 4))
    }
}

#[device]
impl PartialOrd for Place {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Ordered by length, which may be NaN.
#[derive(DeviceData, Clone, Copy, Debug, PartialEq)]
pub struct Offset(pub f32);

#[device]
impl PartialOrd for Offset {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.0.abs().partial_cmp(&other.0.abs())
    }
}

#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Entry {
    pub place: Place,
    pub late: bool,
}

/// A generic type, whose label does not count.
#[derive(DeviceData, Clone, Copy, Debug)]
pub struct Labelled<T>(pub T, pub u8);

#[device]
impl<T: DeviceData> PartialEq for Labelled<T> {
    fn eq(&self, other: &Self) -> bool {
        self.1 % 2 == other.1 % 2
    }
}

/// `<` goes by the field, and an iterator's `min` and `max` the other way.
#[derive(DeviceData, Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub struct Contrary(pub u8);

#[device]
#[allow(clippy::derive_ord_xor_partial_ord)]
impl Ord for Contrary {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.cmp(&self.0)
    }
}

/// A derived order goes by the discriminants.
#[derive(DeviceData, Clone, Copy, Debug, PartialEq, PartialOrd)]
#[repr(i8)]
pub enum Urgency {
    High(bool) = 5,
    Highest,
    Low = -1,
}

#[derive(DeviceData, Debug, Default)]
pub struct Comparisons {
    last: Entry,
}

#[resident]
impl Comparisons {
    pub fn alone(&self, a: Place, b: Place, x: Offset, y: Offset) -> [bool; 8] {
        [a == b, a != Place { note: 0, rank: 1 }, a < b, a >= b, x < y, x <= y, x > y, x >= y]
    }

    pub fn inside(&mut self, entry: Entry, all: [Place; 3]) -> ([bool; 4], Option<Place>) {
        let last = std::mem::replace(&mut self.last, entry);
        let first = Some(all[0]) == Some(entry.place);
        ([entry == last, entry < last, first, all.contains(&last.place)], all.into_iter().max())
    }

    pub fn unusual(&self, a: [Labelled<i8>; 2], b: [Contrary; 2], c: [Urgency; 2]) -> [bool; 4] {
        [a[0] == a[1], b[0] < b[1], b.iter().min() == Some(&b[0]), c[0] < c[1]]
    }
}
