//! Keys of resident grains.

use super::{Key, KeyFrom, SentKey};
use crate::FixedString;
use crate::layout::DeviceData;

/// A resident grain's key: an integer, a UUID, a fixed-capacity string, an array of bytes, or a
/// tuple of up to 12 such keys. Derive it for a struct of them, which makes that a
/// [`Key`](trait@Key) too.
///
/// A device compares keys field by field, whatever `Eq` says. `()` is the key of a topic that has
/// none.
///
/// ```
/// # use warpgrain_kernels::{DeviceData, key::DeviceKey, resident};
/// #[derive(DeviceData, DeviceKey, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
/// struct Card {
///     tenant: u16,
///     number: u64,
/// }
///
/// #[derive(DeviceData, Default)]
/// struct Spending(u64);
///
/// #[resident(key = Card)]
/// impl Spending {}
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no key on a device",
    note = "such a key is an integer, a `FixedString`, a `Uuid`, an array of bytes, a tuple of \
            these, or a struct of these with `#[derive(DeviceKey)]`",
    note = "a float is no key, since NaN differs from itself and 0.0 equals -0.0: round it to an \
            integer, or take `to_bits()`"
)]
pub trait DeviceKey:
    DeviceData + Key + Ord + KeyFrom<Self> + SentKey<Whole = Self, Part = Self>
{
}

macro_rules! keys {
    ($($([$($generics:tt)*])? for $key:ty),*) => {$(
        impl<$($($generics)*)?> DeviceKey for $key {}

        impl<$($($generics)*)?> SentKey for $key {
            type Whole = Self;
            type Part = Self;
        }

        impl<$($($generics)*)?> KeyFrom<Self> for $key {
            #[inline]
            fn key_from(key: Self) -> Self {
                key
            }
        }
    )*};
}
keys!(for (), for u8, for u16, for u32, for u64, for usize, for uuid::Uuid);
keys!(for i8, for i16, for i32, for i64, for isize);
keys!([const N: usize] for FixedString<N>, [const N: usize] for [u8; N]);

macro_rules! tuple {
    ($($part:ident $other:ident $index:tt)*) => {
        impl<$($part: DeviceKey),*> DeviceKey for ($($part,)*) {}
    };
}
__for_tuples!(tuple);
