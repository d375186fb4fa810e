//! The functions of the standard library and of this crate that a device has.
//!
//! Each name here has its meaning in a module of `lower::builtin` or `lower::iterator`.

use super::lookup::{
    Behind, BehindMut, ByMut, ByRef, ByValue, ByWideRef, Compared, First, Public, Receiver,
    Refused, Steps,
};
use super::{Callee, Resolved, name};
use crate::grain::{Neighbours, Turn};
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
    /// How rustc reaches the method from the type `H`.
    type Steps<H: ?Sized>: Steps;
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
        }

        impl<const HASH: u64, $($generics)*> Receiver<HASH> for $owner
        where
            Name<HASH>: Among<$family>,
        {
            type Steps = <Name<HASH> as Among<$family>>::Steps<Self>;
            type Witness = Public;
        })*
    };
}

/// A family has only names that its types have in Rust: any other would be a method of the user's.
/// Each list says how its methods take `self`, and is `Refused` for functions that do not.
macro_rules! names {
    ($family:ident, $other:ident $steps:ident: $($name:ident)*) => {
        names!($family $steps: $($name)*);
        names!($other $steps: $($name)*);
    };
    ($family:ident $steps:ident: $($name:ident)*) => {$(
        impl Among<$family> for Name<{ name(stringify!($name)) }> {
            const NAME: &'static str = stringify!($name);
            type Steps<H: ?Sized> = $steps<H>;
        }
    )*};
}

family!(Unsigned for [] u8, [] u16, [] u32, [] u64, [] usize);
family!(Signed for [] i8, [] i16, [] i32, [] i64, [] isize);
names! {
    Unsigned, Signed ByValue:
    pow div_euclid rem_euclid ilog2 ilog10 isqrt
    wrapping_add wrapping_sub wrapping_mul wrapping_div wrapping_rem wrapping_neg
    wrapping_pow wrapping_shl wrapping_shr wrapping_div_euclid wrapping_rem_euclid
    checked_add checked_sub checked_mul checked_div checked_rem checked_neg
    checked_pow checked_shl checked_shr checked_div_euclid checked_rem_euclid
    checked_ilog2 checked_ilog10
    overflowing_add overflowing_sub overflowing_mul overflowing_div overflowing_rem
    overflowing_neg overflowing_pow overflowing_shl overflowing_shr
    saturating_add saturating_sub saturating_mul saturating_div saturating_pow
    abs_diff
    count_ones count_zeros leading_zeros trailing_zeros leading_ones trailing_ones
    rotate_left rotate_right swap_bytes reverse_bits
    to_le_bytes to_be_bytes
}
names!(Unsigned, Signed First: min max clamp try_into);
names!(Unsigned, Signed Compared: cmp partial_cmp);
names!(Unsigned, Signed Refused: from_le_bytes from_be_bytes try_from);
names! {
    Unsigned ByValue:
    div_ceil next_multiple_of is_multiple_of cast_signed
    next_power_of_two checked_next_power_of_two is_power_of_two
    wrapping_add_signed checked_add_signed saturating_add_signed
}
names! {
    Signed ByValue:
    abs wrapping_abs checked_abs overflowing_abs saturating_abs unsigned_abs saturating_neg
    signum is_positive is_negative cast_unsigned wrapping_add_unsigned wrapping_sub_unsigned
}

family!(Floats for [] f32, [] f64);
names! {
    Floats ByValue:
    abs sqrt cbrt exp exp2 exp_m1 ln ln_1p log log2 log10 powf powi hypot mul_add recip
    sin cos tan asin acos atan atan2 sin_cos sinh cosh tanh to_degrees to_radians
    floor ceil round round_ties_even trunc fract signum copysign min max clamp
    div_euclid rem_euclid
    is_nan is_finite is_infinite is_normal is_sign_positive is_sign_negative
    to_bits to_le_bytes to_be_bytes
}
names!(Floats ByRef: total_cmp);
names!(Floats Compared: partial_cmp);
names!(Floats Refused: from_bits from_le_bytes from_be_bytes);

family!(Bools for [] bool);
names!(Bools ByValue: then then_some);

family!(Orderings for [] std::cmp::Ordering);
names!(Orderings ByValue: is_lt is_le is_eq is_ne is_ge is_gt reverse then then_with);

family!(Options for [T] Option<T>);
family!(Results for [T, E] Result<T, E>);
names! {
    Options, Results ByValue:
    unwrap expect unwrap_or unwrap_or_else unwrap_or_default map map_or map_or_else and_then
}
names!(Options, Results ByRef: as_ref);
names!(Options, Results ByMut: as_mut);
names!(Options ByValue: is_some_and is_none_or filter or or_else ok_or ok_or_else copied cloned);
names!(Options ByRef: is_some is_none);
names!(Options ByMut: take replace get_or_insert);
names!(Results ByValue: is_ok_and ok err map_err);
names!(Results ByRef: is_ok is_err);

/// The methods of a slice, which arrays and a `FixedVec` reach by turning into one.
macro_rules! of_slices {
    ($direct:ident, $behind:ident: $($name:ident)*) => {
        names!(Slices $direct: $($name)*);
        names!(Arrays, Vectors $behind: $($name)*);
    };
}

family!(Slices for [T] [T]);
family!(Arrays for [T, const N: usize] [T; N]);
family!(Vectors for [T, const N: usize] FixedVec<T, N>);
of_slices! {
    ByWideRef, Behind:
    len is_empty get first last contains starts_with split_at iter chunks chunks_exact windows
    binary_search binary_search_by binary_search_by_key partition_point
}
of_slices! {
    ByMut, BehindMut:
    get_mut first_mut last_mut fill swap reverse copy_from_slice split_at_mut
    iter_mut chunks_mut chunks_exact_mut
    sort sort_by sort_by_key sort_unstable sort_unstable_by sort_unstable_by_key
}
names!(Arrays, Vectors ByRef: as_slice);
names!(Arrays, Vectors ByMut: as_mut_slice);
names!(Vectors ByMut: retain);
names!(Slices, Vectors First: try_into);
names!(Arrays ByValue: map);
names!(Arrays Refused: try_from);

family!(Strs for [] str);
family!(Strings for [const N: usize] FixedString<N>);
names!(Strs ByWideRef: len is_empty as_bytes bytes);
names!(Strings Behind: len is_empty as_bytes bytes);
names!(Strings ByRef: as_str);

family!(Turns for [K] Turn<'_, K>);
names!(Turns ByRef: key now table table_version neighbours offered total);
names!(Turns ByMut: send publish subscribe unsubscribe delete offer new_key);

family!(Near for [V, const D: usize] Neighbours<'_, V, D>);
names!(Near ByRef: iter);
