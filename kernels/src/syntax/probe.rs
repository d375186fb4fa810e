//! The slots through which rustc reports types, and the traits through which it resolves calls.

#![allow(
    missing_docs,
    reason = "each method is named after the bound or the fact that it asks for"
)]

use std::marker::PhantomData;

use super::{Fact, Resolved};
use crate::layout::DeviceType;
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

/// `Self` has a function of this name that a device can run.
#[diagnostic::on_unimplemented(
    message = "this function cannot run on a device",
    label = "not a device function",
    note = "if it is yours, put `#[device]` on it, or on its `impl` block",
    note = "a device has no heap, and only a part of the standard library: see docs/handlers.md"
)]
pub trait Callee<const NAME: u64, Arguments, Result> {
    fn resolve() -> Resolved;
}

impl<T: Callee<NAME, A, R> + ?Sized, const NAME: u64, A, R> Callee<NAME, A, R> for &T {
    fn resolve() -> Resolved {
        T::resolve()
    }
}

impl<T: Callee<NAME, A, R> + ?Sized, const NAME: u64, A, R> Callee<NAME, A, R> for &mut T {
    fn resolve() -> Resolved {
        T::resolve()
    }
}

/// The function `NAME` of `T`, which must not be generic.
pub fn describe<T: Callee<NAME, (), ()>, const NAME: u64>() -> Resolved {
    T::resolve()
}

/// Stands for a free function without `#[device]`.
pub struct HostFunction;

impl HostFunction {
    pub const A_DEVICE_CANNOT_RUN_RECURSION_SO_WRITE_A_LOOP: () = ();
}

/// `Self` has this operator, or `From`, with this operand on a device.
#[diagnostic::on_unimplemented(
    message = "this operator or conversion of `{Self}` cannot run on a device",
    note = "put `#[device]` on its `impl` block"
)]
pub trait Operator<const NAME: u64, Right> {
    fn resolve() -> Resolved;
}

#[diagnostic::do_not_recommend]
impl<L: Primitive, R: Primitive, const NAME: u64> Operator<NAME, R> for L {
    fn resolve() -> Resolved {
        Resolved::Builtin("from")
    }
}

pub trait Primitive {}

#[diagnostic::on_unimplemented(
    message = "a device cannot order values of `{Self}`",
    note = "`<`, `min` and their kin work on numbers: compare the fields one by one"
)]
pub trait Ordered {}

macro_rules! primitives {
    ($($ty:ty),*) => {$(
        impl Primitive for $ty {}
        impl Primitive for &$ty {}
        impl Ordered for $ty {}
    )*};
}
primitives!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64, bool);
impl<T: Ordered> Ordered for &T {}
impl<T: Ordered> Ordered for &mut T {}

#[diagnostic::on_unimplemented(
    message = "a device cannot index or loop over `{Self}`",
    note = "use an array, a slice, a `FixedVec` or a range; for text, call `as_bytes`"
)]
pub trait Sequence {}
impl<T> Sequence for [T] {}
impl<T, const N: usize> Sequence for [T; N] {}
impl<T, const N: usize> Sequence for FixedVec<T, N> {}
impl<T: Sequence + ?Sized> Sequence for &T {}
impl<T: Sequence + ?Sized> Sequence for &mut T {}

#[diagnostic::on_unimplemented(
    message = "a device cannot take `{Self}` for text",
    note = "use a `FixedString`; `bytes` on a type of your own needs another name"
)]
pub trait Text {}
impl Text for str {}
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

#[diagnostic::on_unimplemented(
    message = "on a device, `?` cannot turn the failure of `{Self}` into that of `{Returned}`",
    note = "convert the error first, with `map_err` or `ok_or`"
)]
pub trait FailsAs<Returned> {}
impl<T, U> FailsAs<Option<U>> for Option<T> {}
impl<T, U, E> FailsAs<Result<U, E>> for Result<T, E> {}

/// A type that rustc infers.
pub struct Slot<T: ?Sized>(PhantomData<fn() -> *const T>);

impl<T: ?Sized> Clone for Slot<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for Slot<T> {}

/// A value for a probe, which never runs.
pub fn any<T>() -> T {
    unreachable!("a probe never runs")
}

/// Gives `Type::__slot()`, for a type whose generic arguments are left out.
pub trait Owner {
    fn __slot() -> Slot<Self> {
        Slot::new()
    }
}

impl<T: ?Sized> Owner for T {}

#[allow(clippy::new_without_default)]
impl<T: ?Sized> Slot<T> {
    pub fn new() -> Self {
        Self(PhantomData)
    }

    pub fn peek<'a>(self, _: &T) -> &'a mut T {
        any()
    }

    pub fn tie(self, value: T) -> T
    where
        T: Sized,
    {
        value
    }

    pub fn ty(self) -> Fact
    where
        T: DeviceType,
    {
        Fact::Type(T::ty())
    }

    pub fn constant(self, value: &T) -> Fact
    where
        T: DeviceType,
    {
        Fact::Constant(T::ty(), value.constant())
    }

    pub fn callee<const NAME: u64, A, R>(self, _: A, _: R) -> Fact
    where
        T: Callee<NAME, A, R>,
    {
        Fact::Callee(T::resolve())
    }

    pub fn operator<const NAME: u64, R>(self, _: Slot<R>) -> Fact
    where
        T: Operator<NAME, R>,
    {
        Fact::Callee(T::resolve())
    }

    pub fn fails_as<R>(self, _: Slot<R>)
    where
        T: FailsAs<R>,
    {
    }
}

macro_rules! bounds {
    ($($method:ident: $bound:ident),*) => {
        impl<T: ?Sized> Slot<T> {
            $(pub fn $method(self) where T: $bound {})*
        }
    };
}
bounds!(is_ordered: Ordered, is_sequence: Sequence, is_text: Text, is_reference: Reference);

impl<T> Slot<Option<T>> {
    pub fn holds_ordered(self)
    where
        T: Ordered,
    {
    }
}
