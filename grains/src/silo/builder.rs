//! Sets a silo up.

use std::any::TypeId;
use std::fmt;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use tower_layer::Layer;
use tower_service::Service;
use warpgrain_bridge::resident::{Limits, Runtime, RuntimeBuilder};
use warpgrain_bridge::{Bridge, Device, Resident};

use super::shutdown::Parts;
use super::{Silo, StartError};
use crate::checkpoint::{Checkpoints, Policy, ResidentOptions};
use crate::config::Config;
use crate::filter::{BoxError, Filters, IncomingCall, Next};
use crate::host::{AnyDirectory, Arbiters, Directory, HostGrain, Hosts, Meter, Site};
use crate::limits::{LARGEST_COUNT, LONGEST_WAIT, MOST_THREADS, Settings};
use crate::observe::Observation;
use crate::reminders::{Reminders, Target};
use crate::state::start_sweeping;
use crate::store::{Store, Timed};
use crate::time::{Time, VirtualClock, to_nanos};
use crate::topics::{Inlet, open_inlets};

/// The grain types and settings of a silo, from [`Silo::builder`].
#[derive(Default)]
#[must_use = "a builder does nothing until `start` is awaited"]
pub struct SiloBuilder {
    settings: Settings,
    device: Device,
    bridge: Option<Bridge>,
    store: Option<Arc<dyn Store>>,
    directories: Vec<(TypeId, Arc<dyn AnyDirectory>)>,
    inlets: Vec<Inlet>,
    targets: Vec<Target>,
    filters: Filters,
    time: Time,
    /// None until a resident type is added.
    residents: Option<RuntimeBuilder>,
    limits: Limits,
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
        self.directories.push((TypeId::of::<G>(), Arc::new(Directory::new(factory))));
        self.inlets.extend(G::inlets());
        self.targets.push(Target::of_host::<G>());
        self
    }

    /// Adds a resident grain type, which is volatile. Its table grows as needed, and cold grains
    /// move to the host's memory when the device has no more room.
    pub fn resident<G: Resident>(mut self) -> Self {
        self.targets.push(Target::of_resident::<G>(G::NAME));
        self.filters.add_resident::<G>();
        self.residents(RuntimeBuilder::grain::<G>)
    }

    /// Adds a resident grain type, with room for so many grains, up to 2³⁰.
    pub fn resident_with_capacity<G: Resident>(self, grains: usize) -> Self {
        self.resident::<G>().residents(|runtime| runtime.grain_with_capacity::<G>(grains))
    }

    /// Adds a resident grain type that is stored, or paged, or collected when idle.
    pub fn resident_with<G: Resident>(mut self, options: ResidentOptions<G>) -> Self {
        self.targets.insert(0, Target::of_resident::<G>(&options.schema.name));
        self.policy.types.push((options.durability, options.schema));
        self.resident::<G>().residents(|runtime| runtime.grain_with::<G>(options.runtime))
    }

    /// Keeps only these bits of each resident key's hash, so that a test can force collisions.
    #[doc(hidden)]
    pub fn hash_mask(self, mask: u64) -> Self {
        self.residents(|runtime| runtime.hash_mask(mask))
    }

    pub(super) fn residents(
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

    /// How long a call may take, unless [`Silo::with_timeout`] says otherwise: 30 seconds.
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
    /// up to 2 GiB on the CPU device. Nothing is taken if no handler sends.
    pub fn queue_bytes(mut self, bytes: usize) -> Self {
        self.limits.queue_bytes = Some(bytes);
        self
    }

    /// The memory for the messages of one round of a step, with the same range and half the default.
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
    pub fn max_activations(mut self, grains: u32) -> Self {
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
    /// the grain dropped as after a panic: 10 minutes from the turn's start.
    pub fn turn_limit(mut self, limit: Duration) -> Self {
        self.settings.turn_limit = limit;
        self
    }

    /// Opens the device, compiles the resident grains for it if there are any, and starts the silo.
    pub async fn start(mut self) -> Result<Silo, StartError> {
        self = self.configured().await?;
        #[cfg(feature = "cluster")]
        if let Some(cluster) = &self.cluster {
            cluster.check()?;
            if self.store.replace(cluster.store()).is_some() {
                return Err(StartError::Cluster(
                    "its store is the cluster's; leave out `store`".into(),
                ));
            }
            self.policy.in_cluster = true;
            self.residents = self.residents.map(RuntimeBuilder::exporting);
        }
        self.check()?;
        let observation = self.observation.prepare()?;
        let arbiters = Arbiters::start(self.settings.threads).await.map_err(StartError::Threads)?;
        // Opening a GPU takes a good part of a second, which the caller's executor should not.
        let open = move || self.bridge.map_or_else(|| Bridge::new(self.device), Ok);
        let bridge = arbiters.clock.runtime().spawn_blocking(open).await;
        let bridge = bridge.unwrap_or_else(|error| resume_unwind(error.into_panic()))?;

        self.limits.call_timeout = self.settings.timeout;
        let runtime = match self.residents {
            Some(mut residents) => {
                if let Time::Virtual(clock) = self.time.clone() {
                    residents = residents.clock(Arc::new(move || to_nanos(clock.now())));
                }
                residents.limits(self.limits).start(&bridge).await?
            }
            // Topics between host grains need no kernel.
            None => {
                Runtime::builder().limits(self.limits).start(&Bridge::new(Device::Cpu)?).await?
            }
        };
        let expiring: Vec<_> = self
            .directories
            .iter()
            .filter_map(|(_, it)| it.collection().zip(it.expire()))
            .collect();
        let clock = arbiters.clock.clone();
        let checkpoints = Checkpoints::new(self.policy, runtime.clone());
        let observed = self.directories.iter().filter(|_| self.observation.period.is_some());
        let meters = Meter::for_each(observed.map(|(_, it)| it.name()));
        let site = Site { clock, runtime, time: self.time, filters: self.filters.build(), meters };
        let store = self.store.map(|store| Timed::new(store, self.settings.timeout));
        let hosts = Hosts::new(arbiters, site, self.settings, self.directories, store);
        let silo = Silo::new(Parts::new(hosts, bridge, Reminders::new(self.targets), checkpoints));
        silo.observer().start(&silo, observation)?;
        #[cfg(feature = "cluster")]
        if let Some(cluster) = self.cluster {
            silo.join(cluster, self.inlets).await?;
            expiring.into_iter().for_each(|(name, expire)| start_sweeping(&silo, name, expire));
            silo.observer().note_started();
            return Ok(silo);
        }
        open_inlets(&silo, self.inlets).await?;
        if let Err(error) = silo.checkpoints().start(silo.hosts()).await {
            // So that the store is free for another try.
            drop(silo.shutdown().await);
            return Err(error);
        }

        // Last, because a reminder that is due calls its grain at once.
        let own = silo.own();
        let load = async move { own.reminders().load(&own).await };
        if let Err(error) = silo.hosts().site.clock.run(load).await {
            drop(silo.shutdown().await);
            return Err(error.into());
        }
        expiring.into_iter().for_each(|(name, expire)| start_sweeping(&silo, name, expire));
        silo.observer().note_started();
        Ok(silo)
    }

    fn check(&self) -> Result<(), StartError> {
        let within = |name: &str, value, most| match value {
            1.. if value <= most => Ok(()),
            _ => Err(StartError::Setting { name: name.to_owned(), value, allowed: 1..=most }),
        };
        within("`threads`", self.settings.threads, MOST_THREADS)?;
        within("`mailbox`", self.settings.mailbox, LARGEST_COUNT)?;
        within("`max_interleaved`", self.settings.interleaved, LARGEST_COUNT)?;
        within("`max_activations`", self.settings.activations as usize, LARGEST_COUNT)?;
        within("`max_timers`", self.settings.timers, LARGEST_COUNT)?;
        self.policy.check(self.store.is_some())?;
        for (place, (id, directory)) in self.directories.iter().enumerate() {
            if self.directories[..place].iter().any(|(earlier, _)| earlier == id) {
                return Err(StartError::Duplicate(directory.name()));
            }
            if let Some(name) = directory.collection() {
                if name.starts_with('$') || name.starts_with("warpgrain.") {
                    return Err(StartError::ReservedName(name));
                }
                if self.store.is_none() {
                    return Err(StartError::NoStore(directory.name()));
                }
                if self.directories[..place]
                    .iter()
                    .any(|(_, other)| other.collection() == Some(name))
                {
                    return Err(StartError::StoredName(name));
                }
            }
            if let Some(workers) = directory.options().workers {
                within(&format!("the `workers` of {}", directory.name()), workers, MOST_THREADS)?;
            }
            if let Some(mailbox) = directory.options().mailbox {
                within(&format!("the `mailbox` of {}", directory.name()), mailbox, LARGEST_COUNT)?;
            }
        }
        Ok(())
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
