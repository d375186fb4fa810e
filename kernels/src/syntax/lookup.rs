//! Proves that rustc chose the method that a device runs.
//!
//! A device finds `x.name()` by the type of `x`, less its references, and the name. rustc tries a
//! list of receiver types, the *steps*: for `x` and for each dereference `T` of it, `T`, `&T` and
//! `&mut T`. It takes the first step at which any method fits, so a trait's method at an earlier
//! step hides the device's. No macro can ask which one won.
//!
//! So code that never runs repeats the call beside a marker trait with a method of the same name,
//! which fits only at the last step before the device's. If the call reaches the marker, nothing
//! hides the method. Otherwise it is ambiguous, or its result is not [`Passed`].
//!
//! One type can be an early step for one receiver and a late one for another, so the steps are
//! walked in three calls: *far* for two references or more, *middle* for one, and *near* for none.
//! A fourth call, on a [`Witness`], shows that the device's method is visible to the caller at all.
//! [`imports`](super::imports) does the rest for a trait's method.

#![allow(missing_docs, reason = "the module's comment names the parts")]

use std::marker::PhantomData;

use super::bounds::Same;
use super::{Slot, any};
use crate::layout::DeviceType;

/// What a marker's method returns.
pub struct Passed;

/// The receiver of a call that has no steps to walk. Every marker fits it at once.
pub struct Skip;

/// A receiver without methods, so that the call is refused under this name.
pub struct DereferenceTheReceiverOrRenameTheMethod;

/// `Self` has a method of this name on a device, itself or behind its references.
pub trait Receiver<const NAME: u64> {
    type Steps: Steps;
    type Witness: Witness<NAME>;
}

impl<T: Receiver<NAME> + ?Sized, const NAME: u64> Receiver<NAME> for &T {
    type Steps = <T::Steps as Steps>::Shared<Self>;
    type Witness = T::Witness;
}

impl<T: Receiver<NAME> + ?Sized, const NAME: u64> Receiver<NAME> for &mut T {
    type Steps = <T::Steps as Steps>::Unique<Self>;
    type Witness = T::Witness;
}

impl<const NAME: u64> Receiver<NAME> for Skip {
    type Steps = Compared<Self>;
    type Witness = Public;
}

/// The steps between a receiver and its method, as the receivers of the three calls.
pub trait Steps {
    type Near: ?Sized;
    type Middle;
    /// [`Skip`] where there are fewer than two references.
    type Far;
    /// The steps of `R`, a shared reference to this receiver.
    type Shared<R>: Steps;
    /// The steps of `R`, a `&mut` to this receiver.
    type Unique<R>: Steps;
}

/// The steps of a type at which a near or a far call ends.
pub trait End {}

/// A type at which a middle call ends.
pub trait MiddleEnd {}

impl MiddleEnd for Skip {}
impl<T: ?Sized> MiddleEnd for &mut &T {}
impl<T: ?Sized> MiddleEnd for &mut &mut T {}

/// A method of `H` that takes `self`.
pub struct ByValue<H: ?Sized>(Slot<H>);
/// A method of `H` that takes `&self`.
pub struct ByRef<H: ?Sized>(Slot<H>);
/// The same for a slice or `str`, which no method can take by value.
pub struct ByWideRef<H: ?Sized>(Slot<H>);
/// A method of `H` that takes `&mut self`.
pub struct ByMut<H: ?Sized>(Slot<H>);
/// A method that takes `&self`, of the slice or `str` that `H` turns into.
pub struct Behind<H: ?Sized>(Slot<H>);
/// The same with `&mut self`. Its near call ends where that of the slice does.
pub struct BehindMut<H: ?Sized>(Slot<H>);
/// A method that takes `&self`, of a standard trait that references have too.
pub struct Compared<H: ?Sized>(Slot<H>);
/// The same with `self`, which fits at the first step.
pub struct First<H: ?Sized>(Slot<H>);
/// A call whose steps cannot be walked, or a function that is no method.
pub struct Refused<H: ?Sized, const ENDS: bool = false>(Slot<H>);

/// The steps of one reference, of two, and of more.
pub struct One<N: ?Sized, M, const ENDS: bool = false>(Slot<N>, Slot<M>);
pub struct Two<N: ?Sized, M, F>(Slot<N>, Slot<(M, F)>);
pub struct More<N: ?Sized, M, F>(Slot<N>, Slot<(M, F)>);

impl<H: ?Sized> End for ByRef<H> {}
impl<H: ?Sized> End for Compared<H> {}
impl<N: ?Sized, M> End for One<N, M, true> {}
impl<H: ?Sized> End for Refused<H, true> {}

