//! A handle on a silo, which is also one sender.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use warpgrain_bridge::resident::{Runtime, Sender};
use warpgrain_bridge::{Bridge, CallErrorKind, Overload};

use super::SiloBuilder;
use super::shutdown::{Owner, Parts};
use crate::durable::catalog::Catalog;
use crate::durable::resident_state::Checkpoints;
use crate::envelope::RequestContext;
use crate::error::ShutdownError;
use crate::filter::Door;
use crate::host::outgoing::{self, Route};
use crate::host::{self, Hosts, Terms};
use crate::limits::LONGEST_WAIT;
use crate::observe::Observer;
use crate::router::Source;
use crate::timers::Reminders;
use crate::topics::Topics;

/// A running set of grains. Share it by cloning, with tokio tasks and actix actors alike.
///
/// A handle is one *sender*: its messages to one grain run in the order in which they were sent.
/// A clone is a new sender, and for resident grains a clone for each task is the fastest way.
///
/// When the last handle and reference are dropped, the silo shuts down in the background;
/// [`shutdown`](Self::shutdown) waits for that.
pub struct Silo(Arc<Handle>);

// Each call counts a reference, and clones that lie side by side go to different threads.
#[repr(align(128))]
struct Handle {
    parts: Arc<Parts>,
    terms: Terms,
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

    pub(super) fn new(parts: Arc<Parts>) -> Self {
        parts.hosts.arbiters.serve(|| Self::fresh(&parts, None, true));
        Self::fresh(&parts, Some(Arc::new(Owner(parts.clone()))), true)
    }

    fn fresh(parts: &Arc<Parts>, owner: Option<Arc<Owner>>, filtered: bool) -> Self {
        let timeout = parts.hosts.settings.timeout;
        let door = parts.hosts.site.filters.as_ref().filter(|_| filtered).map(|_| Door::default());
        let terms = Terms {
            timeout,
            request: RequestContext::default(),
            filtered,
            door,
            unfinished: Default::default(),
        };
        Self(Arc::new(Handle { parts: parts.clone(), terms, sender: OnceLock::new(), owner }))
    }

    /// The silo's device, for buffers and kernels.
    pub fn bridge(&self) -> &Bridge {
        &self.0.parts.bridge
    }

