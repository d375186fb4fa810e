//! Every operator and method on every integer type. `op` picks one, since most can fail.

use crate::prelude::*;

macro_rules! integers {
    ($grain:ident, $int:ty, |$a:ident, $b:ident| [$first:expr, $second:expr, $third:expr]) => {
        #[derive(DeviceData, Debug, Default)]
        pub struct $grain {
            last: $int,
        }

        #[resident]
        impl $grain {
            pub fn checked(&mut self, op: u8, $a: $int, $b: $int, n: u32) -> $int {
                match op % 22 {
                    0 => $a + $b,
                    1 => $a - $b,
                    2 => $a * $b,
                    3 => $a / $b,
                    4 => $a % $b,
                    5 => $a << n,
                    6 => $a >> n,
                    7 => $a << $b,
                    8 => $a >> $b,
                    9 => !$a & $b | $a ^ 5,
                    10 => $a.pow(n),
                    11 => $a.div_euclid($b),
                    12 => $a.rem_euclid($b),
                    13 => $a.clamp($b, 100),
                    14 => $a.ilog2() as $int,
                    15 => [$a, $b, self.last].iter().sum(),
                    16 => [$a, $b, 3].iter().product(),
                    17 => $first,
                    18 => $second,
                    19 => $third,
                    20 => $a.wrapping_div($b) ^ $a.wrapping_rem($b),
                    _ => $a.saturating_div($b),
                }
            }

            pub fn assign(&mut self, op: u8, $a: $int) -> $int {
                match op % 11 {
                    0 => self.last += $a,
                    1 => self.last -= $a,
                    2 => self.last *= $a,
                    3 => self.last /= $a,
                    4 => self.last %= $a,
                    5 => self.last <<= $a,
                    6 => self.last >>= $a,
                    7 => self.last &= $a,
                    8 => self.last |= $a,
                    9 => self.last ^= $a,
                    _ => self.last = $a,
                }
                self.last
            }

            pub fn wrapping(&self, $a: $int, $b: $int, n: u32) -> [$int; 15] {
                [
                    $a.wrapping_add($b),
                    $a.wrapping_sub($b),
                    $a.wrapping_mul($b),
                    $a.wrapping_neg(),
                    $a.wrapping_shl(n),
                    $a.wrapping_shr(n),
                    $a.wrapping_pow(n),
                    $a.saturating_add($b),
                    $a.saturating_sub($b),
                    $a.saturating_mul($b),
                    $a.saturating_pow(n),
                    $a.rotate_left(n),
                    $a.rotate_right(n),
                    $a.swap_bytes().min($b),
                    $a.reverse_bits().max($b),
                ]
            }

            pub fn optional(&self, $a: $int, $b: $int, n: u32) -> [Option<$int>; 9] {
                [
                    $a.checked_add($b),
                    $a.checked_sub($b),
                    $a.checked_mul($b),
                    $a.checked_div($b),
                    $a.checked_rem($b),
                    $a.checked_neg(),
                    $a.checked_shl(n),
                    $a.checked_shr(n),
                    $a.checked_pow(n),
                ]
            }

            pub fn bits(
                &self,
                $a: $int,
                $b: $int,
            ) -> ([u32; 4], [($int, bool); 3], [bool; 6], u64) {
                let mut bytes = $a.to_le_bytes();
                bytes[0] ^= $b.to_be_bytes()[0];
                let mixed = <$int>::from_le_bytes(bytes);
                (
                    [$a.count_ones(), $a.count_zeros(), $a.leading_zeros(), $a.trailing_zeros()],
                    [mixed.overflowing_add($b), $a.overflowing_sub($b), $a.overflowing_mul($b)],
                    [$a < $b, $a <= $b, $a == <$int>::MAX, $a != <$int>::MIN, $a > $b, !$a >= $b],
                    $a.abs_diff($b) as u64,
                )
            }
        }
    };
}

integers!(U8, u8, |a, b| [a.div_ceil(b), a.next_power_of_two(), a.isqrt()]);
integers!(U16, u16, |a, b| [a.div_ceil(b), a.next_power_of_two(), a.is_power_of_two() as u16]);
integers!(U32, u32, |a, b| [a.div_ceil(b), a.next_power_of_two(), a.isqrt()]);
integers!(U64, u64, |a, b| [a.div_ceil(b), a.next_power_of_two(), a.isqrt()]);
integers!(Usize, usize, |a, b| [
    a.div_ceil(b),
    a.next_multiple_of(b),
    a.is_multiple_of(b) as usize
]);
integers!(I8, i8, |a, b| [-a, a.abs(), a.signum() ^ b.wrapping_abs()]);
integers!(I16, i16, |a, b| [-a, a.abs(), a.saturating_neg() ^ b.saturating_abs()]);
integers!(I32, i32, |a, b| [-a, a.abs(), a.checked_abs().unwrap_or(b.is_negative() as i32)]);
integers!(I64, i64, |a, b| [-a, a.abs(), (a.unsigned_abs() >> 1) as i64 ^ b.signum()]);
