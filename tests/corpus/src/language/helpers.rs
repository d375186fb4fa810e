//! Functions and methods from other modules and crates, and operators on the user's types.

use std::ops::{BitOr, Index, IndexMut, Not, Rem, Shl};

use crate::prelude::*;
use geometry::shapes::reflect as bounce;

mod metric {
    use crate::prelude::*;

    const FACTOR: i32 = 1_000;

    #[device]
    pub fn scale(x: i32) -> i32 {
        x * FACTOR
    }

    #[derive(DeviceData, Clone, Copy, Debug)]
    pub struct Length(pub i32);
}

/// The same names as in `metric`, with other meanings.
mod imperial {
    use crate::prelude::*;

    const FACTOR: i32 = 12;

    #[device]
    pub fn scale(x: i32) -> i32 {
        super::metric::scale(x) / FACTOR
    }

    #[derive(DeviceData, Clone, Copy, Debug)]
    pub struct Length(pub u8, pub u8);
}

#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Flags(pub u8);

#[device]
impl Flags {
    fn only(bit: u8) -> Self {
        Self(1) << bit
    }

    /// Named like a method of the integers, and nothing like it.
    fn abs(self) -> u8 {
        self.0 / 2
    }
}

#[device]
impl BitOr for Flags {
    type Output = Flags;

    fn bitor(self, other: Flags) -> Flags {
        Flags(self.0 | other.0)
    }
}

#[device]
impl Not for Flags {
    type Output = Flags;

    fn not(self) -> Flags {
        Flags(!self.0 & 0x7F)
    }
}

#[device]
impl Shl<u8> for Flags {
    type Output = Flags;

    fn shl(self, by: u8) -> Flags {
        Flags(self.0 << by)
    }
}

#[device]
impl Rem<u8> for &Flags {
    type Output = u8;

    fn rem(self, by: u8) -> u8 {
        self.0 % by
    }
}

#[derive(DeviceData, Clone, Copy, Debug, Default)]
pub struct Ring([u16; 4]);

#[device]
impl Index<u8> for Ring {
    type Output = u16;

    fn index(&self, at: u8) -> &u16 {
        &self.0[at as usize % 4]
    }
}

#[device]
impl IndexMut<u8> for Ring {
    fn index_mut(&mut self, at: u8) -> &mut u16 {
        &mut self.0[at as usize % 4]
    }
}

#[derive(DeviceData, Debug, Default)]
pub struct Helpers {
    flags: Flags,
    ring: Ring,
}

#[resident]
impl Helpers {
    pub fn modules(&self, x: i32) -> (metric::Length, imperial::Length) {
        let inches = imperial::scale(x);
        (metric::Length(metric::scale(x)), imperial::Length(inches as u8, (inches >> 8) as u8))
    }

    pub fn crates(&self, ray: geometry::Vec3) -> (geometry::Vec3, f32) {
        let wall = geometry::shapes::ROOM[1];
        (bounce(ray, &wall.normal), geometry::Vec3::dot(ray, ray) + wall.distance(ray))
    }

    pub fn operators(&mut self, bit: u8, other: Flags) -> (Flags, u8, bool) {
        self.flags = !(self.flags | Flags::only(bit));
        (self.flags, &other % self.flags.abs(), self.flags < other)
    }

    pub fn indexing(&mut self, at: u8, amount: u16) -> u16 {
        self.ring[at] += amount;
        self.ring[at / 2]
    }

    /// One handler calls another, as any method would.
    pub fn twice(&mut self, at: u8) -> u16 {
        self.indexing(at, 1) + Self::indexing(self, at, 2)
    }
}
