use warpgrain::{DeviceData, device};

#[derive(DeviceData, Clone, Copy)]
struct Meters(u8); //~ duplicate definitions with name `clone`

trait Weigh {
    fn weight(&self) -> u8;
}

impl Meters {
    fn weight(&self) -> u8 { 1 } //~ duplicate definitions with name `weight`
}

#[device]
impl Weigh for Meters {
    fn weight(&self) -> u8 { 2 }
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

mod clock {
    pub fn default() -> u8 { 1 }
    pub fn size_of<T>() -> u8 { 1 }
}

#[device]
fn no_constants() {
    Doubled(1); //~ not a tuple struct or tuple variant
    [Some(Doubled(1)); 2]; //~ not a tuple struct or tuple variant
    clock::default(); //~ for another of the same name
    clock::size_of::<u8>(); //~ for another of the same name
}

#[device]
impl Meters {
    fn clone(&self) -> Self { Self(0) } //~ choose another
}

#[device]
impl From<u8> for Meters {
    fn from(x: u8) -> Self { Self(x) }
}

impl Meters {
    fn from(_: u8) -> Self { Self(0) }
}

#[device]
fn no_conversion(x: u8) -> Meters {
    Meters::from(x) //~ for another of the same name
}

/// None of these has a namesake.
mod allowed {
    use warpgrain::{DeviceData, device};

    pub mod scale {
        pub trait By<Factor> {
            type Scaled;

            fn by<const N: usize>(&self, factors: [Factor; N]) -> Self::Scaled;
        }
    }

    #[derive(DeviceData)]
    pub enum Reading<T> { Known(T), Unknown }

    type Small = Reading<u8>;

    #[device]
    impl<T: DeviceData> scale::By<u8> for Reading<T> {
        type Scaled = usize;

        fn by<const N: usize>(&self, _: [u8; N]) -> usize { N }
    }

    #[device]
    fn calls(x: u8) -> usize {
        let all = std::array::from_fn::<_, 2, _>(|_| <u8 as Ord>::max(x, u8::from(true)));
        let _ = (Some::<u8>(x), Small::Known(x), { use Reading::Known; Known(x) });
        <Small as scale::By<u8>>::by(&Small::Known(x), all)
    }
}
