//! Casts and conversions: floats saturate, integers truncate, and small integers stay small.

use crate::prelude::*;

#[derive(DeviceData, Clone, Copy, Debug)]
pub enum Level {
    Low = -3,
    Middle,
    High = 200,
}

#[derive(DeviceData, Debug, Default)]
pub struct Casts;

#[resident]
impl Casts {
    pub fn float(&self, x: f32) -> (u8, i8, u16, i16, u32, i32, u64, i64, usize) {
        (x as u8, x as i8, x as u16, x as i16, x as u32, x as i32, x as u64, x as i64, x as usize)
    }

    pub fn narrow(&self, x: i64, y: u64) -> (u8, i8, u16, i16, u32, i32, u64, i64, [f32; 2]) {
        let floats = [x as f32, y as f32];
        (x as u8, y as i8, x as u16, y as i16, x as u32, y as i32, x as u64, y as i64, floats)
    }

    pub fn widen(&self, x: i8, y: u8, flag: bool, level: Level) -> [i64; 9] {
        [
            x as u32 as i64,
            x as u8 as i64,
            y as i8 as i64,
            x as usize as i64,
            i64::from(x) + i64::from(y),
            flag as i64 - i32::from(!flag) as i64,
            level as i64,
            level as u8 as i64,
            (-1i32 as u16 + 300u32 as u8 as u16 * 0) as i64 + 3_000_000_000u32 as i32 as i64,
        ]
    }

    /// C would widen each of these to `int` half way.
    pub fn promotion(&self, a: u8, b: u16) -> (u8, u8, bool, u16, u16, i8) {
        let square = b.wrapping_mul(b) >> 3;
        (!a >> 4, (a << 4) >> 4, !a == 0xFE, square, b.wrapping_neg() / 3, (a as i8) << 7 >> 7)
    }

    pub fn fallible(&self, x: i64) -> (Option<u8>, Option<i16>, u32, Option<u64>) {
        let small: Option<i16> = x.try_into().ok();
        (u8::try_from(x).ok(), small, u32::try_from(x).unwrap_or(u32::MAX), u64::try_from(x).ok())
    }

    pub fn inferred(&self, x: u8) -> (u64, i32, u8) {
        let wide = 1 << 40;
        let by_default = 2_147_483_600;
        let mut late = 200;
        late += x;
        (wide + x as u64, by_default + x as i32, late)
    }
}

#[derive(DeviceData, Debug, Default)]
pub struct DoubleCasts;

#[resident]
impl DoubleCasts {
    pub fn double(&self, x: f64) -> (u8, i8, u16, i16, u32, i32, u64, i64, f32) {
        (x as u8, x as i8, x as u16, x as i16, x as u32, x as i32, x as u64, x as i64, x as f32)
    }

    pub fn to_double(&self, x: i64, y: u64, z: f32) -> [f64; 5] {
        let by_default = 0.1;
        [x as f64, y as f64, f64::from(z), (by_default * 3.0) as f32 as f64, 0.1f32 as f64]
    }
}
