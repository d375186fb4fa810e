//! The bytes of a host grain's key. Stored data depends on these, so they never change.

use std::any::type_name;
use std::fmt::Debug;
use std::hash::{Hash, Hasher};

use uuid::Uuid;

use crate::FixedString;

/// A host grain's key: an integer, a string, a UUID, an array of bytes, a tuple of up to 12 keys,
/// or `()` for a type with only one grain. Derive it for a struct of keys.
///
/// Keys are compared whole, never by their hash alone.
///
/// ```
/// # use warpgrain_kernels::key::Key;
/// #[derive(Key, Clone, Debug, PartialEq, Eq, Hash)]
/// struct Card {
///     tenant: String,
///     number: u16,
/// }
///
/// let card = Card { tenant: "acme".into(), number: 7 };
/// assert_eq!(card.encode(), b"acme\0\0\x07\0");
/// assert_eq!(Card::decode(&card.encode()), Some(card));
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no key",
    note = "a key is an integer, a string, a `Uuid`, an array of bytes, a tuple of keys, or a \
            struct of keys with `#[derive(Key)]`",
    note = "a float is no key, since NaN differs from itself and 0.0 equals -0.0: round it to an \
            integer, or take `to_bits()`"
)]
pub trait Key: Clone + Eq + Hash + Debug + Send + Sync + 'static {
    /// How many bytes every key of this type has, if all have the same number.
    #[doc(hidden)]
    const KEY_BYTES: Option<usize> = None;

    /// The bytes under which the grain's state is stored. Different keys must give different
    /// bytes, and a key must give the same bytes in every process and version.
    fn encode(&self) -> Vec<u8>;

    /// The key that has these bytes, if one has.
    fn decode(bytes: &[u8]) -> Option<Self>;

    /// Appends the key as a part of a tuple or a struct.
    #[doc(hidden)]
    fn encode_part(&self, bytes: &mut Vec<u8>, is_last: bool) {
        push_part(bytes, &self.encode(), Self::KEY_BYTES.is_none() && !is_last);
    }

    /// Takes such a part from the start of `bytes`.
    #[doc(hidden)]
    fn decode_part(bytes: &mut &[u8], is_last: bool) -> Option<Self> {
        match Self::KEY_BYTES {
            Some(length) => Self::decode(bytes.split_off(..length)?),
            None if is_last => Self::decode(std::mem::take(bytes)),
            None => Self::decode(&take_delimited(bytes)?),
        }
    }

    /// What the bytes stand for.
    #[doc(hidden)]
    fn key_shape() -> KeyShape {
        let read: ReadKey = |bytes, mut hasher| {
            Self::decode(bytes).inspect(|key| key.hash(&mut hasher)).map(|key| format!("{key:?}"))
        };
        KeyShape::Single { path: type_name::<Self>(), size: size_of::<Self>(), read }
    }
}

/// What a key's bytes stand for, so that they are never read as another key.
pub enum KeyShape {
    /// A type that encodes itself.
    #[allow(missing_docs)]
    Single { path: &'static str, size: usize, read: ReadKey },
    /// A struct by its path, or a tuple by none, and its fields.
    Parts(&'static str, Vec<(&'static str, KeyShape)>),
}

/// Hashes the key that has these bytes, if one has, and gives its `Debug` text.
pub type ReadKey = fn(&[u8], &mut dyn Hasher) -> Option<String>;

/// [`Key::encode`] of a tuple or a struct.
pub fn encode_parts(key: &impl Key) -> Vec<u8> {
    let mut bytes = Vec::new();
    key.encode_part(&mut bytes, true);
    bytes
}

/// [`Key::decode`] of a tuple or a struct.
pub fn decode_parts<K: Key>(mut bytes: &[u8]) -> Option<K> {
    K::decode_part(&mut bytes, true).filter(|_| bytes.is_empty())
}

/// A part that is `delimited` ends with the bytes 0 0, and has 0 1 for each of its own zeros.
pub(super) fn push_part(bytes: &mut Vec<u8>, part: &[u8], delimited: bool) {
    if !delimited {
        return bytes.extend_from_slice(part);
    }
    for piece in part.split(|&byte| byte == 0) {
        bytes.extend_from_slice(piece);
        bytes.extend([0, 1]);
    }
    *bytes.last_mut().expect("even an empty part has a piece") = 0;
}

fn take_delimited(bytes: &mut &[u8]) -> Option<Vec<u8>> {
    let mut part = Vec::new();
    loop {
        part.extend_from_slice(bytes.split_off(..bytes.iter().position(|&byte| byte == 0)?)?);
        match bytes.split_off(..2)? {
            [0, 0] => return Some(part),
            [0, 1] => part.push(0),
            _ => return None,
        }
    }
}

macro_rules! integers {
    ($($integer:ty as $stored:ty),*) => {$(
        impl Key for $integer {
            const KEY_BYTES: Option<usize> = Some(size_of::<$stored>());

            fn encode(&self) -> Vec<u8> {
                (*self as $stored).to_le_bytes().to_vec()
            }

            fn decode(bytes: &[u8]) -> Option<Self> {
                <$stored>::from_le_bytes(bytes.try_into().ok()?).try_into().ok()
            }
        }
    )*};
}
integers!(u8 as u8, u16 as u16, u32 as u32, u64 as u64, u128 as u128, usize as u64);
integers!(i8 as i8, i16 as i16, i32 as i32, i64 as i64, i128 as i128, isize as i64);

impl Key for () {
    const KEY_BYTES: Option<usize> = Some(0);

    fn encode(&self) -> Vec<u8> {
        Vec::new()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        bytes.is_empty().then_some(())
    }
}

impl Key for String {
    fn encode(&self) -> Vec<u8> {
        self.as_bytes().to_vec()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        str::from_utf8(bytes).ok().map(str::to_owned)
    }
}

impl<const N: usize> Key for FixedString<N> {
    fn encode(&self) -> Vec<u8> {
        self.as_bytes().to_vec()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        str::from_utf8(bytes).ok()?.try_into().ok()
    }
}

impl Key for Uuid {
    const KEY_BYTES: Option<usize> = Some(16);

    fn encode(&self) -> Vec<u8> {
        self.as_bytes().to_vec()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        Self::from_slice(bytes).ok()
    }
}

impl<const N: usize> Key for [u8; N] {
    const KEY_BYTES: Option<usize> = Some(N);

    fn encode(&self) -> Vec<u8> {
        self.to_vec()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok()
    }
}

macro_rules! tuple {
    ($($part:ident $other:ident $index:tt)*) => {
        impl<$($part: Key),*> Key for ($($part,)*) {
            fn encode(&self) -> Vec<u8> {
                encode_parts(self)
            }

            fn decode(bytes: &[u8]) -> Option<Self> {
                decode_parts(bytes)
            }

            fn encode_part(&self, bytes: &mut Vec<u8>, is_last: bool) {
                let last = [$($index),*].len() - 1;
                $(self.$index.encode_part(bytes, is_last && $index == last);)*
            }

            fn decode_part(bytes: &mut &[u8], is_last: bool) -> Option<Self> {
                let last = [$($index),*].len() - 1;
                Some(($($part::decode_part(bytes, is_last && $index == last)?,)*))
            }

            fn key_shape() -> KeyShape {
                KeyShape::Parts("", vec![$((stringify!($index), $part::key_shape())),*])
            }
        }
    };
}
__for_tuples!(tuple);
