//! A handle on a silo, which is also one sender.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use warpgrain_bridge::Bridge;

use super::shutdown::{Owner, Parts};
use super::{ShutdownError, SiloBuilder};
use crate::grain::{Grain, GrainRef, IntoKey};
use crate::host::{HostCall, HostGrain, HostMethod, Hosts};

/// A running set of grains. Share it by cloning, with tokio tasks and actix actors alike.
///
/// A handle is one *sender*: its messages to one grain run in the order in which they were sent.
/// A clone is a new sender. When the last handle and reference are dropped, the silo shuts down in
/// the background; [`shutdown`](Self::shutdown) waits for that.
pub struct Silo(Arc<Handle>);

#[derive(Clone)]
struct Handle {
    parts: Arc<Parts>,
    timeout: Duration,
    /// Grains' own handles have none, or the silo would keep itself alive.
    _owner: Option<Arc<Owner>>,
}

impl Silo {
    /// Begins a silo with no grain types.
    pub fn builder() -> SiloBuilder {
        SiloBuilder::default()
    }

    pub(super) fn new(hosts: Hosts, bridge: Bridge) -> Self {
        let timeout = hosts.settings.timeout;
        let parts = Parts::new(hosts, bridge);
        let handle =
            |owner| Self(Arc::new(Handle { parts: parts.clone(), timeout, _owner: owner }));
        parts.hosts.arbiters.serve(|| handle(None));
        handle(Some(Arc::new(Owner(parts.clone()))))
    }

    /// A reference to the grain of type `G` that has `key`, host or resident. This sends nothing:
    /// the grain is activated by its first message.
    #[inline]
    pub fn grain<G: Grain>(&self, key: impl IntoKey<G::Key>) -> GrainRef<G> {
        GrainRef::new(self.same_sender(), key.into_key())
    }

    /// Drops a host grain from memory and removes its stored state, in order with this sender's
    /// other messages to it. Its next message finds a new grain. This does not activate the grain,
    /// so it also works on a state that no longer loads.
    pub fn delete<G: HostGrain>(&self, key: impl IntoKey<G::Key>) -> HostCall<()> {
        self.hosts().call(HostMethod::<G, (), ()>::DELETE, &key.into_key(), (), self.timeout())
    }

    /// The silo's device, for buffers and kernels.
    pub fn bridge(&self) -> &Bridge {
        &self.0.parts.bridge
    }

    /// The same sender, whose calls fail if they have no reply after `timeout`.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self(Arc::new(Handle { timeout, ..(*self.0).clone() }))
    }

    /// Stops the silo for all of its handles.
    ///
    /// New calls are refused at once. Messages that were already sent run, then each host grain
    /// deactivates. Whatever is still running after this handle's timeout is cut off, and its
    /// callers get an error. The shutdown goes on if this future is dropped, and every call of
    /// this method gets the same result.
    pub fn shutdown(&self) -> impl Future<Output = Result<(), ShutdownError>> + Send + use<> {
        self.0.parts.shut_down(self.0.timeout)
    }

    #[inline]
    pub(crate) fn same_sender(&self) -> Self {
        Self(self.0.clone())
    }

    pub(crate) fn hosts(&self) -> &Arc<Hosts> {
        &self.0.parts.hosts
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.0.timeout
    }
}

impl Clone for Silo {
    fn clone(&self) -> Self {
        Self(Arc::new((*self.0).clone()))
    }
}

impl fmt::Debug for Silo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Silo").field("timeout", &self.0.timeout).finish_non_exhaustive()
    }
}
