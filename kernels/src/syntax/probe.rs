//! The slots through which rustc reports types.

#![allow(
    missing_docs,
    reason = "each method is named after the bound or the fact that it asks for"
)]

use std::marker::PhantomData;

use super::bounds::{FailsAs, Reference, Same, Sequence, Text, Unindexed};
use super::{Fact, Indexed, Operator, Resolved, name};
use crate::ir::Type;
use crate::layout::{DeviceType, Held, Use};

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

/// Gives `Type::__SLOT`, for a type whose generic arguments are left out.
pub trait Owner {
    const __SLOT: Slot<Self> = Slot::new();
}

impl<T: ?Sized> Owner for T {}

/// For the probe.
#[allow(clippy::new_without_default)]
impl<T: ?Sized> Slot<T> {
    pub const fn new() -> Self {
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

    pub fn is_function<F>(self, _: F)
    where
        T: Same<F>,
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
bounds!(is_sequence: Sequence, is_text: Text, is_reference: Reference);

/// For the description's constant, where a refusal is a compile error at the caller's line.
impl<T: ?Sized> Slot<T> {
    /// It takes a constant of the trait, since rustc would name a bound's method in its error.
    #[track_caller]
    pub const fn ty(self, (_, refusals, ty): Held<T>) -> fn() -> Type {
        refusals.check(Use::Hold);
        ty
    }

    #[track_caller]
    pub const fn allows(self, what: Use)
    where
        T: DeviceType,
    {
        T::REFUSALS.check(what);
    }

    /// `callee`, which has this use for the type unless it is the user's own function.
    #[track_caller]
    pub const fn serves(self, what: Use, callee: Resolved) -> Resolved
    where
        T: DeviceType,
    {
        if !matches!(callee, Resolved::Function(_)) {
            T::REFUSALS.check(what);
        }
        callee
    }

    pub const fn item(self) -> Slot<T::Item>
    where
        T: Iterator,
    {
        Slot::new()
    }

    pub const fn with<I>(self, _: Slot<I>) -> Slot<(I, T)> {
        Slot::new()
    }

    pub const fn fails_as<R>(self, _: Slot<R>) -> Resolved
    where
        T: FailsAs<R>,
    {
        T::CONVERSION
    }

    /// For the slot of a function that may be [`Imported`](super::Imported).
    pub const fn or_imported(self, callee: Resolved) -> Resolved {
        match callee {
            Resolved::Imported(_) => Resolved::Imported(std::any::type_name::<T>),
            other => other,
        }
    }
}

/// For a type and its operand, which is known first, so that an error is about the missing `impl`.
impl<T: ?Sized, R> Slot<(R, T)> {
    pub const fn operator<const NAME: u64>(self) -> Resolved
    where
        T: Operator<NAME, R>,
    {
        T::A_DEVICE_CANNOT_RUN_RECURSION_SO_WRITE_A_LOOP
    }

    pub const fn index<Ways>(self) -> Resolved
    where
        T: Indexed<{ name("index") }, R, References: Unindexed<R, Ways>>,
    {
        T::Home::A_DEVICE_CANNOT_RUN_RECURSION_SO_WRITE_A_LOOP
    }
}

/// For the description's [`Late`](super::Late) part.
impl<T: ?Sized> Slot<T> {
    pub fn constant(self, value: &T) -> Fact
    where
        T: DeviceType,
    {
        Fact::Constant(T::ty(), value.constant())
    }

    /// A constant with a `Default` in it. `kept` has the [first](crate::cpu::default) value, which is
    /// not what the author means if the `Default` as `written` is a counter.
    #[track_caller]
    pub fn steady(self, kept: T, written: impl Fn() -> T) -> Fact
    where
        T: DeviceType + Sized,
    {
        let [first, second] = [(); 2].map(|()| written().constant());
        assert!(
            first.is_same(&second),
            "this `Default` gives a new value each time, and a device would keep the first: pass \
             the value in the message"
        );
        self.constant(&kept)
    }

    pub fn path(self) -> Fact {
        Fact::Path(std::any::type_name::<T>())
    }
}

impl<T: Indexed<{ name("index_mut") }, I> + ?Sized, I> Slot<(I, T)> {
    pub fn index_mut(self) -> Fact {
        Fact::IndexMut(if let Resolved::Function(own) = T::RESOLVED { Some(own) } else { None })
    }
}

impl<T> Slot<(T, T)> {
    /// Infers each of two types from the other. If they differ, it is not the probe that says so.
    pub fn agree(self) {}
}

/// The types that a literal has if nothing says otherwise.
pub trait Fallback {}

impl Fallback for i32 {}
impl Fallback for f64 {}

impl<T: Fallback> Slot<T> {
    /// Gives a literal its type now, which rustc would do only after the description's bounds.
    pub fn settle(self) {}
}

/// What a slot falls back to where the bound of its own method does not hold.
pub trait Otherwise: Sized {
    fn index_mut(self) -> Fact {
        Fact::IndexMut(None)
    }

    fn agree(self) {}

    fn settle(self) {}
}

impl<T: ?Sized> Otherwise for &Slot<T> {}
