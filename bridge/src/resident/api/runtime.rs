//! The handle of a running runtime.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use futures::future::BoxFuture;
use warpgrain_kernels::grain::{DeviceKey, Method, Resident, Table, Topic};
use warpgrain_kernels::layout::DeviceData;

use super::health;
use super::method_id::MethodId;
use super::subscription::{host_route, open_queue};
use super::table::{self, TableError};
use crate::resident::api::deliveries::Deliveries;
use crate::resident::api::queue_handle::QueueHandle;
use crate::resident::failures::{Loss, Stats};
use crate::resident::generations::Cause;
use crate::resident::hub::{Hub, Owner};
use crate::resident::lane::Request;
use crate::resident::memory::home::home;
use crate::resident::memory::words;
use crate::resident::port::{Door, Port};
use crate::resident::settle::{self, SettleError};
use crate::resident::step::{self, Step, Wanted};
use crate::resident::subscribers::QueueOptions;
use crate::resident::{RuntimeBuilder, Sender, Subscriber, Subscription};
use crate::topic::types::{checked_types, types_of};
use crate::topic::{BuiltRegistry, TopicError};
use crate::{Bridge, CallError, CallErrorKind, Outcome};

/// Resident grains and their topics, running on one device. Clones share it.
///
/// When the last clone, [`Sender`] and call are dropped, it stops, and its grains are gone.
#[derive(Clone)]
pub struct Runtime {
    /// One for each lane.
    ports: Arc<[Arc<Door>]>,
}

