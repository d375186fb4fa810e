//! What host and resident grains share: keys, and references that carry calls.

mod address;

pub mod deletion;
mod flight;
mod method;
mod reference;
mod resident;
pub mod state;

use std::fmt::Debug;

pub use address::{Address, Once, OneWay};
use deletion::Deletion;
pub use flight::Flight;
pub use method::GrainMethod;
pub use reference::GrainRef;
pub use state::Stateful;
use warpgrain_bridge::Resident;

use crate::silo::Silo;
use crate::transactions::Copier;

/// A type that a silo can address by key. `#[grain]` and `#[resident]` implement it.
pub trait Grain: Sized + 'static {
    /// What tells one grain of this type from another.
    type Key: Clone + Debug + Send + Sync + 'static;
    /// The grain's methods as a caller sees them, each handing its message to `C`.
    type Methods<C>;
    /// The type's name, for errors.
    const NAME: &'static str;

    /// Puts the methods in front of a caller.
    #[doc(hidden)]
    fn methods<C>(caller: C) -> Self::Methods<C>;

    /// The caller behind the methods.
    #[doc(hidden)]
    fn caller<C>(methods: &Self::Methods<C>) -> &C;

    /// See [`Silo::delete_many`].
    #[doc(hidden)]
    fn delete_in(silo: &Silo, keys: Vec<Self::Key>) -> Deletion;

    /// How a transaction copies one.
    #[doc(hidden)]
    fn copier() -> Copier<Self>;
}

impl<G: Resident> Grain for G {
    type Key = G::Key;
    type Methods<C> = G::Methods<C>;
    const NAME: &'static str = <G as Resident>::NAME;

    #[inline]
    fn methods<C>(caller: C) -> Self::Methods<C> {
        <G as Resident>::methods(caller)
    }

    #[inline]
    fn caller<C>(methods: &Self::Methods<C>) -> &C {
        <G as Resident>::caller(methods)
    }

    fn delete_in(silo: &Silo, keys: Vec<G::Key>) -> Deletion {
        deletion::of_resident::<G>(silo, keys)
    }

    fn copier() -> Copier<Self> {
        Copier::of_resident()
    }
}
