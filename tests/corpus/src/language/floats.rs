//! Floats: what is exact on every device, and what is within a bound.

use crate::prelude::*;

macro_rules! floats {
    ($exact:ident, $bounded:ident, $float:ident, $bits:ty) => {
        #[derive(DeviceData, Debug, Default)]
        pub struct $exact {
            total: $float,
        }

        #[resident]
        impl $exact {
            pub fn arithmetic(&mut self, a: $float, b: $float, c: $float) -> [$float; 12] {
                self.total += a;
                self.total *= 0.1;
                let empty: [$float; 0] = [];
                [
                    a + b,
                    a - b,
                    a * b,
                    a / b,
                    a % b,
                    -a,
                    a * b + c,
                    a.mul_add(b, c),
                    a - (b - c),
                    a / 3.0 / 1e-3,
                    empty.iter().sum(),
                    self.total,
                ]
            }

            pub fn methods(&self, a: $float, b: $float) -> [$float; 14] {
                [
                    a.sqrt(),
                    a.abs(),
                    a.floor(),
                    a.ceil(),
                    a.round(),
                    a.round_ties_even(),
                    a.trunc(),
                    a.fract(),
                    a.signum(),
                    a.recip(),
                    a.rem_euclid(b),
                    if b.is_nan() { a } else { a.copysign(b) },
                    // Either zero may come back, and adding zero makes them one.
                    a.min(b) + 0.0,
                    a.max(b) + 0.0,
                ]
            }

            pub fn clamp(&self, a: $float, low: $float, high: $float) -> $float {
                a.clamp(low, high)
            }

            pub fn compare(&self, a: $float, b: $float) -> [bool; 11] {
                [
                    a < b,
                    a <= b,
                    a == b,
                    a != b,
                    !(a > b),
                    !(a >= b),
                    a.is_nan(),
                    a.is_finite(),
                    a.is_infinite(),
                    a.is_normal(),
                    !a.is_nan() && a.is_sign_negative(),
                ]
            }

            pub fn bits(&self, bits: $bits, pick: u8) -> ($float, $bits, $float) {
                let limits = [
                    $float::MAX,
                    $float::MIN,
                    $float::MIN_POSITIVE,
                    $float::EPSILON,
                    $float::INFINITY,
                    $float::NEG_INFINITY,
                    $float::NAN,
                    -0.0,
                    1e-40,
                    16_777_217.0,
                    std::$float::consts::PI,
                ];
                let limit = limits[pick as usize % limits.len()];
                let from_bytes = $float::from_le_bytes(limit.to_le_bytes());
                ($float::from_bits(bits), limit.to_bits(), from_bytes.min($float::NAN))
            }
        }

        #[derive(DeviceData, Debug, Default)]
        pub struct $bounded;

        #[resident]
        impl $bounded {
            pub fn exponential(&self, a: $float, b: $float, n: i8) -> [$float; 13] {
                [
                    a.exp(),
                    a.exp2(),
                    a.exp_m1(),
                    a.ln(),
                    a.ln_1p(),
                    a.log2(),
                    a.log10(),
                    a.powf(b),
                    a.powi(n as i32 % 4),
                    a.cbrt(),
                    a.hypot(b),
                    erf(a),
                    erfc(a),
                ]
            }

            pub fn trigonometric(&self, a: $float, b: $float) -> [$float; 12] {
                [
                    a.sin(),
                    a.cos(),
                    a.tan(),
                    a.asin(),
                    a.acos(),
                    a.atan(),
                    a.atan2(b),
                    a.sinh(),
                    a.cosh(),
                    a.tanh(),
                    a.to_radians(),
                    a.to_degrees(),
                ]
            }
        }
    };
}

floats!(F32, F32Functions, f32, u32);
floats!(F64, F64Functions, f64, u64);