impl Runtime {
    /// A builder without grain types.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::new()
    }

    pub(crate) fn new(hub: Arc<Hub>) -> Self {
        let owner = Arc::new(Owner(hub.clone()));
        let port = |index| Door::new(Port::new(hub.clone(), index, Some(owner.clone())));
        Self { ports: (0..hub.lanes.len()).map(port).collect() }
    }

    #[inline]
    pub(crate) fn hub(&self) -> &Arc<Hub> {
        &self.ports[0].hub
    }

    /// The device that it runs on.
    pub fn bridge(&self) -> &Bridge {
        self.hub().bridge()
    }

    /// A new sender. Making one costs next to nothing.
    #[inline]
    pub fn sender(&self) -> Sender {
        let (before, from_home) = self.ports.split_at(home() % self.ports.len());
        // Senders that are made on one thread often go on on several.
        let doors = || from_home.iter().chain(before);
        let unused = doors().find(|door| Arc::strong_count(door) == 1);
        let quiet = unused.or_else(|| doors().find(|door| !door.lane().is_streaming()));
        Sender::new(quiet.unwrap_or(&from_home[0]))
    }

    /// Subscribes to a topic, or by a wildcard to all topics of the same types below a prefix.
    /// Every publish that starts after this returns is delivered.
    ///
    /// A subscriber that matches a topic through several subscriptions gets each message once.
    pub async fn subscribe<M: DeviceData, K: DeviceKey, R: DeviceData>(
        &self,
        topic: &Topic<M, K, R>,
        subscriber: Subscriber<M, K, R>,
    ) -> Result<Subscription, TopicError> {
        let subscription = self.subscribe_now(topic, subscriber)?;
        self.hub().apply_routing(Vec::new()).await;
        Ok(subscription)
    }

    /// The same, but in force only once [`routing_applied`](Self::routing_applied) has ended.
    #[doc(hidden)]
    pub fn subscribe_now<M: DeviceData, K: DeviceKey, R: DeviceData>(
        &self,
        topic: &Topic<M, K, R>,
        subscriber: Subscriber<M, K, R>,
    ) -> Result<Subscription, TopicError> {
        let (hub, name) = (self.hub(), topic.name());
        hub.retire_names();
        let (wanted, high_priority) = (subscriber.wanted(hub, name)?, subscriber.high_priority);
        let number =
            hub.routing.subscribe(name, wanted, high_priority, &|it| open_queue(hub, it))?;
        Ok(Subscription::new(hub, number))
    }

    /// A stream for [`Subscriber::host`], with no subscription yet.
    pub fn host_subscriber<M: DeviceData, K: DeviceKey, R: DeviceData>(
        &self,
        options: QueueOptions,
    ) -> Result<Deliveries<M, K, R>, TopicError> {
        let (hub, types) = (self.hub(), checked_types(types_of::<M, K, R>())?);
        let queue = hub.hosts.open((options, Some((K::SIZE, M::SIZE)), None), true)?;
        let (own, route) = (hub.clone(), host_route(&queue, types));
        let deliveries =
            Deliveries::of_data(QueueHandle { hub: hub.clone(), queue }).owned(0, move || {
                if own.routing.unsubscribe_all(&route) {
                    own.retire_names();
                    own.executor().routing_changed();
                }
            });
        if hub.status.is_closed() { Err(TopicError::ShutDown) } else { Ok(deliveries) }
    }

    /// Subscribes a new stream to a topic, until the stream is dropped.
    pub async fn subscribe_host<M: DeviceData, K: DeviceKey, R: DeviceData>(
        &self,
        topic: &Topic<M, K, R>,
        options: QueueOptions,
    ) -> Result<Deliveries<M, K, R>, TopicError> {
        let deliveries = self.host_subscriber(options)?;
        self.subscribe(topic, Subscriber::host(&deliveries)).await?;
        Ok(deliveries)
    }

    /// Makes a routing entry, and returns the `queue_index` that selects it in a registry that is
    /// built by hand.
    pub fn add_route<M: DeviceData, K: DeviceKey, R: DeviceData>(
        &self,
        subscriber: &Subscriber<M, K, R>,
    ) -> Result<u16, TopicError> {
        let hub = self.hub();
        hub.routing.pin(subscriber.wanted(hub, "of the route")?, &|it| open_queue(hub, it))
    }

    /// Replaces all subscriptions with those of a registry, whose queue indices come from
    /// [`add_route`](Self::add_route). Each topic takes the types of its routes.
    pub async fn install(&self, registry: BuiltRegistry) -> Result<(), TopicError> {
        let hub = self.hub();
        if !registry.bridge().is(hub.bridge()) {
            return Err(TopicError::OtherBridge);
        }
        hub.apply_routing(hub.routing.install(registry)?).await;
        Ok(())
    }

    /// Replaces a shared table, and returns the number of the new version, counted from 1. Each
    /// turn sees one whole version, and every turn that starts after this returns sees this one or
    /// a later one.
    pub async fn set_table<T: DeviceData>(
        &self,
        table: Table<T>,
        rows: Vec<T>,
    ) -> Result<u64, TableError> {
        table::set(self.hub(), table, rows).await
    }

    /// Runs a method, which may take the step's number, on every grain of its type that has
    /// been activated and does not rest. What those turns send runs after all of them, and before this returns.
    ///
    /// A grain gets those messages ordered by their senders' types and keys' bytes, so the same program
    /// gives the same bits in every run. If any turn fails, the step still runs to its end, the first
    /// error is returned, and [`settle`](Self::settle) reports the others.
    pub async fn step<G: Resident, N: crate::resident::StepNumber, R: DeviceData>(
        &self,
        method: Method<G, N, R>,
    ) -> Result<Step<G::Key, R>, CallError> {
        self.run_steps(method, vec![0; N::SIZE / 4], None).await
    }

    /// As [`step`](Self::step), for a method that takes an argument after the step's number.
    pub async fn step_with<G: Resident, A: DeviceData, R: DeviceData>(
        &self,
        method: Method<G, (u64, A), R>,
        argument: A,
    ) -> Result<Step<G::Key, R>, CallError> {
        self.run_steps(method, words::of(&(0_u64, argument)), None).await
    }

    /// Runs `most` [steps](Self::step), or fewer if all grains rest or a turn fails, and gives the last. The device
    /// goes from one to the next by itself. Each has its own deadline, and none begins long after this is dropped.
    pub async fn steps<G: Resident, N: crate::resident::StepNumber, R: DeviceData>(
        &self,
        method: Method<G, N, R>,
        most: u64,
    ) -> Result<Step<G::Key, R>, CallError> {
        self.run_steps(method, vec![0; N::SIZE / 4], Some(most)).await
    }

    /// As [`steps`](Self::steps), for a method that takes an argument after the step's number.
    pub async fn steps_with<G: Resident, A: DeviceData, R: DeviceData>(
        &self,
        method: Method<G, (u64, A), R>,
        argument: A,
        most: u64,
    ) -> Result<Step<G::Key, R>, CallError> {
        self.run_steps(method, words::of(&(0_u64, argument)), Some(most)).await
    }

    async fn run_steps<G: Resident, A: DeviceData, R: DeviceData>(
        &self,
        method: Method<G, A, R>,
        argument: Vec<u32>,
        most: Option<u64>,
    ) -> Result<Step<G::Key, R>, CallError> {
        step::steps(self.hub(), Wanted { method: self.number_of(method)?, argument, most }).await
    }

    /// Waits for all messages sent so far and all that they cause, but not for later ones. Then
    /// reports the failures that had no caller.
    pub async fn settle(&self) -> Result<(), SettleError> {
        self.settle_within(self.hub().plan.limits.call_timeout).await
    }

    /// As [`settle`](Self::settle), with another deadline.
    pub fn settle_within(&self, timeout: Duration) -> BoxFuture<'_, Result<(), SettleError>> {
        Box::pin(async move { self.hub().report(self.drained(timeout).await) })
    }

    /// The first half of that, for a cluster.
    #[doc(hidden)]
    pub async fn begin_settling(
        &self,
        timeout: Duration,
    ) -> Result<settle::Settling, CallErrorKind> {
        let begun = settle::within(timeout, settle::Settling::begin(self.hub().clone()));
        self.hub().run(begun).await.flatten()
    }

    /// As [`settle_within`](Self::settle_within), but it takes and reports no failures.
    #[doc(hidden)]
    pub async fn drained(&self, timeout: Duration) -> Result<(), CallErrorKind> {
        self.hub().run(settle::drain(self.hub().clone(), timeout)).await.flatten()
    }

    /// Waits until every message that a [`Sender`] has sent so far has its outcome. None gets
    /// one while the runtime is paused.
    #[doc(hidden)]
    pub async fn lanes_drained(&self) {
        self.hub().lanes_drained(Request::is_from_user).await;
    }

    /// Starts work on the host that [`settle`](Self::settle) waits for.
    #[inline]
    #[doc(hidden)]
    pub fn cause(&self) -> Cause {
        self.hub().generations.cause_in(self.hub().generations.current())
    }

    /// How many messages have been lost, and how.
    pub fn stats(&self) -> BoxFuture<'_, Result<Stats, CallError>> {
        Box::pin(async move {
            let unheard = self.hub().run(health::unheard(self.hub().clone())).await.flatten();
            let unheard =
                unheard.map_err(|kind| CallError::new(kind, Outcome::DidNotRun, "stats"))?;
            Ok(self.hub().failures.stats(unheard))
        })
    }

    /// Each grain type's name, and how many turns it has taken, failed ones too. The counts may lag
    /// by 10 ms. Asking never wakes the device.
    pub fn turns(&self) -> Vec<(&'static str, u64)> {
        let grains = self.hub().program.grains.iter().enumerate();
        grains.map(|(number, entry)| (entry.grain.name, self.hub().engines.turns(number))).collect()
    }

    /// Each loss from now on.
    pub fn losses(&self) -> impl Stream<Item = Loss> + Send + Unpin + use<> {
        self.hub().failures.watch()
    }

    /// Refuses new messages, waits for those in flight for up to
    /// [`shutdown_timeout`](crate::resident::Limits::shutdown_timeout), and leaves the device.
    pub fn shutdown(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.drain(Duration::MAX).await;
            self.hub().close(CallErrorKind::ShutDown);
            self.hub().executor().stopped().await;
        })
    }

    /// The first half of [`shutdown`](Self::shutdown), after which a last snapshot can be taken. It
    /// waits no longer than `most` either.
    #[doc(hidden)]
    pub async fn drain(&self, most: Duration) {
        let hub = self.hub();
        if hub.lanes.iter().filter(|lane| lane.refuse_users()).count() == 0 {
            return;
        }
        self.resume();
        let settle = || self.drained(hub.plan.limits.shutdown_timeout.min(most));
        let mut drained = settle().await;
        if drained.is_ok() && self.deactivate_all().await {
            drained = settle().await;
        }
        if let Err(kind) = drained {
            tracing::warn!("shutting down with messages in flight: {kind}");
        }
    }

    fn number_of<G: Resident, A: DeviceData, R: DeviceData>(
        &self,
        method: Method<G, A, R>,
    ) -> Result<usize, CallError> {
        let number = MethodId::of(method).number(&self.hub().program);
        let kind = self.hub().status.failure().unwrap_or(CallErrorKind::Unregistered);
        let number = number.filter(|_| kind == CallErrorKind::Unregistered);
        number.ok_or_else(|| CallError::new(kind, Outcome::DidNotRun, G::NAME))
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let grains: Vec<_> = self.hub().program.grains.iter().map(|it| it.grain.name).collect();
        f.debug_struct("Runtime").field("bridge", self.bridge()).field("grains", &grains).finish()
    }
}
