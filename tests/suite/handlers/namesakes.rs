//! Calls that have a namesake which hides nothing, and receivers of every form.

#![forbid(unsafe_code)]

use warpgrain::resident::Runtime;
use warpgrain::{Bridge, DeviceData, FixedVec, Turn, device, resident};
use warpgrain_tests::on_both_devices;

use self::traits::Scale;

/// rustc prefers the inherent `abs` of an `i32` to this one, but not that of a `&i32`.
trait Magnitude {
    fn abs(&self) -> Self;
}

impl Magnitude for i32 {
    fn abs(&self) -> Self {
        7
    }
}

trait Mix<Other = Self> {
    type Mixed;

    fn mix<const N: usize>(&self, other: &Other, weights: [i32; N]) -> Self::Mixed;
}

#[derive(DeviceData, Clone, Copy, Default)]
struct Level(i32);

#[device]
impl Mix for Level {
    type Mixed = i32;

    fn mix<const N: usize>(&self, other: &Self, weights: [i32; N]) -> i32 {
        self.0 * weights[0] + other.0 * weights[N - 1]
    }
}

trait Pick<At> {
    fn pick<'a>(&self, from: &'a [i32], at: At, turn: &Turn) -> &'a i32;
}

#[device]
impl Pick<usize> for Level {
    fn pick<'a>(&self, from: &'a [i32], at: usize, turn: &Turn) -> &'a i32 {
        &from[at + turn.key() as usize]
    }
}

#[device]
impl Level {
    fn doubled(self) -> i32 {
        2 * self.0
    }

    fn raise(&mut self) {
        self.0 += 1;
    }
}

mod traits {
    #[warpgrain::device]
    pub trait Scale<By> {
        fn scaled(self, by: By) -> i32;
    }

    pub trait Sign {
        fn sign(&self) -> i32;
    }
}

mod impls {
    use warpgrain::device;

    use super::Level;
    use super::traits::{self, Sign};

    #[device]
    impl traits::Scale<i32> for Level {
        fn scaled(self, by: i32) -> i32 {
            self.0 * by
        }
    }

    #[device]
    impl Sign for Level {
        fn sign(&self) -> i32 {
            self.0.signum()
        }
    }

    #[device]
    pub fn sign_of(level: Level) -> i32 {
        level.sign()
    }
}

#[resident]
impl Level {
    /// A marked trait is called from anywhere, and any other beside its `impl` or by its path.
    fn elsewhere(&self, x: i32) -> [i32; 3] {
        [Level(x).scaled(3), impls::sign_of(Level(x)), <Level as traits::Sign>::sign(&Level(-x))]
    }

    fn magnitude(&self, x: i32) -> i32 {
        x.abs()
    }

    /// Each argument of a marked trait's method is coerced or inferred.
    fn arguments(&self, mut all: [i32; 3], turn: &mut Turn) -> i32 {
        let unique = &mut all;
        self.pick(unique, 0, turn) + self.pick(&[7, 8, 9], 1, turn)
    }

    fn receivers(&mut self, x: i32) -> [i32; 4] {
        let (mut level, mut list) = (Level(x), FixedVec::<i32, 2>::new());
        let mut unique = &mut level;
        let twice = &mut unique;
        twice.raise();
        let mixed = twice.mix(self, [10, 1]);
        list.push(x);
        let mut rows = [&mut list];
        let lengths: usize = rows.iter_mut().map(|row| row.len()).sum();
        let words = ["a", "bc"].iter().filter(|word| word.len() > 1).count();
        let (shared, literal) = (&&level, 1);
        [mixed, shared.doubled(), (lengths + words) as i32, literal.max(2).cmp(&1) as i32]
    }
}

on_both_devices! {
    async fn a_device_runs_the_method_that_rust_does(device) {
        let bridge = Bridge::new(device).unwrap();
        let runtime = Runtime::builder().grain::<Level>().start(&bridge).await.unwrap();
        let sender = runtime.sender();
        assert_eq!(Magnitude::abs(&-3), 7);
        assert_eq!(sender.call(Level::MAGNITUDE, 1, -3).await.unwrap(), 3);
        assert_eq!(sender.call(Level::RECEIVERS, 1, 4).await.unwrap(), [50, 10, 2, 1]);
        assert_eq!(sender.call(Level::ARGUMENTS, 1, [10, 20, 30]).await.unwrap(), 29);
        assert_eq!(sender.call(Level::ELSEWHERE, 1, 4).await.unwrap(), [12, 1, -1]);
    }
}

#[tokio::test]
async fn a_marked_trait_may_lie_in_a_function() {
    mod inner {
        #[derive(warpgrain::DeviceData, Default)]
        pub struct Side(pub u8);

        #[warpgrain::device]
        pub trait Area {
            fn area(&self) -> u8;
        }

        #[warpgrain::device]
        impl Area for Side {
            fn area(&self) -> u8 {
                self.0 * self.0
            }
        }
    }
    use inner::{Area, Side};

    #[resident]
    impl Side {
        fn square(&self, side: u8) -> u8 {
            Side(side).area()
        }
    }

    let bridge = Bridge::new(warpgrain::Device::Cpu).unwrap();
    let runtime = Runtime::builder().grain::<Side>().start(&bridge).await.unwrap();
    assert_eq!(runtime.sender().call(Side::SQUARE, 1, 3).await.unwrap(), 9);
}

#[tokio::test]
async fn a_method_with_the_name_of_an_iterators_takes_a_variant() {
    #[derive(DeviceData, Clone, Copy)]
    enum Side {
        Buy,
        Sell,
    }

    #[derive(DeviceData, Default)]
    struct Book([u8; 2]);

    #[device]
    impl Book {
        fn position(&self, side: Side) -> u8 {
            match side {
                Side::Buy => self.0[0],
                Side::Sell => self.0[1],
            }
        }
    }

    #[resident]
    impl Book {
        fn net(&mut self, held: [u8; 2]) -> u8 {
            self.0 = held;
            self.position(Side::Buy) - self.position(Side::Sell)
        }
    }

    let bridge = Bridge::new(warpgrain::Device::Cpu).unwrap();
    let runtime = Runtime::builder().grain::<Book>().start(&bridge).await.unwrap();
    assert_eq!(runtime.sender().call(Book::NET, 1, [7, 2]).await.unwrap(), 5);
}