    /// The same sender, whose calls fail if they have no reply after `timeout`.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        let timeout = timeout.min(LONGEST_WAIT);
        self.with(
            Terms { timeout, ..self.0.terms.clone() },
            self.own_sender().clone().with_timeout(timeout).into(),
        )
    }

    /// The same sender, whose messages to host grains carry this value in their
    /// [`RequestContext`], beside any that it has already.
    #[must_use]
    pub fn with_request(&self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let mut terms = self.0.terms.clone();
        terms.request.insert(name, value);
        self.with(terms, self.own_sender().clone().into())
    }

    /// Stops the silo for all of its handles.
    ///
    /// Grains take no new calls from outside. What was already sent runs, with all that it
    /// causes; after two seconds, messages that can be stored are kept for the next start instead.
    /// Then host grains deactivate, and last the resident grains stop and are stored. The running and
    /// the deactivating may each take this handle's timeout, after which the remaining callers get an error.
    ///
    /// Like [`settle`](Self::settle), it reports failures that had no caller. The shutdown goes on
    /// if this future is dropped, and every call of this method gets the same result.
    ///
    /// The shutdown waits for the running turns, so a turn that awaits it gets
    /// [`ShutdownError::InTurn`] at once.
    pub fn shutdown(&self) -> impl Future<Output = Result<(), ShutdownError>> + Send + use<> {
        let stopped = self.0.parts.shut_down(self.0.terms.timeout);
        let site = Arc::downgrade(&self.hosts().site);
        Box::pin(async move {
            let in_turn = site.upgrade().is_some_and(|site| site.cause_of_turn().is_some());
            if in_turn { Err(ShutdownError::InTurn) } else { stopped.await }
        }) as BoxFuture<'static, _>
    }

    fn with(&self, terms: Terms, sender: OnceLock<Sender>) -> Self {
        let Handle { parts, owner, .. } = &*self.0;
        Self(Arc::new(Handle { parts: parts.clone(), terms, sender, owner: owner.clone() }))
    }

    /// A sender for the silo's own tasks. It passes no filter, and does not keep the silo alive.
    pub(crate) fn own(&self) -> Self {
        Self::fresh(&self.0.parts, None, false)
    }

    pub(crate) fn downgrade(&self) -> WeakSilo {
        WeakSilo(Arc::downgrade(&self.0.parts))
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
        self.0.sender.get_or_init(|| self.runtime().sender().with_timeout(self.0.terms.timeout))
    }

    /// This handle's sender, if it has been made.
    pub(crate) fn used_sender(&self) -> Option<Sender> {
        self.0.sender.get().cloned()
    }

    /// What a turn sends has the turn's cause, and no more time than the turn's caller gave.
    fn sender_in_turn(&self) -> Cow<'_, Sender> {
        let mut sender = self.own_sender().clone();
        if let Some(cause) = self.hosts().site.cause_of_turn() {
            sender = sender.with_cause(&cause);
        }
        if host::in_recovered_turn() {
            sender = sender.recovered();
        }
        if let Some(deadline) = host::deadline_of_turn() {
            let left = deadline.saturating_duration_since(Instant::now());
            sender = sender.with_timeout(left.min(self.0.terms.timeout));
        }
        Cow::Owned(sender)
    }

    pub(crate) fn hosts(&self) -> &Arc<Hosts> {
        &self.0.parts.hosts
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        &self.hosts().site.runtime
    }

    #[inline]
    pub(crate) fn outbox(&self) -> &Arc<crate::durable::outbox::Outbox> {
        &self.hosts().site.outbox
    }

    #[inline]
    pub(crate) fn transactions(&self) -> &crate::transactions::Transactions {
        &self.hosts().site.transactions
    }

    /// Whether a message to a resident grain or a topic is turned away, since the silo shuts down and no
    /// turn sends it.
    #[inline]
    fn is_closed_to_caller(&self) -> bool {
        !self.hosts().is_serving() && !host::in_turn()
    }

    /// Why a call to those is turned away, if it is.
    #[inline]
    pub(crate) fn refusal_of_call(&self, route: impl FnOnce() -> Route) -> Option<CallErrorKind> {
        match self.is_closed_to_caller() {
            true => Some(CallErrorKind::ShutDown),
            false => outgoing::would_pass(route).then_some(CallErrorKind::BehindUnsaved),
        }
    }

    /// Why a one-way message to those is turned away, if it is.
    #[inline]
    pub(crate) fn refusal_of_sends(&self) -> Option<CallErrorKind> {
        let has_no_room = || self.outbox().backlog.has_too_many_dead() && !host::in_turn();
        match self.is_closed_to_caller() {
            true => Some(CallErrorKind::ShutDown),
            false => has_no_room().then_some(CallErrorKind::Overloaded(Overload::DeadLetters)),
        }
    }

    #[inline]
    pub(crate) fn topics(&self) -> &Arc<Topics> {
        &self.0.parts.topics
    }

    /// What stands behind a batch that this handle sends now.
    pub(crate) fn source(&self) -> Source {
        let (site, deadline) = (&self.hosts().site, self.terms().deadline());
        let cause = site.cause_of_turn();
        let (from_turn, cause) = (cause.is_some(), cause.or_else(|| Some(site.runtime.cause())));
        Source { deadline, cause, from_turn, sender: Some(self.sender().into_owned()) }
    }

    pub(crate) fn checkpoints(&self) -> &Checkpoints {
        &self.0.parts.checkpoints
    }

    pub(crate) fn catalog(&self) -> &Arc<Catalog> {
        &self.0.parts.catalog
    }

    pub(crate) fn observer(&self) -> &Observer {
        &self.0.parts.observer
    }

    pub(crate) fn reminders(&self) -> &Arc<Reminders> {
        &self.0.parts.reminders
    }

    pub(crate) fn device_timers(&self) -> &crate::timers::DeviceTimers {
        &self.0.parts.device_timers
    }

    pub(crate) fn jobs(&self) -> &crate::job::Jobs {
        &self.0.parts.jobs
    }

    pub(crate) fn terms(&self) -> &Terms {
        &self.0.terms
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.0.terms.timeout
    }
}

/// A way back to a silo, for a part that the silo owns.
pub(crate) struct WeakSilo(std::sync::Weak<Parts>);

impl WeakSilo {
    pub fn upgrade(&self) -> Option<Silo> {
        Some(Silo::fresh(&self.0.upgrade()?, None, false))
    }
}

#[cfg(feature = "cluster")]
impl Silo {
    /// The silo's part in its cluster, if it has one.
    #[inline]
    pub(crate) fn node(&self) -> Option<&Arc<crate::cluster::Node>> {
        self.0.parts.node.get()
    }

    /// The jobs of that node.
    pub(crate) fn services(&self) -> Option<&Arc<crate::cluster::Services>> {
        self.0.parts.services.get()
    }

    /// The services come first, so that whoever finds the node finds them too.
    pub(crate) fn set_node(&self, services: &Arc<crate::cluster::Services>) {
        let (node, topics) = (&services.node, self.topics());
        let (all, own) = (Arc::downgrade(services), Arc::downgrade(node));
        self.0.parts.services.get_or_init(|| services.clone());
        topics.peers.get_or_init(|| all);
        topics.router.nodes.get_or_init(|| own.clone());
        self.hosts().node.get_or_init(|| own);
        self.0.parts.node.get_or_init(|| node.clone());
    }
}

impl Clone for Silo {
    fn clone(&self) -> Self {
        self.with(self.0.terms.for_new_sender(), OnceLock::new())
    }
}

impl fmt::Debug for Silo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Silo");
        fields.field("bridge", self.bridge()).field("timeout", &self.0.terms.timeout);
        fields.finish_non_exhaustive()
    }
}
