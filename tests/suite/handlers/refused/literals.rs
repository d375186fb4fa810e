//! Where two `impl`s fit a literal, Rust takes that of `i32` or `f64`, marked or not.

use std::ops::{Index, Mul};

use warpgrain::{DeviceData, device};

#[derive(DeviceData, Clone, Copy)]
struct Level(u8);

trait Weigh { fn weight(&self) -> u8; }

#[derive(DeviceData)]
struct Boxed<T>(T);

#[device] impl Mul<f32> for Level { type Output = u8; fn mul(self, _: f32) -> u8 { 1 } }
impl Mul<f64> for Level { type Output = u8; fn mul(self, _: f64) -> u8 { 2 } }

#[device] impl Index<usize> for Level { type Output = u8; fn index(&self, _: usize) -> &u8 { &1 } }
impl Index<i32> for Level { type Output = u8; fn index(&self, _: i32) -> &u8 { &2 } }

#[device] impl From<[u8; 2]> for Level { fn from(_: [u8; 2]) -> Self { Self(1) } }
impl From<[i32; 2]> for Level { fn from(_: [i32; 2]) -> Self { Self(2) } }

#[device] impl Weigh for Boxed<u8> { fn weight(&self) -> u8 { 1 } }
impl Weigh for Boxed<i32> { fn weight(&self) -> u8 { 2 } }

#[device] fn operand(x: Level) -> u8 { x * 2.0 } //~ cannot run on a device
#[device] fn variable(x: Level) -> u8 { let by = -2.0; x * by } //~ cannot run on a device
#[device] fn index(x: Level) -> u8 { x[0] } //~ cannot index
#[device] fn element() -> Level { Level::from([1, 2]) } //~ cannot run on a device
#[device] fn receiver() -> u8 { Boxed(1).weight() } //~ cannot run on a device

#[device]
fn typed(x: Level, by: f32) -> [u8; 5] {
    let (late, wide) = (2.0, [5_000_000_000 as u64, 1]);
    let product = x * late;
    let _: f32 = late;
    [product, x * (by + 1.0), x[wide[1] as usize], Level::from([1, 2_u8]).0, Boxed(1_u8).weight()]
}
