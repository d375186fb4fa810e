//! What the macros say of a device function: its syntax tree, and the facts that rustc inferred.

mod builtin;
mod probe;
mod tree;

pub use probe::{Callee, HostFunction, Operator, Owner, Slot, any, describe, name};
pub use tree::{Arm, Body, Bound, Clause, Expr, Fact, Instance, Op, Pat, Resolved, Source, Tree};
