//! The typed form of a handler, which each printer works from.

mod constant;
mod types;

pub use constant::Constant;
pub use types::{Enum, Field, Float, Int, Record, RecordKind, Type, Variant};
