//! The traits through which rustc resolves calls, and refuses what a device lacks.
//!
//! `Vec` and `String` have some of them, so that only the type is refused, and not each use too.

#![allow(missing_docs, reason = "each bound explains itself in its message")]

use super::Resolved;
use crate::{FixedString, FixedVec};

/// A name as a number, since a string cannot be a const generic: its 64-bit FNV-1a hash.
pub const fn name(text: &str) -> u64 {
    let (mut hash, mut bytes) = (0xCBF2_9CE4_8422_2325_u64, text.as_bytes());
    while let [byte, rest @ ..] = bytes {
        hash = (hash ^ *byte as u64).wrapping_mul(0x100_0000_01B3);
        bytes = rest;
    }
    hash
}

/// The items of each trait that leads to a function.
macro_rules! resolved {
    () => {
        const RESOLVED: Resolved;
        /// The way by which calls reach it, since rustc names a cycle after its first constant.
        const A_DEVICE_CANNOT_RUN_RECURSION_SO_WRITE_A_LOOP: Resolved = Self::RESOLVED;
    };
}

/// `Self` has a function of this name that a device can run.
#[diagnostic::on_unimplemented(
    message = "this function cannot run on a device",
    label = "not a device function",
    note = "if it is yours, put `#[device]` on it, or on its `impl` block",
    note = "a device has no heap, and only a part of the standard library: see docs/handlers.md"
)]
pub trait Callee<const NAME: u64, Arguments, Result> {
    /// `Self` without its references, so that a cycle starts at the user's line and not here.
    type Home: Callee<NAME, Arguments, Result> + ?Sized;
    resolved!();
}

impl<T: Callee<NAME, A, R> + ?Sized, const NAME: u64, A, R> Callee<NAME, A, R> for &T {
    type Home = T::Home;
    const RESOLVED: Resolved = T::RESOLVED;
}

impl<T: Callee<NAME, A, R> + ?Sized, const NAME: u64, A, R> Callee<NAME, A, R> for &mut T {
    type Home = T::Home;
    const RESOLVED: Resolved = T::RESOLVED;
}

/// The function `NAME` of `T`, which must not be generic.
pub const fn describe<T: Callee<NAME, (), ()>, const NAME: u64>() -> Resolved {
    T::A_DEVICE_CANNOT_RUN_RECURSION_SO_WRITE_A_LOOP
}

/// Stands for a free function without `#[device]`.
pub struct HostFunction;

/// Stands for a function without `#[device]` that is named like one of the standard library's.
pub struct Imported;

impl<A, R> Callee<{ name("") }, A, R> for Imported {
    type Home = Self;
    const RESOLVED: Resolved = Resolved::Imported(|| "");
}

/// `Self` has this operator, or `From`, with this operand on a device.
#[diagnostic::on_unimplemented(
    message = "this operator or conversion of `{Self}` cannot run on a device",
    note = "put `#[device]` on its `impl` block"
)]
pub trait Operator<const NAME: u64, Right> {
    resolved!();
}

#[diagnostic::do_not_recommend]
impl<L: Primitive, R: Primitive, const NAME: u64> Operator<NAME, R> for L {
    const RESOLVED: Resolved = Resolved::Builtin("from");
}

/// `Self` is the function `F`. A device finds a function by its name and its type's, so a path that
/// leads rustc to a namesake is refused.
#[diagnostic::on_unimplemented(
    message = "a device would take this function for another of the same name",
    note = "give one of them another name"
)]
pub trait Same<F> {}

#[diagnostic::do_not_recommend]
impl<F> Same<F> for F {}

/// With a second `impl`, rustc gives the trait's message, and not one of mismatched types.
#[diagnostic::do_not_recommend]
impl<F> Same<[F; 0]> for F {}

pub trait Primitive {}

macro_rules! primitives {
    ($($ty:ty),*) => {$(
        impl Primitive for $ty {}
        impl Primitive for &$ty {}
    )*};
}
primitives!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64, bool);

#[diagnostic::on_unimplemented(
    message = "a device cannot loop over `{Self}`",
    note = "use an array, a slice, a `FixedVec` or a range; for text, call `as_bytes`"
)]
pub trait Sequence {}
impl<T> Sequence for [T] {}
impl<T, const N: usize> Sequence for [T; N] {}
impl<T, const N: usize> Sequence for FixedVec<T, N> {}
impl<T> Sequence for Vec<T> {}
impl<V, const D: usize> Sequence for crate::grain::Neighbours<'_, V, D> {}
impl<T: Sequence + ?Sized> Sequence for &T {}
impl<T: Sequence + ?Sized> Sequence for &mut T {}

