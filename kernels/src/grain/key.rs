//! Keys of resident grains.

use std::fmt::Debug;
use std::hash::Hash;

use crate::FixedString;
use crate::layout::DeviceData;

/// A resident grain's key: an integer, a UUID or a fixed-capacity string.
///
/// Equal keys have equal bytes, which is how a device compares them. `()` is the key of a topic
/// that has none.
pub trait DeviceKey: DeviceData + Clone + Eq + Ord + Hash + Debug + sealed::Sealed {}

mod sealed {
    pub trait Sealed {}
}

macro_rules! keys {
    ($($key:ty),*) => {$(
        impl sealed::Sealed for $key {}
        impl DeviceKey for $key {}
    )*};
}
keys!((), u8, u16, u32, u64, i8, i16, i32, i64, usize, isize, uuid::Uuid);

impl<const N: usize> sealed::Sealed for FixedString<N> {}
impl<const N: usize> DeviceKey for FixedString<N> {}
