//! One instance of a device function, as a constant.
//!
//! It holds the constants of the functions that it calls. So rustc, in evaluating it, walks the
//! whole call graph with every type known, and reports recursion as a cycle among constants.

use super::{Scope, Tree};
use crate::ir::{Constant, Type};

/// What a call or an operator runs.
#[derive(Clone, Copy)]
pub enum Resolved {
    /// Something of the standard library or of this crate, by name.
    Builtin(&'static str),
    /// A function without `#[device]` that is named like a builtin. Its path says whether it is one.
    Imported(fn() -> &'static str),
    /// A device function.
    Function(&'static Description),
}

/// A device function, and what rustc knows of it while it compiles.
pub struct Description {
    /// Its syntax.
    pub tree: &'static Tree,
    /// The types that the tree names by number.
    pub types: &'static [fn() -> Type],
    /// The callees that it names by number.
    pub callees: &'static [Resolved],
    /// The rest.
    pub late: fn() -> Late,
}

/// The part of a description that no constant can hold.
pub struct Late {
    /// Which instance it is.
    pub instance: Instance,
    /// The facts that the tree names by number.
    pub facts: Vec<Fact>,
}

/// What tells the functions that share a place in the source apart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Instance {
    /// The type of its `impl` block.
    pub owner: &'static str,
    /// rustc's name for it, unless it is an operator.
    pub path: &'static str,
    /// For a method of a user's trait, rustc's name for the slots of its result and its arguments.
    /// They tell it from the same method in the trait's other `impl`s for this type.
    pub signature: Option<&'static str>,
    /// Its generic arguments.
    pub generics: Vec<String>,
    /// Where it is written.
    pub scope: Scope,
}

/// Something that the host works out when it translates.
pub enum Fact {
    /// A value.
    Constant(Type, Constant),
    /// rustc's name for the function that a path leads to.
    Path(&'static str),
    /// rustc's name for the types of a method's call, and the call's [`Imports`](super::Imports) if it has a witness.
    Method(&'static str, Option<u64>),
    /// A type's `index_mut`, if it has one on a device.
    IndexMut(Option<&'static Description>),
}

/// A [`Description`] with all its parts evaluated.
pub struct Source {
    pub(crate) tree: &'static Tree,
    pub(crate) types: Vec<Type>,
    pub(crate) callees: &'static [Resolved],
    pub(crate) instance: Instance,
    pub(crate) facts: Vec<Fact>,
}

impl Description {
    /// Runs the user's code for the function's constants, which may panic.
    pub(crate) fn source(&self) -> Source {
        let Late { instance, facts } = (self.late)();
        let types = self.types.iter().map(|ty| ty()).collect();
        Source { tree: self.tree, types, callees: self.callees, instance, facts }
    }
}

/// A closure as a function, though it captures slots, which take no bytes.
pub const fn late<F: Fn() -> Late + Copy>(_: F) -> fn() -> Late {
    const { assert!(size_of::<F>() == 0) };
    // SAFETY: `F` has no bytes, so this is a copy of the value that was given, and `F` is `Copy`.
    || unsafe { std::mem::zeroed::<F>() }()
}
