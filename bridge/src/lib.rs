//! warpgrain.

mod call_error;
pub mod topic;

pub use call_error::{CallError, CallErrorKind, Outcome, Overload};