macro_rules! steps {
    ($([$($generics:tt)*] $steps:ty: $near:ty, $middle:ty, $far:ty => $shared:ty, $unique:ty;)*) => {$(
        impl<$($generics)*> Steps for $steps {
            type Near = $near;
            type Middle = $middle;
            type Far = $far;
            type Shared<R> = $shared;
            type Unique<R> = $unique;
        }
    )*};
}
steps! {
    [H: ?Sized] ByValue<H>: Skip, Skip, Skip => One<Skip, R>, One<Skip, R>;
    [H: ?Sized] ByRef<H>: H, Skip, Skip => One<Skip, Skip>, One<H, R>;
    [H: ?Sized] ByWideRef<H>: Skip, Skip, Skip => One<Skip, Skip>, One<Skip, R>;
    [H: ?Sized] ByMut<H>: H, Skip, Skip => One<H, R, true>, One<Skip, Skip>;
    [H: ?Sized] Behind<H>: H, Skip, Skip => One<H, R>, One<H, R, true>;
    [H: ?Sized] BehindMut<H>: H, Skip, Skip => One<H, R>, One<H, R>;
    [H: ?Sized] Compared<H>: H, Skip, Skip => Compared<Skip>, Compared<R>;
    [H: ?Sized] First<H>: Skip, Skip, Skip => Self, Self;
    [N: ?Sized, M, const ENDS: bool] One<N, M, ENDS>: N, M, Skip => Two<N, M, R>, Two<N, M, R>;
    // A far call ends at a `&mut` to two references, so it cannot start from one.
    [N: ?Sized, M, F] Two<N, M, F>: N, M, F => More<N, M, R>, Refused<N, true>;
    [N: ?Sized, M, F] More<N, M, F>: N, M, F => More<N, M, R>, More<N, M, R>;
    [H: ?Sized, const ENDS: bool] Refused<H, ENDS>:
        Skip, Skip, DereferenceTheReceiverOrRenameTheMethod => Refused<H>, Refused<H>;
}

/// Gives a value that has the device's method where the caller can see it, and no other.
///
/// rustc passes over a private method, and one of a trait that is not imported.
pub trait Witness<const NAME: u64> {
    /// For the result and then each argument, how the witness's call [`Follows`] the real one.
    type Ties;

    fn witness(_: &Self) -> impl Sized;
}

/// The witness of an inherent method: `W` has one of the same name and visibility.
pub struct Inherent<W>(PhantomData<W>);

/// The witness of a method that every caller sees.
pub type Public = Inherent<Skip>;

#[allow(refining_impl_trait, reason = "the caller must see the methods of `W`")]
impl<W, const NAME: u64> Witness<NAME> for Inherent<W> {
    type Ties = (Passed, Free);

    fn witness(_: &Self) -> W {
        any()
    }
}

/// Infers the types of a witness's call, which are slots or nested pairs of them.
#[diagnostic::on_unimplemented(
    message = "a device would take this function for another of the same name",
    note = "give one of them another name"
)]
pub trait Follows<Real, Own> {}

/// The method's signature gives the type.
pub struct Free;
/// The type has a generic parameter of the method, and is that of the real call.
pub struct Tied;

impl<Real, Own> Follows<Real, Own> for Free {}
impl<T> Follows<T, T> for Tied {}
impl<Real> Follows<Real, Slot<Passed>> for Passed {}
impl<A, B, Real, Own, Head: Follows<A, B>, Tail: Follows<Real, Own>> Follows<(A, Real), (B, Own)>
    for (Head, Tail)
{
}

/// The receivers of the four calls.
pub struct Lookup<S, W, const NAME: u64>(Slot<(S, W)>);

impl<S: Steps, W: Witness<NAME>, const NAME: u64> Lookup<S, W, NAME> {
    pub fn near<'a>(&self) -> &'a mut S::Near {
        any()
    }

    pub fn middle(&self) -> S::Middle {
        any()
    }

    pub fn far(&self) -> S::Far {
        any()
    }

    pub fn witness(&self) -> &W {
        any()
    }

    pub fn ties<Real, Own>(&self, _: Real, _: Own)
    where
        W::Ties: Follows<Real, Own>,
    {
    }
}

/// A receiver's type, and a method's name.
pub struct Call<T: ?Sized, const NAME: u64>(Slot<T>);

impl<T: Receiver<NAME> + ?Sized, const NAME: u64> Call<T, NAME> {
    pub fn lookup(self) -> Lookup<T::Steps, T::Witness, NAME> {
        any()
    }
}

/// What a probe falls back to where the bound of an inherent method does not hold.
pub trait Unchecked: Sized {
    /// For a method that a device lacks, which its [`Callee`](super::Callee) reports.
    fn lookup(self) -> Lookup<First<Skip>, Public, 0> {
        any()
    }
}

impl<T: ?Sized, const NAME: u64> Unchecked for &Call<T, NAME> {}

impl<T: ?Sized> Slot<T> {
    pub fn call<const NAME: u64>(self) -> Call<T, NAME> {
        any()
    }

    pub fn value(self) -> T
    where
        T: Sized,
    {
        any()
    }
}

/// Takes the result of a call that must have reached its marker.
pub fn unhidden<T>(_: T)
where
    Passed: Same<T>,
{
}

/// What only the standard `into` can make of any value.
pub struct Converted;

impl<T: DeviceType> From<T> for Converted {
    fn from(_: T) -> Self {
        Self
    }
}

/// A bound that never holds, though for another crate rustc must assume that one day it may.
///
/// An inherent function under it is never chosen, yet conflicts with every inherent namesake.
pub trait NoInherentNamesake<'a> {}
