//! [`Rng`].

use crate::{DeviceData, device};

/// A seeded random generator that gives the same numbers on every device.
///
/// It is SplitMix64: eight bytes of state, fit for simulation and not for secrets.
///
/// ```
/// use warpgrain_kernels::Rng;
///
/// let mut rng = Rng::new(0);
/// assert_eq!(rng.next_u64(), 0xE220_A839_7B1D_CDAF);
/// assert!(rng.below(6) < 6);
/// ```
#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rng {
    state: u64,
}

#[device]
impl Rng {
    /// A generator. Neighbouring seeds, such as grains' keys, give unrelated numbers.
    pub fn new(seed: u64) -> Self {
        Self { state: seed }
    }

    /// 64 random bits.
    pub fn next_u64(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let bits = (self.state ^ (self.state >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        bits ^ (bits >> 31)
    }

    /// 32 random bits.
    pub fn next_u32(&mut self) -> u32 {
        (self.next_u64() >> 32) as u32
    }

    /// A number in `0.0..1.0`.
    pub fn next_f32(&mut self) -> f32 {
        (self.next_u64() >> 40) as f32 / 16_777_216.0
    }

    /// A number in `0.0..1.0`.
    pub fn next_f64(&mut self) -> f64 {
        (self.next_u64() >> 11) as f64 / 9_007_199_254_740_992.0
    }

    /// A number in `0..bound`, with a bias of at most `bound / 2^64`. Panics, which fails the
    /// turn, if `bound` is zero.
    #[track_caller]
    pub fn below(&mut self, bound: u64) -> u64 {
        assert!(bound > 0, "no number is below zero");
        self.next_u64() % bound
    }

    /// A nearly normal number with mean 0 and variance 1, within `-6.0..6.0`.
    ///
    /// It is a sum of twelve uniform numbers, since a logarithm would differ between devices.
    pub fn normal(&mut self) -> f32 {
        let mut sum = -6.0;
        for _ in 0..12 {
            sum += self.next_f32();
        }
        sum
    }
}
