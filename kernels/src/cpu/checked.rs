//! The checks that a device function makes in every build profile.
//!
//! Both devices charge the loop budget by one rule. A loop over an iterator pays for all its
//! elements before it starts, unless it can end early. Every other loop pays for each round as the
//! round begins.

use super::guard::{BUDGET, OUT_OF_BUDGET, Stated};
use crate::grain::message::{BAD_CLAMP, ZERO_STEP};
use crate::layout::{DeviceType, Operation};

/// Panics if `left` and `right` are integers, and `operation` overflows.
#[inline(always)]
#[track_caller]
pub fn check<L, R>(operation: Operation, left: &L, right: &R)
where
    L: DeviceType + ?Sized,
    R: DeviceType,
{
    if let Some(right) = right.integer()
        && left.overflows(operation, right)
    {
        panic!("attempt to compute with overflow");
    }
}

/// Panics if `left` is an integer, and `right` is zero.
#[inline(always)]
#[track_caller]
pub fn check_divisor(left: &impl DeviceType, right: &impl DeviceType) {
    if left.integer().and(right.integer()) == Some(0) {
        panic!("attempt to divide by zero");
    }
}

/// Takes `rounds` from the running turn's loop budget.
#[inline(always)]
#[track_caller]
pub fn charge(rounds: u64) {
    if let Some(left) = BUDGET.get() {
        if left < rounds {
            std::panic::panic_any(OUT_OF_BUDGET);
        }
        BUDGET.set(Some(left - rounds));
    }
}

/// Pays for all the elements of an iterator.
#[inline(always)]
#[track_caller]
pub fn metered<I: IntoIterator>(elements: I) -> I::IntoIter {
    let elements = elements.into_iter();
    charge(match elements.size_hint() {
        (_, Some(most)) => most as u64,
        // Only a range of all 64-bit numbers has no upper bound.
        (0, None) => u64::MAX,
        (least, None) => least as u64,
    });
    elements
}

/// Fails the running turn with a message that every device can give. Outside a turn it returns.
#[inline]
#[track_caller]
pub fn fail_turn(message: &'static str) {
    if BUDGET.get().is_some() {
        std::panic::panic_any(Stated(message));
    }
}

/// The argument of `step_by`, which would panic at a line of the standard library.
#[inline(always)]
#[track_caller]
pub fn step(step: usize) -> usize {
    if step == 0 {
        fail_turn(ZERO_STEP);
    }
    step
}

/// Checks the bounds of a number's `clamp`, which would panic at a line of the standard library.
#[inline(always)]
#[track_caller]
pub fn check_clamp(value: &impl DeviceType, min: &impl DeviceType, max: &impl DeviceType) {
    let integers = value.integer().and(min.integer()).zip(max.integer());
    let floats = value.float().and(min.float()).zip(max.float());
    if !(integers.is_none_or(|(min, max)| min <= max) && floats.is_none_or(|(min, max)| min <= max))
    {
        fail_turn(BAD_CLAMP);
    }
}

/// `expect`, with the message alone as the turn's fault.
pub trait Expect<T> {
    /// The value, or a panic.
    fn or_fail_turn(self, message: &'static str) -> T;
}

impl<T> Expect<T> for Option<T> {
    #[inline]
    #[track_caller]
    fn or_fail_turn(self, message: &'static str) -> T {
        if self.is_none() {
            fail_turn(message);
        }
        self.expect(message)
    }
}

impl<T, E: std::fmt::Debug> Expect<T> for Result<T, E> {
    #[inline]
    #[track_caller]
    fn or_fail_turn(self, message: &'static str) -> T {
        if self.is_err() {
            fail_turn(message);
        }
        self.expect(message)
    }
}

/// A number that elements of type `Item` can be added or multiplied into.
#[diagnostic::on_unimplemented(
    message = "a device cannot total `{Item}` into `{Self}`",
    note = "`sum` and `product` work on numbers: write `fold` for anything else"
)]
pub trait Total<Item>: DeviceType + Copy {
    /// The sum of nothing.
    const ZERO: Self;
    /// The product of nothing.
    const ONE: Self;

    /// `self + item`.
    fn plus(self, item: Item) -> Self;

    /// `self * item`.
    fn times(self, item: Item) -> Self;
}

macro_rules! totals {
    ($zero:literal, $one:literal: $($number:ty),*) => {$(
        totals!(@for $zero, $one, $number, $number);
        totals!(@for $zero, $one, $number, &$number);
    )*};
    (@for $zero:literal, $one:literal, $number:ty, $item:ty) => {
        impl Total<$item> for $number {
            const ZERO: Self = $zero;
            const ONE: Self = $one;

            #[inline(always)]
            fn plus(self, item: $item) -> Self {
                self + item
            }

            #[inline(always)]
            fn times(self, item: $item) -> Self {
                self * item
            }
        }
    };
}
totals!(0, 1: u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
totals!(-0.0, 1.0: f32, f64);

/// `Iterator::sum`, checked.
#[inline(always)]
#[track_caller]
pub fn sum<S: Total<I::Item>, I: Iterator<Item: DeviceType>>(elements: I) -> S {
    let mut total = S::ZERO;
    for element in elements {
        check(Operation::Add, &total, &element);
        total = total.plus(element);
    }
    total
}

/// `Iterator::product`, checked.
#[inline(always)]
#[track_caller]
pub fn product<S: Total<I::Item>, I: Iterator<Item: DeviceType>>(elements: I) -> S {
    let mut total = S::ONE;
    for element in elements {
        check(Operation::Mul, &total, &element);
        total = total.times(element);
    }
    total
}

/// An integer type, for [`up_from`].
pub trait Greatest: Sized {
    /// Its `MAX`.
    const GREATEST: Self;
}

macro_rules! greatest {
    ($($int:ty),*) => {$(
        impl Greatest for $int {
            const GREATEST: Self = Self::MAX;
        }
    )*};
}
greatest!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

/// `start..`, which in some build profiles would wrap around.
#[inline(always)]
pub fn up_from<T: Greatest>(start: T) -> std::ops::RangeInclusive<T> {
    start..=T::GREATEST
}
