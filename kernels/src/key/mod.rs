//! Keys of grains and topics. `#[derive(Key)]` and `#[derive(DeviceKey)]` write what is hidden here.

/// Calls a macro with the types, a second set of types and the indexes of each tuple but `()`.
#[doc(hidden)]
#[macro_export]
macro_rules! __for_tuples {
    ($each:ident) => {
        $crate::__for_tuples!($each [] A M 0, B N 1, C O 2, D P 3, E Q 4, F R 5, G S 6, H T 7,
            I U 8, J V 9, K W 10, L X 11,);
    };
    ($each:ident [$($done:tt)*]) => {};
    ($each:ident [$($done:tt)*] $part:ident $other:ident $index:tt, $($rest:tt)*) => {
        $each!($($done)* $part $other $index);
        $crate::__for_tuples!($each [$($done)* $part $other $index] $($rest)*);
    };
}

mod bytes;
mod device;
mod parts;
mod sent;

pub use bytes::Key;
pub use device::DeviceKey;
pub use warpgrain_macros::{DeviceKey, Key};
#[doc(hidden)]
pub use {
    bytes::{KeyShape, ReadKey, decode_parts, encode_parts},
    parts::KeyParts,
    sent::{KeyFrom, SentKey, Text},
};
