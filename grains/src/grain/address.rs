//! One grain as seen from one sender: what stands behind a reference's methods.

use warpgrain_bridge::resident::{Call, Sending};
use warpgrain_bridge::{Caller, DeviceData, Method, Resident};

use super::{Flight, Grain, resident};
use crate::host::{HostCall, HostCaller, HostGrain, HostMethod, HostSend};
use crate::silo::Silo;

/// Carries calls to one grain.
pub struct Address<G: Grain> {
    pub(super) silo: Silo,
    pub(super) key: G::Key,
}

/// Carries one-way messages to one grain.
pub struct OneWay<G: Grain>(pub(super) Address<G>);

/// Carries calls with an id to one grain.
pub struct Once<G: Grain>(pub(super) Address<G>, pub(super) String);

impl<G: Grain> Clone for Address<G> {
    fn clone(&self) -> Self {
        Self { silo: self.silo.same_sender(), key: self.key.clone() }
    }
}

impl<G: HostGrain> HostCaller<G> for Address<G> {
    type Call<R: Send + 'static> = HostCall<R>;

    fn call<A: Send + 'static, R: Send + 'static>(
        &self,
        method: HostMethod<G, A, R>,
        argument: A,
    ) -> HostCall<R> {
        self.silo.hosts().call(method, &self.key, argument, self.silo.terms())
    }
}

impl<G: HostGrain> HostCaller<G> for OneWay<G> {
    type Call<R: Send + 'static> = HostSend;

    fn call<A: Send + 'static, R: Send + 'static>(
        &self,
        method: HostMethod<G, A, R>,
        argument: A,
    ) -> HostSend {
        let Address { silo, key } = &self.0;
        silo.hosts().send(method, key, argument, silo.terms())
    }
}

impl<G: Resident> Caller<G> for Address<G> {
    type Call<R: DeviceData> = Flight<Call<R>>;

    #[inline]
    fn call<A: DeviceData, R: DeviceData>(
        &self,
        method: Method<G, A, R>,
        argument: A,
    ) -> Flight<Call<R>> {
        resident::call(&self.silo, method, self.key.clone(), argument)
    }
}

impl<G: Resident> Caller<G> for OneWay<G> {
    type Call<R: DeviceData> = Flight<Sending>;

    #[inline]
    fn call<A: DeviceData, R: DeviceData>(
        &self,
        method: Method<G, A, R>,
        argument: A,
    ) -> Flight<Sending> {
        resident::send(&self.0.silo, method, &self.0.key, argument)
    }
}

impl<G: HostGrain> HostCaller<G> for Once<G> {
    type Call<R: Send + 'static> = HostCall<R>;

    fn call<A: Send + 'static, R: Send + 'static>(
        &self,
        method: HostMethod<G, A, R>,
        argument: A,
    ) -> HostCall<R> {
        let Self(Address { silo, key }, id) = self;
        silo.hosts().call_once(id, (method, key, argument), silo.terms())
    }
}

impl<G: Resident> Caller<G> for Once<G> {
    type Call<R: DeviceData> = Flight<Call<R>>;

    fn call<A: DeviceData, R: DeviceData>(
        &self,
        method: Method<G, A, R>,
        argument: A,
    ) -> Flight<Call<R>> {
        let Self(Address { silo, key }, id) = self;
        crate::transactions::call_once(silo, id, method, (key.clone(), argument))
    }
}
