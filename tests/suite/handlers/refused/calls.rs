use warpgrain::{DeviceData, device};

fn on_the_host(x: u8) -> u8 {
    x
}

#[derive(DeviceData, Clone, Copy)]
struct Meters(u8);

impl Meters {
    fn doubled(self) -> Self {
        self
    }
}

impl std::ops::Add for Meters {
    type Output = Self;

    fn add(self, _: Self) -> Self {
        self
    }
}

#[device]
fn unmarked(x: u8, length: Meters) {
    on_the_host(x); //~ #[device]
    length.doubled(); //~ #[device]
    let _ = length + length; //~ #[device]
}

#[device]
fn library(x: f32, y: f32, mut values: [u8; 4]) {
    let _ = x.to_string(); //~ FixedString
    values.select_nth_unstable(1); //~ device
    std::thread::yield_now(); //~ #[device]
}

#[device]
fn through_the_trait(x: u8) -> u8 {
    Ord::max(x, 1) //~ call this as a method, or name the type
}
