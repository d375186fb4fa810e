//! Every type that a handler's expression may have.

use std::array::TryFromSliceError;
use std::cmp::Ordering;
use std::convert::Infallible;
use std::marker::PhantomData;
use std::num::TryFromIntError;

use super::{DeviceData, Refusals, Use};
use crate::grain::{
    Board, Destination, DeviceKey, Keys, Method, Neighbour, Neighbours, OfferTarget, Resident,
    Space, Table, Target, Topic, Transaction, Turn, TypeInfo,
};
use crate::ir::{Constant, RecordKind, Type, Variant};

/// A type that the translator knows: [`DeviceData`], and references to it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot live on a device",
    label = "not plain data of a fixed size",
    note = "put `#[derive(DeviceData)]` on your own structs and enums",
    note = "a device has no heap: write an array or `FixedVec<T, N>` for `Vec<T>`, \
            `FixedString<N>` for `String`, and the value itself for `Box<T>`",
    note = "write an enum for `dyn Trait`, `u32` for `char`, and two `u64` for `u128`"
)]
pub trait DeviceType {
    /// What a device cannot do with it.
    const REFUSALS: Refusals = Refusals::NONE;

    /// What a function's description needs of a type that it holds.
    const HELD: Held<Self> = (PhantomData, Self::REFUSALS, Self::ty);

    /// The type, for the translator.
    fn ty() -> Type;

    /// The value, for the translator.
    fn constant(&self) -> Constant;

    /// The value that [`Default::default`] has in device code: see [`crate::cpu::default`].
    #[doc(hidden)]
    #[inline(always)]
    #[track_caller]
    fn first_default(default: impl FnOnce() -> Self) -> Self
    where
        Self: Sized,
    {
        default()
    }

    /// The value, if it is an integer.
    #[inline(always)]
    fn integer(&self) -> Option<i128> {
        None
    }

    /// The value, if it is a float.
    #[inline(always)]
    fn float(&self) -> Option<f64> {
        None
    }

    /// Whether this is an integer, and overflows in `operation` with `right`.
    #[inline(always)]
    fn overflows(&self, _operation: Operation, _right: i128) -> bool {
        false
    }
}

/// See [`DeviceType::HELD`].
pub type Held<T> = (PhantomData<T>, Refusals, fn() -> Type);

/// An integer operation that Rust checks only in some build profiles.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub enum Operation {
    Add,
    Sub,
    Mul,
    Shift,
    Neg,
    Pow,
    NextPowerOfTwo,
    NextMultipleOf,
}

macro_rules! references {
    ($($reference:ty),*) => {$(
        impl<T: DeviceType + ?Sized> DeviceType for $reference {
            const REFUSALS: Refusals = T::REFUSALS.with(Use::Clone, true, "");

            fn ty() -> Type {
                T::ty().reference()
            }

            fn constant(&self) -> Constant {
                T::constant(self)
            }

            /// A first value that is borrowed cannot be kept. Only Rust's own are always the same.
            #[inline(always)]
            fn first_default(default: impl FnOnce() -> Self) -> Self {
                assert!(
                    size_of::<Self>() > size_of::<&()>(),
                    "a device cannot keep the `Default` of a reference: borrow the type's own"
                );
                default()
            }

            #[inline(always)]
            fn integer(&self) -> Option<i128> {
                T::integer(self)
            }

#[inline(always)]
fn float(&self) -> Option<f64> { T::float(self) }

            #[inline(always)]
            fn overflows(&self, operation: Operation, right: i128) -> bool {
                T::overflows(self, operation, right)
            }
        }
    )*};
}
references!(&T, &mut T);

impl<T: DeviceType> DeviceType for [T] {
    const REFUSALS: Refusals = T::REFUSALS;

    fn ty() -> Type {
        T::ty().slice()
    }

    fn constant(&self) -> Constant {
        Constant::Parts(self.iter().map(T::constant).collect())
    }
}

impl DeviceType for str {
    fn ty() -> Type {
        <[u8]>::ty()
    }

    fn constant(&self) -> Constant {
        self.as_bytes().constant()
    }
}

impl<K> DeviceType for Turn<'_, K> {
    fn ty() -> Type {
        Type::Turn
    }

    fn constant(&self) -> Constant {
        ().constant()
    }
}

impl<G: Resident, A: DeviceData, R> DeviceType for Method<G, A, R> {
    fn ty() -> Type {
        Type::U32
    }

    fn constant(&self) -> Constant {
        Constant::Destination(self.destination().into())
    }
}

impl<K: Keys, A: DeviceData, R: DeviceData> DeviceType for Transaction<K, A, R> {
    fn ty() -> Type {
        Type::U32
    }

    fn constant(&self) -> Constant {
        Constant::Destination(self.destination().into())
    }
}

impl<M: DeviceData, K: DeviceKey, R: DeviceData> DeviceType for Topic<M, K, R> {
    fn ty() -> Type {
        Type::U32
    }

    fn constant(&self) -> Constant {
        Constant::Destination(self.destination().into())
    }
}

impl<T: DeviceData> DeviceType for Table<T> {
    fn ty() -> Type {
        Type::U32
    }

    fn constant(&self) -> Constant {
        Constant::Table(self.name(), TypeInfo::of::<T>().into())
    }
}

impl<V: DeviceData, const D: usize> DeviceType for Space<V, D> {
    fn ty() -> Type {
        Type::U32
    }

    fn constant(&self) -> Constant {
        Constant::Destination(Destination::Board(self.info()).into())
    }
}

impl<K: DeviceKey, V: DeviceData> DeviceType for Board<K, V> {
    fn ty() -> Type {
        Type::U32
    }

    fn constant(&self) -> Constant {
        Constant::Destination(Destination::Board(self.info()).into())
    }
}

/// A `Cursor` of `boards.cuh`. Its last field only tells the translator what it gives.
impl<V: DeviceData, const D: usize> DeviceType for Neighbours<'_, V, D> {
    fn ty() -> Type {
        let items = Neighbour::<V, D>::ty().array(0);
        let fields =
            vec![("candidates", Type::USIZE), ("cursor", Type::U32.array(12)), ("items", items)];
        Type::record("Neighbours", RecordKind::Plain, fields)
    }

    fn constant(&self) -> Constant {
        unreachable!("only a turn gives neighbours")
    }
}

impl DeviceType for Ordering {
    fn ty() -> Type {
        let variant = |(name, discriminant)| Variant { name, discriminant, fields: <()>::ty() };
        let variants = [("Less", -1), ("Equal", 0), ("Greater", 1)];
        Type::enumeration("Ordering", variants.map(variant).into())
    }

    fn constant(&self) -> Constant {
        Constant::variant((*self as i8 + 1) as usize, Vec::new())
    }
}

macro_rules! errors_without_data {
    ($($error:ty),*) => {$(
        impl DeviceType for $error {
            fn ty() -> Type {
                <()>::ty()
            }

            fn constant(&self) -> Constant {
                ().constant()
            }
        }
    )*};
}
errors_without_data!(TryFromIntError, TryFromSliceError, Infallible);
