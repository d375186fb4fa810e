//! What a silo is told before it starts.

use std::any::TypeId;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tower_layer::Layer;
use tower_service::Service;
use warpgrain_bridge::resident::{Limits, Runtime, RuntimeBuilder};
use warpgrain_bridge::{Bridge, Device, DeviceData, GrainType, Resident, Topic};

use crate::config::Config;
use crate::durable::catalog::{Declared, Program};
use crate::durable::options::ResidentOptions;
use crate::durable::resident_state::Policy;
use crate::filter::{BoxError, Filters, IncomingCall, Next};
use crate::host::{AnyDirectory, Directory, HostGrain};
use crate::limits::{LONGEST_WAIT, Settings};
use crate::observe::Observation;
use crate::store::Store;
use crate::time::{Time, VirtualClock};
use crate::timers::{Target, Targets};
use crate::topics::{Inlet, Subscriber};

/// The grain types and settings of a silo, from [`Silo::builder`](super::Silo::builder).
#[derive(Default)]
#[must_use = "a builder does nothing until `start` is awaited"]
pub struct SiloBuilder {
    pub(super) settings: Settings,
    pub(super) device: Device,
    pub(super) bridge: Option<Bridge>,
    pub(crate) store: Option<Arc<dyn Store>>,
    pub(super) directories: Vec<(TypeId, Arc<dyn AnyDirectory>)>,
    pub(super) inlets: Vec<Inlet>,
    pub(super) subscriptions: Vec<crate::topics::Open>,
    pub(super) targets: Targets,
    pub(crate) transactions: Vec<crate::transactions::HostFunction>,
    pub(super) id_lifetime: Option<Duration>,
    pub(super) types: Program,
    pub(super) filters: Filters,
    pub(super) time: Time,
    /// None until there is something to tell it.
    pub(super) residents: Option<RuntimeBuilder>,
    pub(super) has_resident_types: bool,
    pub(super) limits: Limits,
    pub(super) outbox_bytes: Option<usize>,
    pub(super) dead_letter_bytes: Option<usize>,
    pub(super) policy: Policy,
    pub(crate) observation: Observation,
    #[cfg(feature = "cluster")]
    pub(crate) cluster: Option<crate::cluster::Cluster>,
    pub(crate) config: Option<Config>,
}

impl SiloBuilder {
    /// The device for resident grains and kernels: a GPU if there is one, and else the CPU.
    pub fn device(self, device: Device) -> Self {
        Self { device, bridge: None, ..self }
    }

    /// Uses a device that is open already.
    pub fn bridge(self, bridge: Bridge) -> Self {
        Self { bridge: Some(bridge), ..self }
    }

    /// Where durable grains keep their state. The silo lets go of it at shutdown.
    pub fn store(self, store: impl Store) -> Self {
        Self { store: Some(Arc::new(store)), ..self }
    }

    /// Adds a host grain type whose grains start as its default value.
    pub fn grain<G: HostGrain + Default>(self) -> Self {
        self.grain_with::<G>(|_| G::default())
    }

    /// Adds a host grain type whose grains are made from their key by `factory`, which can hand
    /// each one a database pool or an actix address. It runs on the grain's own thread; work that
    /// waits or can fail belongs in the type's `on_activate`.
    ///
    /// ```
    /// use warpgrain::{Silo, grain};
    ///
    /// struct Room {
    ///     title: String,
    /// }
    ///
    /// #[grain(key = u32)]
    /// impl Room {
    ///     fn title(&self) -> String {
    ///         self.title.clone()
    ///     }
    /// }
    ///
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let hotel = String::from("Ritz");
    /// let silo = Silo::builder()
    ///     .grain_with::<Room>(move |number| Room { title: format!("{hotel} {number}") })
    ///     .start()
    ///     .await?;
    /// assert_eq!(silo.grain::<Room>(12).title().await?, "Ritz 12");
    /// # Ok(())
    /// # }
    /// ```
    pub fn grain_with<G: HostGrain>(
        mut self,
        factory: impl Fn(&G::Key) -> G + Send + Sync + 'static,
    ) -> Self {
        let directory = Directory::new(factory);
        self.types.declare(Declared::of_host::<G, G::Key>(G::NAME, directory.durable.as_deref()));
        self.directories.push((TypeId::of::<G>(), Arc::new(directory)));
        self.inlets.extend(G::inlets());
        self.targets.add(Target::of_host::<G>());
        self
    }

    /// Adds a resident grain type, which is volatile. Its table grows as needed, and cold grains
    /// move to the host's memory when the device has no more room.
    pub fn resident<G: Resident>(mut self) -> Self {
        self.has_resident_types = true;
        self.types.declare(Declared::of_resident(GrainType::of::<G>(), G::NAME, None));
        self.targets.add(Target::of_resident::<G>(G::NAME));
        self.filters.add_resident::<G>();
        self.residents(RuntimeBuilder::grain::<G>)
    }

    /// Adds a resident grain type that is stored, has a capacity, or is collected when idle.
    pub fn resident_with<G: Resident>(mut self, options: ResidentOptions<G>) -> Self {
        self.targets.replace(Target::of_resident::<G>(&options.schema.name));
        options.declare_in(&mut self.types);
        self.policy.types.push((options.durability, options.schema));
        self.resident::<G>().residents(|runtime| runtime.grain_with::<G>(options.runtime))
    }

