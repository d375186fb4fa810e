//! A method of either kind of grain, for bulk calls.

use warpgrain_bridge::resident::CallMany;
use warpgrain_bridge::{DeviceData, Method, Resident};

use crate::host::{HostCallMany, HostGrain, HostMethod};
use crate::silo::Silo;

/// The constant that names a method, such as `Sensor::OBSERVE`, of a host or resident grain.
pub trait GrainMethod {
    /// The key of its grain.
    type Key;
    /// What it takes: `()`, its one argument, or the tuple of several.
    type Argument;
    /// A bulk call in flight.
    type CallMany: Future;

    /// See [`Silo::call_many`].
    #[doc(hidden)]
    fn call_many(self, silo: &Silo, messages: &[(Self::Key, Self::Argument)]) -> Self::CallMany;
}

impl<G: Resident, A: DeviceData, R: DeviceData> GrainMethod for Method<G, A, R> {
    type Key = G::Key;
    type Argument = A;
    type CallMany = CallMany<R>;

    #[inline]
    fn call_many(self, silo: &Silo, messages: &[(G::Key, A)]) -> CallMany<R> {
        silo.sender().call_many(self, messages)
    }
}

impl<G: HostGrain, A: Clone + Send + 'static, R: 'static> GrainMethod for HostMethod<G, A, R> {
    type Key = G::Key;
    type Argument = A;
    type CallMany = HostCallMany<R>;

    fn call_many(self, silo: &Silo, messages: &[(G::Key, A)]) -> HostCallMany<R> {
        let call = |(key, argument): &(G::Key, A)| {
            silo.hosts().call(self, key, argument.clone(), silo.timeout())
        };
        HostCallMany::new(messages.iter().map(call))
    }
}