#[diagnostic::on_unimplemented(
    message = "a device cannot take `{Self}` for text",
    note = "use a `FixedString`; `bytes` on a type of your own needs another name"
)]
pub trait Text {}
impl Text for str {}
impl Text for String {}
impl<const N: usize> Text for FixedString<N> {}
impl<T: Text + ?Sized> Text for &T {}

#[diagnostic::on_unimplemented(
    message = "a device cannot dereference `{Self}`",
    note = "`*` works on references: name the field instead"
)]
pub trait Reference {}
impl<T: ?Sized> Reference for &T {}
impl<T: ?Sized> Reference for &mut T {}
impl<T, const N: usize> Reference for FixedVec<T, N> {}

pub trait FailsAs<Returned> {
    const CONVERSION: Resolved;
}

impl<T, U> FailsAs<Option<U>> for Option<T> {
    const CONVERSION: Resolved = Resolved::Builtin("from");
}

impl<T, U, E, F: Operator<{ name("from") }, E>> FailsAs<Result<U, F>> for Result<T, E> {
    const CONVERSION: Resolved = F::A_DEVICE_CANNOT_RUN_RECURSION_SO_WRITE_A_LOOP;
}

/// `From<T> for T`, for the types that are likely errors. The derive adds the user's own.
macro_rules! identities {
    ($([$($generics:tt)*] $ty:ty),*) => {$(
        impl<$($generics)*> Operator<{ name("from") }, $ty> for $ty {
            const RESOLVED: Resolved = Resolved::Builtin("from");
        }
    )*};
}
identities! {
    [] (), [A, B] (A, B), [A, B, C] (A, B, C), [T] Option<T>, [T, const N: usize] [T; N],
    [const N: usize] FixedString<N>, [T, const N: usize] FixedVec<T, N>, [] &str,
    [] std::num::TryFromIntError, [] std::array::TryFromSliceError
}

/// `Self` has `index` or `index_mut` on a device.
#[diagnostic::on_unimplemented(
    message = "a device cannot index `{Self}`",
    note = "use an array, a slice or a `FixedVec`, or put `#[device]` on your `impl Index`"
)]
pub trait Indexed<const NAME: u64, I> {
    /// See [`Callee::Home`].
    type Home: Indexed<NAME, I> + ?Sized;
    /// The references that rustc passes on its way there, as nested pairs.
    type References;
    resolved!();
}

macro_rules! indexed {
    ($([$($generics:tt)*] $ty:ty => $home:ty, $references:ty, $resolved:expr);*) => {$(
        impl<const NAME: u64, I, $($generics)*> Indexed<NAME, I> for $ty {
            type Home = $home;
            type References = $references;
            const RESOLVED: Resolved = $resolved;
        }
    )*};
}
indexed! {
    [T] [T] => Self, (), Resolved::Builtin("index");
    [T, const N: usize] [T; N] => Self, (), Resolved::Builtin("index");
    [T, const N: usize] FixedVec<T, N> => Self, (), Resolved::Builtin("index");
    [T] Vec<T> => Self, (), Resolved::Builtin("index");
    [T: Indexed<NAME, I> + ?Sized] &T => T::Home, (Self, T::References), T::RESOLVED;
    [T: Indexed<NAME, I> + ?Sized] &mut T => T::Home, (Self, T::References), T::RESOLVED
}

/// rustc can infer `Ways` only if none of these references has an `Index` of its own, which the CPU
/// would run in the place of the device's.
pub trait Unindexed<I, Ways> {}

impl<I> Unindexed<I, ()> for () {}
impl<I, Way, Ways, Reference, Rest> Unindexed<I, (Way, Ways)> for (Reference, Rest)
where
    Reference: RemoveTheIndexOfTheReference<I, Way>,
    Rest: Unindexed<I, Ways>,
{
}

/// Holds in two ways for a type that has `Index`. rustc shows its name to the user.
pub trait RemoveTheIndexOfTheReference<I, Way> {}

impl<T, I> RemoveTheIndexOfTheReference<I, ()> for T {}
impl<T: std::ops::Index<I>, I> RemoveTheIndexOfTheReference<I, [(); 0]> for T {}
