//! A handle on a silo, which is also one sender.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use warpgrain_bridge::Bridge;
use warpgrain_bridge::resident::{Runtime, Sender};

use super::shutdown::{Owner, Parts};
use super::{ShutdownError, SiloBuilder};
use crate::host::{self, Hosts};
use crate::limits::LONGEST_WAIT;
use crate::topics::Pumps;

/// A running set of grains. Share it by cloning, with tokio tasks and actix actors alike.
///
/// A handle is one *sender*: its messages to one grain run in the order in which they were sent.
/// A clone is a new sender, and for resident grains a clone for each task is the fastest way.
///
/// When the last handle and reference are dropped, the silo shuts down in the background;
/// [`shutdown`](Self::shutdown) waits for that.
pub struct Silo(Arc<Handle>);

struct Handle {
    parts: Arc<Parts>,
    timeout: Duration,
    /// Made on first use, because a sender takes the lane of the thread that makes it, and clones
    /// are mostly made on one thread for tasks that run on many.
    sender: OnceLock<Sender>,
    /// Grains' own handles have none, or the silo would keep itself alive.
    owner: Option<Arc<Owner>>,
}

impl Silo {
    /// Begins a silo with no grain types.
    pub fn builder() -> SiloBuilder {
        SiloBuilder::default()
    }

    pub(super) fn new(hosts: Hosts, bridge: Bridge) -> Self {
        let timeout = hosts.settings.timeout;
        let parts = Parts::new(hosts, bridge);
        let handle = |owner| {
            Self(Arc::new(Handle { parts: parts.clone(), timeout, sender: OnceLock::new(), owner }))
        };
        parts.hosts.arbiters.serve(|| handle(None));
        handle(Some(Arc::new(Owner(parts.clone()))))
    }

    /// The silo's device, for buffers and kernels.
    pub fn bridge(&self) -> &Bridge {
        &self.0.parts.bridge
    }

    /// The same sender, whose calls fail if they have no reply after `timeout`.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        let timeout = timeout.min(LONGEST_WAIT);
        self.with(timeout, self.own_sender().clone().with_timeout(timeout).into())
    }

    /// Stops the silo for all of its handles.
    ///
    /// Host grains take no new calls from outside. What was already sent runs, with all that it
    /// causes; then each host grain deactivates; then the resident grains stop. Each of the first
    /// two may take this handle's timeout, after which the callers that are left get an error.
    ///
    /// Like [`settle`](Self::settle), it reports failures that had no caller. The shutdown goes on
    /// if this future is dropped, and every call of this method gets the same result.
    pub fn shutdown(&self) -> impl Future<Output = Result<(), ShutdownError>> + Send + use<> {
        self.0.parts.shut_down(self.0.timeout)
    }

    fn with(&self, timeout: Duration, sender: OnceLock<Sender>) -> Self {
        let Handle { parts, owner, .. } = &*self.0;
        Self(Arc::new(Handle { parts: parts.clone(), timeout, sender, owner: owner.clone() }))
    }

    #[inline]
    pub(crate) fn same_sender(&self) -> Self {
        Self(self.0.clone())
    }

    /// The way to resident grains and topics.
    #[inline]
    pub(crate) fn sender(&self) -> Cow<'_, Sender> {
        if host::in_turn() { self.sender_in_turn() } else { Cow::Borrowed(self.own_sender()) }
    }

    #[inline]
    fn own_sender(&self) -> &Sender {
        self.0.sender.get_or_init(|| self.runtime().sender().with_timeout(self.0.timeout))
    }

    /// What a turn sends has the turn's cause, and no more time than the turn's caller gave.
    fn sender_in_turn(&self) -> Cow<'_, Sender> {
        let mut sender = self.own_sender().clone();
        if let Some(cause) = self.hosts().site.cause_of_turn() {
            sender = sender.with_cause(&cause);
        }
        if let Some(deadline) = host::deadline_of_turn() {
            let left = deadline.saturating_duration_since(Instant::now());
            sender = sender.with_timeout(left.min(self.0.timeout));
        }
        Cow::Owned(sender)
    }

    pub(crate) fn hosts(&self) -> &Arc<Hosts> {
        &self.0.parts.hosts
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        &self.hosts().site.runtime
    }

    pub(crate) fn pumps(&self) -> &Pumps {
        &self.0.parts.pumps
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.0.timeout
    }
}

impl Clone for Silo {
    fn clone(&self) -> Self {
        self.with(self.0.timeout, OnceLock::new())
    }
}

impl fmt::Debug for Silo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Silo");
        fields.field("bridge", self.bridge()).field("timeout", &self.0.timeout);
        fields.finish_non_exhaustive()
    }
}
