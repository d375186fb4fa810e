//! How a host grain's key travels from a resident turn, which has no `String`.
//!
//! A method is one topic to the device, whoever sends to it. So its texts travel at one capacity,
//! and a turn's shorter ones are padded to that. The key that travels encodes as the grain's does.

use super::DeviceKey;
use crate::runtime::limits::{MAX_KEY_BYTES, MAX_SENT_TEXT_BYTES};
use crate::{DeviceData, FixedString};

/// A host grain's key that a resident turn can name.
#[diagnostic::on_unimplemented(
    message = "a resident turn cannot name a grain whose key has a `{Self}`",
    note = "make the key of integers up to 64 bits, strings and `Uuid`s, and derive `Key`"
)]
pub trait SentKey {
    /// What travels for it.
    type Whole: DeviceKey;
    /// What travels for it in a tuple or a struct.
    type Part: DeviceKey;
}

/// A key that travels for the `K` that a turn has given.
#[diagnostic::on_unimplemented(
    message = "the receiver's key is a `{Self}`, not a `{K}`",
    note = "for a host grain's key, give a `FixedString` for each `String`, and the tuple of its \
            fields for a struct that is no `DeviceKey`"
)]
pub trait KeyFrom<K> {
    /// The key that travels.
    fn key_from(key: K) -> Self;
}

/// A `String` of a host grain's key.
#[derive(DeviceData, DeviceKey, Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text<const N: usize>(FixedString<N>);

impl SentKey for String {
    type Whole = Text<MAX_KEY_BYTES>;
    type Part = Text<MAX_SENT_TEXT_BYTES>;
}

impl<const N: usize, const GIVEN: usize> KeyFrom<FixedString<GIVEN>> for Text<N> {
    fn key_from(text: FixedString<GIVEN>) -> Self {
        Self(text.as_str().try_into().expect("the translator refuses a larger capacity"))
    }
}

macro_rules! tuple {
    ($($part:ident $given:ident $index:tt)*) => {
        impl<$($part: SentKey),*> SentKey for ($($part,)*) {
            type Whole = ($($part::Part,)*);
            type Part = ($($part::Part,)*);
        }

        impl<$($part: KeyFrom<$given>, $given),*> KeyFrom<($($given,)*)> for ($($part,)*) {
            #[inline]
            fn key_from(key: ($($given,)*)) -> Self {
                ($($part::key_from(key.$index),)*)
            }
        }
    };
}
__for_tuples!(tuple);
