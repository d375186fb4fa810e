use warpgrain::{DeviceData, device, resident};

#[derive(DeviceData)]
struct OnTheHeap {
    list: Vec<u8>, //~ `FixedVec<T, N>` for `Vec<T>`
    name: String, //~ `FixedString<N>` for `String`
    boxed: Box<u8>, //~ the value itself for `Box<T>`
}

struct Underived;

#[derive(DeviceData)]
enum Holder {
    Holds(Underived), //~ put `#[derive(DeviceData)]` on your own structs
}

#[derive(DeviceData, Default)]
struct Grain;

#[resident]
impl Grain {
    fn argument(&self, name: String) {} //~ `FixedString<N>` for `String`

    fn reply(&self) -> Vec<u8> { //~ `FixedVec<T, N>` for `Vec<T>`
        loop {}
    }
}

#[device]
fn locals(n: u8) {
    let list = Vec::<u8>::new(); //~ FixedVec
    let boxed = Box::new(n); //~ Box
    let wide = n as u128; //~ two `u64` for `u128`
    let letter = 'x'; //~ `u32` for `char`
}
