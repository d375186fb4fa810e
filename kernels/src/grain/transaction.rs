//! Typed names of transactions over resident grains.

use std::any::TypeId;
use std::fmt;
use std::marker::PhantomData;

use super::{Destination, DeviceKey, GrainType, Handler, Target, TypeInfo, World};
use crate::layout::DeviceData;

/// A transaction over the resident grains whose keys are the tuple `K`. It takes `A` and replies `R`.
///
/// `#[transaction]` makes this constant: `TRANSFER` for `transfer`. A function without an argument takes
/// `()`, and one with several takes their tuple.
pub struct Transaction<K, A, R> {
    describe: fn() -> TransactionType,
    types: PhantomData<fn(K, A) -> R>,
}

type Describe = fn() -> GrainType;

/// A [`Transaction`], for code that is not generic over it.
///
/// It travels as a message for its first grain, whose argument starts with the other grains' keys.
#[derive(Clone, Copy, Debug)]
pub struct TransactionType {
    /// Tells it from all others.
    pub id: TypeId,
    /// The function's name.
    pub name: &'static str,
    /// Each grain's type, and whether it is taken by `&mut`.
    pub grains: &'static [(Describe, bool)],
    /// The tuple of their states, which the handler takes as its state.
    pub states: TypeInfo,
    /// The tuple of their keys.
    pub keys: TypeInfo,
    /// Its function.
    pub handler: fn() -> Handler,
}

impl<K: Keys, A: DeviceData, R: DeviceData> Transaction<K, A, R> {
    /// The transaction that `describe` describes.
    #[doc(hidden)]
    pub const fn new(describe: fn() -> TransactionType) -> Self {
        Self { describe, types: PhantomData }
    }

    /// Describes it.
    #[doc(hidden)]
    #[inline]
    pub fn describe(self) -> TransactionType {
        (self.describe)()
    }

    /// What follows the first key in its message.
    #[doc(hidden)]
    pub fn argument() -> TypeInfo {
        TypeInfo { size: K::REST + A::SIZE, ..TypeInfo::of::<(K, A)>() }
    }

    /// Writes a message into zeroed bytes: the first key, and all else.
    #[doc(hidden)]
    #[inline]
    pub fn encode(keys: &K, argument: &A, (first, rest): (&mut [u8], &mut [u8])) {
        keys.spread(first, rest);
        argument.store(&mut rest[K::REST..]);
    }
}

impl<K: Keys, A: DeviceData, R: DeviceData> Target for Transaction<K, A, R> {
    type Key = K;
    type Message = A;

    #[inline]
    fn destination(&self) -> Destination {
        Destination::Transaction(self.describe())
    }

    #[inline]
    fn stage(&self, world: &mut dyn World, keys: &K, argument: &A) {
        Self::encode(keys, argument, world.send(&self.destination(), K::FIRST, K::REST + A::SIZE));
    }
}

impl<K, A, R> Clone for Transaction<K, A, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, A, R> Copy for Transaction<K, A, R> {}

impl<K, A, R> fmt::Debug for Transaction<K, A, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str((self.describe)().name)
    }
}

/// The keys of a transaction's resident grains: a tuple of one to eight.
pub trait Keys: DeviceKey {
    /// The bytes of the first key.
    #[doc(hidden)]
    const FIRST: usize;
    /// Those of the others, each padded to whole words.
    #[doc(hidden)]
    const REST: usize;

    /// Writes the first key and the others into zeroed bytes.
    #[doc(hidden)]
    fn spread(&self, first: &mut [u8], rest: &mut [u8]);

    /// Reads them back.
    #[doc(hidden)]
    fn gather(first: &[u8], rest: &[u8]) -> Self;
}

macro_rules! keys {
    ($(($($key:ident $index:tt),*))*) => {$(
        #[allow(unused, reason = "a single key has no others")]
        impl<First: DeviceKey, $($key: DeviceKey),*> Keys for (First, $($key,)*) {
            const FIRST: usize = First::SIZE;
            const REST: usize = 0 $(+ $key::SIZE.next_multiple_of(4))*;

            #[inline]
            fn spread(&self, first: &mut [u8], rest: &mut [u8]) {
                self.0.store(first);
                $(
                    let (room, rest) = rest.split_at_mut($key::SIZE.next_multiple_of(4));
                    self.$index.store(room);
                )*
            }

            #[inline]
            fn gather(first: &[u8], mut rest: &[u8]) -> Self {
                let mut next = |size: usize| {
                    rest.split_off(..size.next_multiple_of(4)).expect("the message has all keys")
                };
                (First::load(first), $($key::load(next($key::SIZE)),)*)
            }
        }
    )*};
}
keys! {
    ()
    (B 1)
    (B 1, C 2)
    (B 1, C 2, D 3)
    (B 1, C 2, D 3, E 4)
    (B 1, C 2, D 3, E 4, F 5)
    (B 1, C 2, D 3, E 4, F 5, G 6)
    (B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
