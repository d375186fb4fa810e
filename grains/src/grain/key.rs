//! Keys of host grains, and what may be written in a key's place.

use std::fmt::Debug;
use std::hash::Hash;

use uuid::Uuid;
use warpgrain_bridge::FixedString;

/// A host grain's key: an integer, a string, a UUID, or `()` for a type with only one grain.
///
/// Keys are compared whole, never by their hash alone.
pub trait Key: Clone + Eq + Hash + Debug + Send + Sync + 'static {
    /// The bytes under which the grain's state is stored. Different keys must give different
    /// bytes, and a key must give the same bytes in every process and version.
    fn encode(&self) -> Vec<u8>;

    /// The key that has these bytes, if one has.
    fn decode(bytes: &[u8]) -> Option<Self>;
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Key for $integer {
            fn encode(&self) -> Vec<u8> {
                self.to_le_bytes().to_vec()
            }

            fn decode(bytes: &[u8]) -> Option<Self> {
                bytes.try_into().ok().map(Self::from_le_bytes)
            }
        }
    )*};
}
integers!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128);

impl Key for usize {
    fn encode(&self) -> Vec<u8> {
        (*self as u64).encode()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        u64::decode(bytes)?.try_into().ok()
    }
}

impl Key for isize {
    fn encode(&self) -> Vec<u8> {
        (*self as i64).encode()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        i64::decode(bytes)?.try_into().ok()
    }
}

impl Key for () {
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
    fn encode(&self) -> Vec<u8> {
        self.as_bytes().to_vec()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        Self::from_slice(bytes).ok()
    }
}

/// A value that names the key `K`: the key, a reference to it, or any string for a `String`.
#[diagnostic::on_unimplemented(
    message = "this grain's key is a `{K}`, not a `{Self}`",
    note = "`try_grain` parses a key from text"
)]
pub trait IntoKey<K> {
    /// The key.
    fn into_key(self) -> K;
}

impl<K> IntoKey<K> for K {
    #[inline]
    fn into_key(self) -> K {
        self
    }
}

impl IntoKey<String> for &str {
    fn into_key(self) -> String {
        self.to_owned()
    }
}

impl<K: Clone> IntoKey<K> for &K {
    #[inline]
    fn into_key(self) -> K {
        self.clone()
    }
}

impl<const N: usize> IntoKey<String> for FixedString<N> {
    fn into_key(self) -> String {
        self.as_str().to_owned()
    }
}
