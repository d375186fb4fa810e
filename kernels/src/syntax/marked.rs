//! What the derive asks of a type: its `#[device]` comparisons, and if it has `Deref` or `Default`.
//!
//! Each answer is a constant of the type's slot where a bound holds, and otherwise that of
//! [`Unmarked`]. For a generic type the bound must hold for every instance.

#![allow(missing_docs, reason = "each constant is named after what it finds")]

use std::ops::Deref;

use super::{Operator, Resolved, Slot, name};

/// A comparison that is marked. As a function it is no part of the constant, and makes no cycle.
type Marked = Option<fn() -> Resolved>;

pub trait Unmarked {
    const EQ: Marked = None;
    const PARTIAL_CMP: Marked = None;
    const CMP: Marked = None;
    const HAS_DEREF: bool = false;
    const STORE_DEFAULT: Option<fn(&mut [u8])> = None;
}

impl<T> Unmarked for Slot<T> {}

macro_rules! marked {
    ($($constant:ident: $function:literal),*) => {$(
        impl<T: Operator<{ name($function) }, T>> Slot<T> {
            pub const $constant: Marked = Some(|| T::RESOLVED);
        }
    )*};
}
marked!(EQ: "eq", PARTIAL_CMP: "partial_cmp", CMP: "cmp");

impl<T: Deref> Slot<T> {
    pub const HAS_DEREF: bool = true;
}

impl<T: crate::DeviceData + Default> Slot<T> {
    pub const STORE_DEFAULT: Option<fn(&mut [u8])> = Some(|bytes| T::default().store(bytes));
}
