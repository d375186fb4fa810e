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

macro_rules! family {
    ($family:ident for $([$($generics:tt)*] $owner:ty),*: $($name:ident)*) => {
        pub struct $family;

        $(impl Among<$family> for Name<{ name(stringify!($name)) }> {
            const NAME: &'static str = stringify!($name);
        })*

        $(#[diagnostic::do_not_recommend]
        impl<const HASH: u64, A, R, $($generics)*> Callee<HASH, A, R> for $owner
        where
            Name<HASH>: Among<$family>,
        {
            fn resolve() -> Resolved {
                Resolved::Builtin(<Name<HASH> as Among<$family>>::NAME)
            }
        })*
    };
}

family! {
    Integers for [] u8, [] u16, [] u32, [] u64, [] usize, [] i8, [] i16, [] i32, [] i64, [] isize:
    abs pow div_euclid rem_euclid div_ceil next_power_of_two next_multiple_of ilog2 ilog10 isqrt
    wrapping_add wrapping_sub wrapping_mul wrapping_div wrapping_rem wrapping_neg wrapping_abs
    wrapping_pow wrapping_shl wrapping_shr wrapping_div_euclid wrapping_rem_euclid
    wrapping_add_signed wrapping_add_unsigned wrapping_sub_unsigned
    checked_add checked_sub checked_mul checked_div checked_rem checked_neg checked_abs
    checked_pow checked_shl checked_shr checked_div_euclid checked_rem_euclid
    checked_next_power_of_two checked_ilog2 checked_ilog10 checked_add_signed
    overflowing_add overflowing_sub overflowing_mul overflowing_div overflowing_rem
    overflowing_neg overflowing_abs overflowing_pow overflowing_shl overflowing_shr
    saturating_add saturating_sub saturating_mul saturating_div saturating_neg saturating_abs
    saturating_pow saturating_add_signed
    min max clamp cmp partial_cmp signum abs_diff unsigned_abs is_positive is_negative is_power_of_two
    is_multiple_of cast_signed cast_unsigned
    count_ones count_zeros leading_zeros trailing_zeros leading_ones trailing_ones
    rotate_left rotate_right swap_bytes reverse_bits
    from_le_bytes to_le_bytes from_be_bytes to_be_bytes try_from try_into
}

family! {
    Floats for [] f32, [] f64:
    abs sqrt cbrt exp exp2 exp_m1 ln ln_1p log log2 log10 powf powi hypot mul_add recip
    sin cos tan asin acos atan atan2 sin_cos sinh cosh tanh to_degrees to_radians
    floor ceil round round_ties_even trunc fract signum copysign min max clamp
    div_euclid rem_euclid total_cmp partial_cmp
    is_nan is_finite is_infinite is_normal is_sign_positive is_sign_negative
    to_bits from_bits from_le_bytes to_le_bytes from_be_bytes to_be_bytes
}

family!(Bools for [] bool: then then_some);

family! {
    Orderings for [] std::cmp::Ordering: is_lt is_le is_eq is_ne is_ge is_gt reverse then then_with
}

family! {
    Options for [T] Option<T>:
    is_some is_none is_some_and is_none_or unwrap expect unwrap_or unwrap_or_else map map_or
    and_then filter or or_else ok_or ok_or_else map_or_else take replace get_or_insert as_ref as_mut copied cloned
}

family! {
    Results for [T, E] Result<T, E>:
    is_ok is_err is_ok_and ok err unwrap expect unwrap_or unwrap_or_else map map_or map_or_else map_err
    and_then as_ref as_mut
}

family! {
    Slices for [T] [T], [T, const N: usize] FixedVec<T, N>:
    len is_empty as_slice as_mut_slice get get_mut first first_mut last last_mut contains
    starts_with fill swap reverse copy_from_slice split_at split_at_mut try_into
}

family! {
    Arrays for [T, const N: usize] [T; N]:
    len is_empty as_slice as_mut_slice get get_mut first first_mut last last_mut contains
    starts_with fill swap reverse copy_from_slice split_at split_at_mut try_from map
}

family!(Strings for [] str, [const N: usize] FixedString<N>: len is_empty as_bytes as_str);

family!(Turns for [K] Turn<'_, K>: key now send publish table table_version);
