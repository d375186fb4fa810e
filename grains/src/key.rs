//! What may be written in a key's place.

use warpgrain_bridge::FixedString;
pub use warpgrain_kernels::key::Key;

/// A value that names the key `K`: the key, a reference to it, or any string for a `String`, alone
/// or in a pair.
#[diagnostic::on_unimplemented(
    message = "this grain's key is a `{K}`, not a `{Self}`",
    note = "`try_grain` parses a key from text"
)]
pub trait IntoKey<K> {
    /// Whether the key encodes to the same bytes as the value that it is made from.
    #[doc(hidden)]
    const KEEPS_BYTES: bool = false;

    /// The key.
    fn into_key(self) -> K;
}

impl<K> IntoKey<K> for K {
    const KEEPS_BYTES: bool = true;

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
    const KEEPS_BYTES: bool = true;

    fn into_key(self) -> String {
        self.as_str().to_owned()
    }
}

macro_rules! pairs {
    ($(impl[$($generics:tt)*] $key:ty: $given:ty;)*) => {$(
        impl<$($generics)*> IntoKey<$key> for $given {
            const KEEPS_BYTES: bool = true;

            fn into_key(self) -> $key {
                (self.0.into_key(), self.1.into_key())
            }
        }
    )*};
}
pairs! {
    impl[B] (String, B): (&str, B);
    impl[A] (A, String): (A, &str);
    impl[] (String, String): (&str, &str);
    impl[B, const N: usize] (String, B): (FixedString<N>, B);
    impl[A, const N: usize] (A, String): (A, FixedString<N>);
    impl[const M: usize, const N: usize] (String, String): (FixedString<M>, FixedString<N>);
}
