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
fn even(n: u32) -> bool {
    n == 0 || odd(n - 1)
}

#[device]
fn odd(n: u32) -> bool { //~ A_DEVICE_CANNOT_RUN_RECURSION_SO_WRITE_A_LOOP
    n != 0 && even(n - 1)
}

#[derive(DeviceData)]
struct Ping;

#[derive(DeviceData)]
struct Pong;

#[device]
impl Ping {
    fn serve(&self, other: &Pong) -> u32 {
        self.hit(other)
    }
}

#[device]
impl Ping {
    fn hit(&self, other: &Pong) -> u32 { //~ A_DEVICE_CANNOT_RUN_RECURSION_SO_WRITE_A_LOOP
        other.back(self)
    }

    /// The call is not of this method, whatever the parameter's type says.
    fn count_ones(&self, other: &Ping) -> u32 {
        let other = 5_u32;
        other.count_ones()
    }
}

#[device]
impl Pong {
    fn back(&self, other: &Ping) -> u32 {
        rally(other, self)
    }
}

#[device]
fn rally(ping: &Ping, pong: &Pong) -> u32 {
    ping.serve(pong)
}

trait Depth {
    fn depth(&self) -> u32;
}

#[device]
impl Depth for Ping {
    fn depth(&self) -> u32 { //~ A_DEVICE_CANNOT_RUN_RECURSION_SO_WRITE_A_LOOP
        self.depth() + 1
    }
}

#[derive(DeviceData)]
struct Table {
    net: Net,
}

#[derive(DeviceData)]
struct Net;

#[device]
impl Net {
    fn through_a_field(&self, table: &Table) { //~ A_DEVICE_CANNOT_RUN_RECURSION_SO_WRITE_A_LOOP
        table.net.through_a_field(table)
    }

    fn through_a_local(&self) { //~ A_DEVICE_CANNOT_RUN_RECURSION_SO_WRITE_A_LOOP
        let other = Net;
        other.through_a_local()
    }
}

#[device]
impl std::ops::Neg for Net {
    type Output = Net;

    fn neg(self) -> Net { //~ A_DEVICE_CANNOT_RUN_RECURSION_SO_WRITE_A_LOOP
        -self
    }
}

#[device]
fn operator(net: Net) -> Net {
    -net
}

#[device]
fn first<const N: usize>(all: [u8; N]) -> u8 { //~ A_DEVICE_CANNOT_RUN_RECURSION_SO_WRITE_A_LOOP
    second(all)
}

#[device]
fn second<const N: usize>(all: [u8; N]) -> u8 {
    first(all)
}

#[device]
fn generic() -> u8 {
    first([1, 2])
}
