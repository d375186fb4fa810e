//! A vector and a string of fixed capacity, for states and messages.

mod string;
mod vec;

pub use string::{FixedString, FixedStringError};
pub use vec::{CapacityError, FixedVec};