    /// Subscribes grains to a topic from the start, before any stored message or reminder runs. See
    /// [`Silo::subscribe`](super::Silo::subscribe).
    pub fn subscribe<M: 'static, K: 'static, R: DeviceData>(
        mut self,
        topic: &Topic<M, K, R>,
        subscriber: Subscriber<M, K, R>,
    ) -> Self {
        let topic = topic.clone();
        self.subscriptions.push(Box::new(move |silo| {
            Box::pin(async move { subscriber.subscribe(&silo, &topic).await.map(drop) })
        }));
        self
    }

    /// Lets the silo keep and read [`NamedStream`](crate::NamedStream)s, which needs a store. Each stream is
    /// a durable host grain, so in a cluster all nodes with host types need this.
    pub fn named_streams(self) -> Self {
        self.grain::<crate::topics::Journal>()
    }

    /// Keeps only these bits of each resident key's hash, so that a test can force collisions.
    #[doc(hidden)]
    pub fn hash_mask(self, mask: u64) -> Self {
        self.residents(|runtime| runtime.hash_mask(mask))
    }

    pub(crate) fn residents(
        mut self,
        change: impl FnOnce(RuntimeBuilder) -> RuntimeBuilder,
    ) -> Self {
        self.residents = Some(change(self.residents.unwrap_or_else(Runtime::builder)));
        self
    }

    /// Puts a tower layer around the turns of grains; see [`filter`](crate::filter). The first
    /// layer is the outermost. Its service is cloned for each call.
    pub fn layer<L>(mut self, layer: L) -> Self
    where
        L: Layer<Next> + Send + Sync + 'static,
        L::Service: Service<IncomingCall, Response = (), Error: Into<BoxError>, Future: Send>,
        L::Service: Clone + Send + Sync + 'static,
    {
        self.filters.push(layer);
        self
    }

    /// Lets calls to a resident type pass no filter, so that they are as fast as in a silo without
    /// any.
    pub fn unfiltered<G: Resident>(mut self) -> Self {
        self.filters.exempt::<G>();
        self
    }

    /// Makes timers, reminders, idle collection, expiry and checkpoints go by a clock that a test
    /// moves.
    pub fn clock(self, clock: VirtualClock) -> Self {
        Self { time: Time::Virtual(clock), ..self }
    }

    /// How long a call may take, unless [`with_timeout`](super::Silo::with_timeout) says otherwise:
    /// 30 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = timeout.min(LONGEST_WAIT);
        self
    }

    /// How long a full subscriber on the host may take nothing before those who wait for it fail as
    /// overloaded: 5 seconds.
    pub fn stall_timeout(mut self, timeout: Duration) -> Self {
        self.limits.stall_timeout = timeout.min(LONGEST_WAIT);
        self
    }

    /// The memory for messages between resident grains, from 64 KiB to 64 GiB: 1/32 of a GPU's, or
    /// up to 256 MiB on the CPU device. Nothing is taken if no handler sends.
    pub fn queue_bytes(mut self, bytes: usize) -> Self {
        self.limits.queue_bytes = Some(bytes);
        self
    }

    /// The host's memory for resident grains' messages that outgrow the device's queues: 1 GiB. Past it,
    /// turns that send fail.
    pub fn spill_bytes(mut self, bytes: usize) -> Self {
        self.limits.spill_bytes = bytes;
        self
    }

    /// What stored messages may weigh while they wait for their turns: 256 MiB, where each record counts
    /// 512 bytes more. Past half of it callers wait, and past all of it turns that send fail.
    pub fn outbox_bytes(self, bytes: usize) -> Self {
        Self { outbox_bytes: Some(bytes), ..self }
    }

    /// What [dead letters](super::Silo::dead_letters) may weigh: 256 MiB. Past it the silo admits nothing
    /// from outside that could add to them.
    pub fn dead_letter_bytes(self, bytes: usize) -> Self {
        Self { dead_letter_bytes: Some(bytes), ..self }
    }

    /// The memory for the messages of one round of a step, from 64 KiB to 64 GiB: 1/64 of a GPU's, or up
    /// to 1 GiB on the CPU device. A step's offers have as much.
    pub fn step_bytes(mut self, bytes: usize) -> Self {
        self.limits.step_bytes = Some(bytes);
        self
    }

    /// How many actix arbiters run host grains: one for each core.
    pub fn threads(mut self, threads: usize) -> Self {
        self.settings.threads = threads;
        self
    }

    /// How many messages a host grain's mailbox holds before senders wait, unless
    /// `#[grain(mailbox = …)]` says otherwise: 1,024.
    pub fn mailbox(mut self, messages: usize) -> Self {
        self.settings.mailbox = messages;
        self
    }

    /// How many reentrant turns one host grain runs at once: 16,384.
    pub fn max_interleaved(mut self, turns: usize) -> Self {
        self.settings.interleaved = turns;
        self
    }

    /// How many host grains may be in memory: 4,000,000. A message to one more is refused.
    pub fn max_activations(mut self, grains: usize) -> Self {
        self.settings.activations = grains;
        self
    }

    /// How many timers each activation may have, and the silo itself: 1,048,576. One more is
    /// [refused](crate::Timer::refusal).
    pub fn max_timers(mut self, timers: usize) -> Self {
        self.settings.timers = timers;
        self
    }

    /// How long a host grain's turn may go on with no caller waiting, before it is abandoned and
    /// the grain dropped as after a panic: 10 minutes from the turn's start. A turn that blocks its
    /// thread for so long makes the silo [`Health::Blocked`](crate::Health::Blocked).
    pub fn turn_limit(mut self, limit: Duration) -> Self {
        self.settings.turn_limit = limit;
        self
    }
}

impl fmt::Debug for SiloBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let grains: Vec<_> = self.directories.iter().map(|(_, grain)| grain.name()).collect();
        f.debug_struct("SiloBuilder")
            .field("grains", &grains)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
