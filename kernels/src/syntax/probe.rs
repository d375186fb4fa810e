//! The slots through which rustc reports types.

#![allow(
    missing_docs,
    reason = "each method is named after the bound or the fact that it asks for"
)]

use std::marker::PhantomData;

use super::bounds::{FailsAs, Reference, Sequence, Text};
use super::derived::agrees;
use super::{Callee, Comparison, Fact, Indexed, Operator, Resolved, name};
use crate::layout::{DeviceData, DeviceType};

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

    pub fn fails_as<R>(self, _: Slot<R>) -> Fact
    where
        T: FailsAs<R>,
    {
        Fact::Callee(T::conversion())
    }

    pub fn index<I>(self, _: Slot<I>) -> Fact
    where
        T: Indexed<{ name("index") }, I>,
    {
        Fact::Callee(T::resolve())
    }

    /// For the slot of a function that may be [`Imported`](super::Imported): which one it is.
    pub fn or_standard(self, callee: Fact) -> Fact {
        let Fact::Callee(Resolved::Builtin("")) = callee else { return callee };
        Fact::Callee(Resolved::Builtin(match std::any::type_name::<T>().split('<').next() {
            Some("core::cmp::min") => "std::min",
            Some("core::cmp::max") => "std::max",
            Some("core::mem::swap") => "std::swap",
            Some("core::mem::replace") => "std::replace",
            Some("core::array::from_fn") => "std::from_fn",
            _ => "",
        }))
    }

    pub fn with<I>(self, _: Slot<I>) -> Slot<(I, T)> {
        Slot::new()
    }
}

macro_rules! bounds {
    ($($method:ident: $bound:ident),*) => {
        impl<T: ?Sized> Slot<T> {
            $(pub fn $method(self) where T: $bound {})*
        }
    };
}
bounds!( is_sequence: Sequence, is_text: Text, is_reference: Reference);

/// What a slot falls back to where the bounds of its own methods do not hold.
pub trait Otherwise: Sized {
    fn index_mut(self) -> Fact {
        Fact::Callee(Resolved::Builtin("index"))
    }

    fn equality(self) -> Option<Comparison> {
        None
    }

    fn order(self) -> Option<Comparison> {
        None
    }

    fn own_equality(self) -> Option<Comparison> {
        None
    }

    fn own_order(self) -> Option<Comparison> {
        None
    }
}

impl<T: ?Sized> Otherwise for &Slot<T> {}

impl<T: Indexed<{ name("index_mut") }, I> + ?Sized, I> Slot<(I, T)> {
    pub fn index_mut(self) -> Fact {
        Fact::Callee(T::resolve())
    }
}

impl<T: DeviceData + PartialEq> Slot<T> {
    pub fn equality(self) -> Option<Comparison> {
        Some(Comparison::Unmarked(|| agrees::<T>(|a, b, order| (a == b) == order.is_eq())))
    }
}

impl<T: DeviceData + PartialOrd> Slot<T> {
    pub fn order(self) -> Option<Comparison> {
        Some(Comparison::Unmarked(|| agrees::<T>(|a, b, order| a.partial_cmp(b) == Some(order))))
    }
}

impl<T: Operator<{ name("eq") }, T>> Slot<T> {
    pub fn own_equality(self) -> Option<Comparison> {
        Some(Comparison::Own(T::resolve))
    }
}

impl<T: Operator<{ name("partial_cmp") }, T>> Slot<T> {
    pub fn own_order(self) -> Option<Comparison> {
        Some(Comparison::Own(T::resolve))
    }
}
