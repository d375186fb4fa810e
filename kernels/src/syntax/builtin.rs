//! The functions of the standard library and of this crate that a device has.
//!
//! Each name here has its meaning in a module of `lower::builtin`.

use super::{Callee, Resolved, name};
use crate::grain::Turn;
use crate::{FixedString, FixedVec};

pub struct Name<const HASH: u64>;

#[diagnostic::on_unimplemented(
    message = "this function cannot run on a device",
    label = "not a device function",
    note = "a device has no heap, and only a part of the standard library: see docs/handlers.md",
    note = "write what is missing as a `#[device]` function"
)]
pub trait Among<Family> {
    const NAME: &'static str;
}

/// A set of names, and the types that have them.
macro_rules! family {
    ($family:ident for $([$($generics:tt)*] $owner:ty),*) => {
        pub struct $family;

        $(#[diagnostic::do_not_recommend]
        impl<const HASH: u64, A, R, $($generics)*> Callee<HASH, A, R> for $owner
        where
            Name<HASH>: Among<$family>,
        {
            type Home = Self;
            const RESOLVED: Resolved = Resolved::Builtin(<Name<HASH> as Among<$family>>::NAME);
        })*
    };
}

/// A family has only names that its types have in Rust: any other would be a method of the user's.
macro_rules! names {
    ($family:ident, $other:ident: $($name:ident)*) => {
        names!($family: $($name)*);
        names!($other: $($name)*);
    };
    ($family:ident: $($name:ident)*) => {$(
        impl Among<$family> for Name<{ name(stringify!($name)) }> {
            const NAME: &'static str = stringify!($name);
        }
    )*};
}

family!(Unsigned for [] u8, [] u16, [] u32, [] u64, [] usize);
family!(Signed for [] i8, [] i16, [] i32, [] i64, [] isize);
names! {
    Unsigned, Signed:
    pow div_euclid rem_euclid ilog2 ilog10 isqrt
    wrapping_add wrapping_sub wrapping_mul wrapping_div wrapping_rem wrapping_neg
    wrapping_pow wrapping_shl wrapping_shr wrapping_div_euclid wrapping_rem_euclid
    checked_add checked_sub checked_mul checked_div checked_rem checked_neg
    checked_pow checked_shl checked_shr checked_div_euclid checked_rem_euclid
    checked_ilog2 checked_ilog10
    overflowing_add overflowing_sub overflowing_mul overflowing_div overflowing_rem
    overflowing_neg overflowing_pow overflowing_shl overflowing_shr
    saturating_add saturating_sub saturating_mul saturating_div saturating_pow
    min max clamp cmp partial_cmp abs_diff
    count_ones count_zeros leading_zeros trailing_zeros leading_ones trailing_ones
    rotate_left rotate_right swap_bytes reverse_bits
    from_le_bytes to_le_bytes from_be_bytes to_be_bytes try_from try_into
}
names! {
    Unsigned:
    div_ceil next_multiple_of is_multiple_of cast_signed
    next_power_of_two checked_next_power_of_two is_power_of_two
    wrapping_add_signed checked_add_signed saturating_add_signed
}
names! {
    Signed:
    abs wrapping_abs checked_abs overflowing_abs saturating_abs unsigned_abs saturating_neg
    signum is_positive is_negative cast_unsigned wrapping_add_unsigned wrapping_sub_unsigned
}

family!(Floats for [] f32, [] f64);
names! {
    Floats:
    abs sqrt cbrt exp exp2 exp_m1 ln ln_1p log log2 log10 powf powi hypot mul_add recip
    sin cos tan asin acos atan atan2 sin_cos sinh cosh tanh to_degrees to_radians
    floor ceil round round_ties_even trunc fract signum copysign min max clamp
    div_euclid rem_euclid total_cmp partial_cmp
    is_nan is_finite is_infinite is_normal is_sign_positive is_sign_negative
    to_bits from_bits from_le_bytes to_le_bytes from_be_bytes to_be_bytes
}

family!(Bools for [] bool);
names!(Bools: then then_some);

family!(Orderings for [] std::cmp::Ordering);
names!(Orderings: is_lt is_le is_eq is_ne is_ge is_gt reverse then then_with);

family!(Options for [T] Option<T>);
family!(Results for [T, E] Result<T, E>);
names! {
    Options, Results:
    unwrap expect unwrap_or unwrap_or_else map map_or map_or_else and_then as_ref as_mut
}
names! {
    Options:
    is_some is_none is_some_and is_none_or filter or or_else ok_or ok_or_else
    take replace get_or_insert copied cloned
}
names!(Results: is_ok is_err is_ok_and ok err map_err);

family!(Slices for [T] [T], [T, const N: usize] FixedVec<T, N>);
family!(Arrays for [T, const N: usize] [T; N]);
names! {
    Slices, Arrays:
    len is_empty as_slice as_mut_slice get get_mut first first_mut last last_mut contains
    starts_with fill swap reverse copy_from_slice split_at split_at_mut
}
names!(Slices: try_into);
names!(Arrays: try_from map);

family!(Strings for [] str, [const N: usize] FixedString<N>);
names!(Strings: len is_empty as_bytes as_str);

family!(Turns for [K] Turn<'_, K>);
names!(Turns: key now send publish table table_version);
