use warpgrain::{DeviceData, device};

#[derive(DeviceData, Clone, Copy)]
struct Meters(u8);

trait Weigh {
    fn weight(&self) -> u8;
}

impl Meters {
    fn weight(&self) -> u8 { 1 }
}

#[device]
impl Weigh for Meters {
    fn weight(&self) -> u8 { 2 } //~ for another of the same name
}

trait Magnitude {
    fn abs(self) -> Self;
}

impl Magnitude for u8 {
    fn abs(self) -> Self { 7 }
}

impl Magnitude for f32 {
    fn abs(self) -> Self { 7.0 }
}

#[device]
fn extensions(x: u8, y: f32) {
    x.abs(); //~ cannot run on a device
    <f32 as Magnitude>::abs(y); //~ for another of the same name
}

mod cmp {
    pub fn min(a: u8, _: u8) -> u8 { a }
}

#[device]
fn own_module(x: u8) -> u8 {
    cmp::min(x, 1) //~ for another of the same name
}

#[allow(non_snake_case)]
fn Doubled(x: u8) -> Meters { Meters(2 * x) }

#[device]
fn no_constructor(x: u8) -> Meters {
    Doubled(x) //~ not a tuple struct or tuple variant
}

#[device]
impl Meters {
    fn clone(&self) -> Self { Self(0) } //~ choose another
}
