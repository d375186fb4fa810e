//! Tuples and derived structs as keys.

mod bytes;
pub(crate) mod grains;
mod stored;
mod turns;
