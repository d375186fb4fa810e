use warpgrain::{DeviceData, device, resident};

#[device]
fn factorial(n: u32) -> u32 {
    if n == 0 { 1 } else { n * factorial(n - 1) } //~ cannot run recursion: write a loop
}

#[derive(DeviceData, Default)]
struct Walker;

#[resident]
impl Walker {
    fn left(&self, n: u32) -> u32 {
        self.right(n)
    }

    fn right(&self, n: u32) -> u32 {
        Self::left(self, n) //~ cannot run recursion: write a loop
    }
}

#[device]
fn even(n: u32) -> bool { //~ A_DEVICE_CANNOT_RUN_RECURSION_SO_WRITE_A_LOOP
    n == 0 || odd(n - 1)
}

#[device]
fn odd(n: u32) -> bool {
    n != 0 && even(n - 1)
}
