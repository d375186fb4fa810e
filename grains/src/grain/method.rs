//! A method of either kind of grain, for bulk calls and timers.

use futures::TryFutureExt;
use futures::future::BoxFuture;
use warpgrain_bridge::resident::CallMany;
use warpgrain_bridge::{CallError, DeviceData, Method, Resident};

use super::{Flight, resident};
use crate::host::{HostCallMany, HostGrain, HostMethod};
use crate::silo::Silo;

type Ended = BoxFuture<'static, Result<(), CallError>>;

/// The constant that names a method, such as `Sensor::OBSERVE`, of a host or resident grain.
pub trait GrainMethod: Copy + Send + Sync + 'static {
    /// The key of its grain.
    type Key: Clone + Send + Sync + 'static;
    /// What it takes: `()`, its one argument, or the tuple of several.
    type Argument: Send + 'static;
    /// A bulk call in flight.
    type CallMany: Future;

    /// See [`Silo::call_many`].
    #[doc(hidden)]
    fn call_many(self, silo: &Silo, messages: &[(Self::Key, Self::Argument)]) -> Self::CallMany;

    /// One call, whose reply is dropped.
    #[doc(hidden)]
    fn call(self, silo: &Silo, key: Self::Key, argument: Self::Argument) -> Ended;
}

impl<G: Resident, A: DeviceData, R: DeviceData> GrainMethod for Method<G, A, R> {
    type Key = G::Key;
    type Argument = A;
    type CallMany = Flight<CallMany<R>>;

    #[inline]
    fn call_many(self, silo: &Silo, messages: &[(G::Key, A)]) -> Flight<CallMany<R>> {
        resident::call_many(silo, self, messages)
    }

    fn call(self, silo: &Silo, key: G::Key, argument: A) -> Ended {
        #[cfg(feature = "cluster")]
        if let Some(via) = silo.via() {
            return Box::pin(via.call(self, &key, &argument).map_ok(drop));
        }
        Box::pin(silo.sender().call(self, key, argument).map_ok(drop))
    }
}

impl<G: HostGrain, A: Clone + Send + 'static, R: 'static> GrainMethod for HostMethod<G, A, R> {
    type Key = G::Key;
    type Argument = A;
    type CallMany = HostCallMany<R>;

    fn call_many(self, silo: &Silo, messages: &[(G::Key, A)]) -> HostCallMany<R> {
        let call = |(key, argument): &(G::Key, A)| {
            silo.hosts().call(self, key, argument.clone(), silo.terms())
        };
        HostCallMany::new(messages.iter().map(call))
    }

    fn call(self, silo: &Silo, key: G::Key, argument: A) -> Ended {
        Box::pin(silo.hosts().call(self, &key, argument, silo.terms()).without_reply())
    }
}
