//! Generic helpers, traits, statics, items inside a function, and the hygiene of macros.

use crate::prelude::*;

static SQUARES: [u16; 4] = [0, 1, 4, 9];

#[derive(DeviceData, Clone, Copy, Debug, Default)]
pub struct Window<const N: usize> {
    values: [Sample; 3],
    next: usize,
}

#[derive(DeviceData, Clone, Copy, Debug, Default)]
pub struct Sample(pub i16);

#[device]
impl<const N: usize> Window<N> {
    fn push(&mut self, sample: Sample) -> Sample {
        self.next = (self.next + 1) % N;
        std::mem::replace(&mut self.values[self.next], sample)
    }
}

#[device]
fn reversed<T: DeviceData + Copy, const N: usize>(items: [T; N]) -> [T; N] {
    std::array::from_fn(|i| items[N - 1 - i])
}

trait Weigh {
    fn weight(&self) -> i32;
}

#[device]
impl Weigh for Sample {
    fn weight(&self) -> i32 {
        self.0 as i32 * 3
    }
}

#[derive(DeviceData, Debug, Default)]
pub struct Items {
    short: Window<2>,
    long: Window<3>,
}

macro_rules! hygiene {
    ($outer:ident, $value:expr) => {
        /// The macro's `x` and its caller's are two variables.
        #[device]
        fn hygienic($outer: u8) -> (u8, u8) {
            let x = $value * 2;
            ($outer, x)
        }
    };
}
hygiene!(x, 1 + 2);

#[resident]
impl Items {
    pub fn generic(&mut self, sample: Sample, bytes: [u8; 3]) -> ([Sample; 2], [u8; 3], i32) {
        let dropped = reversed([self.short.push(sample), self.long.push(sample)]);
        (dropped, reversed(bytes), sample.weight() + <Sample as Weigh>::weight(&dropped[0]))
    }

    pub fn local(&self, at: u8) -> (u16, (u8, u8)) {
        use std::cmp::min;
        const BIAS: u16 = 7;
        type Wide = u16;
        let inner = {
            const BIAS: u16 = 100;
            BIAS
        };
        (min(SQUARES[at as usize % 5] + BIAS + inner, at as Wide + 105), hygienic(at))
    }
}
