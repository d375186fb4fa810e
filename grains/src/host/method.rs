//! Typed names of host grains' methods.

use std::fmt;
use std::marker::PhantomData;

use super::HostGrain;
use crate::durable::outbox::{Access, MethodInfo};

/// A method of the host grain `G`, which takes `A` and replies `R`.
///
/// `#[grain]` makes one constant for each method: `Site::REPORT` for `report`. A method without
/// an argument takes `()`, and one with several takes their tuple. Bulk calls, timers and
/// subscriptions name a method this way.
pub struct HostMethod<G, A, R> {
    pub(crate) info: MethodInfo,
    path: fn() -> &'static str,
    types: PhantomData<fn(G, A) -> R>,
}

impl<G, A, R> HostMethod<G, A, R> {
    /// The method that [`HostGrain::turn`] knows as `index`.
    #[doc(hidden)]
    pub const fn at(
        index: u16,
        name: &'static str,
        access: Access,
        may_wait: bool,
        path: fn() -> &'static str,
    ) -> Self {
        Self { info: MethodInfo { index, name, access, may_wait }, path, types: PhantomData }
    }

    /// The method for a caller that never looks at the reply.
    #[doc(hidden)]
    pub const fn ignoring_reply(self) -> HostMethod<G, A, ()> {
        HostMethod { info: self.info, path: self.path, types: PhantomData }
    }

    pub(crate) fn name(self) -> &'static str {
        self.info.name
    }

    pub(crate) fn index(self) -> u16 {
        self.info.index
    }

    /// The method's full Rust path, with the type's generic arguments.
    pub(crate) fn path(self) -> &'static str {
        (self.path)()
    }
}

impl<G> HostMethod<G, (), ()> {
    pub(crate) const DELETE: Self = Self {
        info: MethodInfo::own("delete", Access::Replace),
        path: || "delete",
        types: PhantomData,
    };
}

impl<G> HostMethod<G, Vec<u8>, ()> {
    pub(crate) const LOAD: Self = Self {
        info: MethodInfo::own("load", Access::Replace),
        path: || "load",
        types: PhantomData,
    };
}

impl<G, A, R> Clone for HostMethod<G, A, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<G, A, R> Copy for HostMethod<G, A, R> {}

impl<G: HostGrain, A, R> fmt::Debug for HostMethod<G, A, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}::{}", G::NAME, self.info.name)
    }
}

/// Carries messages to one host grain of type `G`.
pub trait HostCaller<G> {
    /// A message in flight.
    type Call<R: Send + 'static>;

    /// Sends `argument` to `method`.
    fn call<A: Send + 'static, R: Send + 'static>(
        &self,
        method: HostMethod<G, A, R>,
        argument: A,
    ) -> Self::Call<R>;
}
