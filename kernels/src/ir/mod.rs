//! The typed form of a handler, which each printer works from.
//!
//! A value has no effects and cannot fail, so a printer may place it anywhere in an expression.
//! Rust's order of evaluation, and every check, is spelled out in statements.

mod constant;
mod cost;
mod notes;
mod program;
mod types;
mod value;

pub use constant::Constant;
pub(crate) use cost::loop_cost;
pub(crate) use notes::{with_notes, words_of};
pub(crate) use program::{Block, Code, Function, Local, Program, Stmt};
pub use types::{Comparisons, Enum, Field, Float, Int, Record, RecordKind, Type, Variant};
pub use value::Op;
pub(crate) use value::{Kind, Value};
