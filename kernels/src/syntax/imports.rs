//! Proves that a marked trait is in scope where device code calls its method.
//!
//! If it is not, rustc may have found the method in a blanket trait over it, as in `impl<T: Shape> Other for T`. No
//! type has one of the two without the other, so no [lookup](super::lookup) tells them apart. If it is, the two clash.

use super::{Instance, Slot, name};

/// What a hidden method of a trait with `#[device]` returns. `TRAIT` is the [`name`] of its path, or 0 where no such
/// trait is in scope.
pub struct Imports<const TRAIT: u64>;

impl<const TRAIT: u64> Slot<Imports<TRAIT>> {
    /// `TRAIT`.
    pub const fn imports(self) -> u64 {
        TRAIT
    }
}

/// Where a function is written.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Scope {
    /// The path of its module.
    pub module: &'static str,
    /// rustc's name for a type `__Here` in an unnamed constant beside it.
    pub here: &'static str,
    /// Whether its `impl` names a trait without a path, which is then in scope.
    pub has_trait: bool,
}

impl Instance {
    /// The path of the trait that it implements, without generic arguments.
    fn implemented(&self) -> Option<&'static str> {
        self.path.split_once(" as ")?.1.split(['<', '>']).next()
    }

    /// The trait of `callee`, unless this function is known to have it in scope. `imports` is the call's [`Imports`].
    pub(crate) fn may_lack_trait_of(&self, callee: &Self, imports: u64) -> Option<&'static str> {
        let implemented = callee.signature.and(callee.implemented())?;
        let Scope { module, here, .. } = self.scope;
        let is_beside_impl = callee.scope.here == here
            || callee.scope.here.strip_prefix(module) == Some("::_::__Here");
        let has_it = is_named(implemented, imports)
            || self.implemented() == Some(implemented)
            || implemented.rsplit_once("::").is_some_and(|(home, _)| home == module)
            || callee.scope.has_trait && is_beside_impl;
        (!has_it).then_some(implemented)
    }
}

/// Whether `imports` stands for this trait. rustc's path has the functions around it, and a module's has not.
fn is_named(path: &str, imports: u64) -> bool {
    let parts = Vec::from_iter(path.split("::"));
    let without = |from: usize, to: usize| [&parts[..from], &parts[to..]].concat().join("::");
    (1..parts.len()).any(|to| (1..=to).any(|from| name(&without(from, to)) == imports))
}
