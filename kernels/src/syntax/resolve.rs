//! Finds the callee of a call, or refuses the call in the user's terms.
//!
//! If the bound on [`Callee`] failed, rustc would print its hashes and all its `impl`s. So the bound
//! only chooses among three methods named `resolve`, and what fails is [`DeviceFunction`].

#![allow(missing_docs, reason = "the module's comment names the parts")]

use super::{Callee, Resolved, Slot, any};
use crate::layout::DeviceType;

/// What rustc misses when device code calls a function that has no `#[device]`.
#[diagnostic::on_unimplemented(
    message = "this function cannot run on a device",
    label = "not a device function",
    note = "if it is yours, put `#[device]` on it, or on its `impl` block",
    note = "a device has no heap, and only a part of the standard library: see docs/handlers.md"
)]
pub trait DeviceFunction {
    const PROOF: Slot<Self> = Slot::new();
}

/// Stands for every function that a device has.
pub struct Found;

#[diagnostic::do_not_recommend]
impl DeviceFunction for Found {}

/// A call of the function `NAME` of `T`. An error names `Shown`.
pub struct Calling<T: ?Sized, const NAME: u64, Arguments, Result, Shown: ?Sized>(
    Slot<T>,
    Slot<(Arguments, Result, Shown)>,
);

/// A result's type. That of a call which rustc has refused stays unknown, so no second error follows.
pub trait Returned {
    type By<Receiver: ?Sized>;
}

impl<R: ?Sized> Returned for R {
    type By<Receiver: ?Sized> = fn(Receiver) -> R;
}

impl<T: ?Sized> Slot<T> {
    /// What an error shows for a method.
    pub const fn method<R: Returned + ?Sized>(self, _: Slot<R>) -> Slot<R::By<T>> {
        Slot::new()
    }

    pub const fn calling<const NAME: u64, A: Copy, R: Copy, Shown: ?Sized>(
        self,
        _: A,
        _: R,
        _: Slot<Shown>,
    ) -> Calling<T, NAME, A, R, Shown> {
        Calling(self, Slot::new())
    }
}

impl<T: Callee<NAME, A, R> + ?Sized, const NAME: u64, A, R, S: ?Sized> Calling<T, NAME, A, R, S> {
    pub const fn resolve(self, _: Slot<Found>) -> Resolved {
        T::Home::A_DEVICE_CANNOT_RUN_RECURSION_SO_WRITE_A_LOOP
    }
}

/// What a call falls back to if a device lacks its function.
pub trait Unresolved<Shown: ?Sized>: Sized {
    fn resolve(self, _: Slot<Shown>) -> Resolved {
        any()
    }
}

impl<T: ?Sized, const NAME: u64, A, R: DeviceType + ?Sized, S: ?Sized> Unresolved<S>
    for Calling<T, NAME, A, Slot<R>, S>
{
}

/// A device lacks the result's type too, which has a better error of its own.
impl<T: ?Sized, const NAME: u64, A, R, S: ?Sized> Unresolved<Found> for &Calling<T, NAME, A, R, S> {}

/// A `String` or a `Vec` is refused where it is declared or made, and not again at each use.
macro_rules! on_the_heap {
    ($([$($generics:tt)*] $ty:ty),*) => {$(
        impl<const NAME: u64, A, R, $($generics)*> Callee<NAME, A, R> for $ty {
            type Home = Self;
            const RESOLVED: Resolved =
                panic!("a device has no heap: write a `FixedVec` or a `FixedString`");
        }
    )*};
}
on_the_heap!([] String, [T] Vec<T>);
