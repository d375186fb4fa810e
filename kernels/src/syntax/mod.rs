//! What the macros say of a device function: its syntax tree, and the facts that rustc inferred.

mod bounds;
mod builtin;
mod derived;
mod probe;
mod tree;

pub use bounds::{
    Callee, HostFunction, Imported, Indexed, Operator, WithoutGenerics, describe, name,
};
pub use derived::Comparison;
pub use probe::{Otherwise, Owner, Slot, any};
pub use tree::{Arm, Body, Bound, Clause, Expr, Fact, Instance, Op, Pat, Resolved, Source, Tree};
