//! What the macros say of a device function: its syntax tree, and the facts that rustc inferred.

mod bounds;
mod builtin;
mod description;
mod imports;
mod lookup;
mod marked;
mod probe;
mod resolve;
mod tree;

pub use bounds::{Callee, HostFunction, Imported, Indexed, Operator, describe, name};
pub use description::{Description, Fact, Instance, Late, Resolved, Source, late};
pub use imports::{Imports, Scope};
pub use lookup::*;
pub use marked::Unmarked;
pub use probe::{Otherwise, Owner, Slot, any};
pub use resolve::{DeviceFunction, Unresolved};
pub use tree::{Arm, Body, Bound, Clause, Expr, Op, Pat, Tree};

pub use crate::layout::DeviceType;
