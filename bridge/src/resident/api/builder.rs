//! Starting a runtime.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use futures::future::BoxFuture;
use warpgrain_kernels::grain::{GrainType, Resident, TopicInfo, TransactionType, TypeInfo};
use warpgrain_kernels::runtime::limits::MAX_GRAINS;
use warpgrain_kernels::runtime::{Program, ProgramError, TransactionEntry};

use crate::resident::executor::{Built, cpu};
use crate::resident::hub::Hub;
use crate::resident::limits::Limits;
use crate::resident::plan::{Clock, Plan};
use crate::resident::routing::Routing;
use crate::resident::{GrainOptions, Runtime, off_thread};
use crate::topic::TopicError;
use crate::topic::types::{Types, checked_types};
use crate::{Bridge, DeviceError};

/// Says which grain types a [`Runtime`] has.
#[derive(Clone)]
#[must_use]
pub struct RuntimeBuilder {
    types: Vec<(GrainType, GrainOptions)>,
    transactions: Vec<TransactionType>,
    limits: Limits,
    hash_mask: u64,
    clock: Option<Clock>,
    falls_back: bool,
    has_outputs: bool,
    in_shards: bool,
    paused: bool,
}

impl fmt::Debug for RuntimeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let grains: Vec<_> = self.types.iter().map(|(grain, _)| grain.name).collect();
        f.debug_struct("RuntimeBuilder").field("grains", &grains).finish_non_exhaustive()
    }
}

/// Why a runtime did not start.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The grain types cannot run, or not together.
    #[error(transparent)]
    Program(#[from] ProgramError),
    /// A handler publishes to a topic that cannot be used.
    #[error(transparent)]
    Topic(#[from] TopicError),
    /// The device did not take the runtime.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// A grain type has timers, takes events or deletes its grains.
    #[error(
        "`{0}` has timers, takes events or deletes itself, which needs a `Silo`; start one in the place of this `Runtime`"
    )]
    NeedsSilo(&'static str),
    /// A transaction's grain types cannot be in one.
    #[error("the transaction `{0}` {1}")]
    Transaction(&'static str, String),
    /// A setting is out of range.
    #[error("{setting} is {value}; choose from {least} to {most}")]
    #[non_exhaustive]
    Setting {
        /// Which setting.
        setting: String,
        /// Its value.
        value: usize,
        /// The least that is allowed.
        least: usize,
        /// The most that is allowed.
        most: usize,
    },
}

impl RuntimeBuilder {
    pub(crate) fn new() -> Self {
        let (types, limits, clock, falls_back, has_outputs, in_shards, paused) = Default::default();
        Self {
            types,
            transactions: Vec::new(),
            limits,
            hash_mask: u64::MAX,
            clock,
            falls_back,
            has_outputs,
            in_shards,
            paused,
        }
    }

    /// Adds a grain type, with the default [`GrainOptions`] unless it has been added before.
    pub fn grain<G: Resident>(self) -> Self {
        let known = self.types.iter().find(|(known, _)| known.state == TypeInfo::of::<G>());
        let options = known.map(|(_, options)| *options).unwrap_or_default();
        self.grain_with::<G>(options)
    }

    /// Adds a grain type, with room on the device for so many grains, and no more anywhere.
    pub fn grain_with_capacity<G: Resident>(self, grains: usize) -> Self {
        self.grain_with::<G>(GrainOptions::new().capacity(grains))
    }

    /// Adds a grain type, or replaces its options.
    pub fn grain_with<G: Resident>(mut self, options: GrainOptions) -> Self {
        let grain = GrainType::of::<G>();
        match self.types.iter_mut().find(|(known, _)| known.state == grain.state) {
            Some((_, chosen)) => *chosen = options,
            None => self.types.push((grain, options)),
        }
        self
    }

    /// Adds a transaction over its grain types.
    #[doc(hidden)]
    pub fn transaction(mut self, transaction: TransactionType) -> Self {
        if self.transactions.iter().all(|known| known.id != transaction.id) {
            self.transactions.push(transaction);
        }
        self
    }

    /// Replaces the clock of `Turn::now`, which gives nanoseconds since the Unix epoch. A GPU reads
    /// it whenever a message is sent from the host.
    #[doc(hidden)]
    pub fn clock(self, clock: Arc<dyn Fn() -> u64 + Send + Sync>) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Keeps the runtime's handles and subscriptions after its GPU fails, for
    /// [`Runtime::go_on_with_cpu`].
    #[doc(hidden)]
    pub fn fall_back_to_cpu(self, falls_back: bool) -> Self {
        Self { falls_back, ..self }
    }

    /// Says that somebody takes the runtime's outputs. Otherwise failures are only reported.
    #[doc(hidden)]
    pub fn with_outputs(self) -> Self {
        Self { has_outputs: true, ..self }
    }

    /// Makes the runtime a node's: it starts with no shard, and what its turns publish is only
    /// an output.
    #[doc(hidden)]
    pub fn in_shards(self) -> Self {
        Self { in_shards: true, has_outputs: true, ..self }
    }

    /// Starts the runtime [paused](Runtime::pause).
    pub fn paused(self) -> Self {
        Self { paused: true, ..self }
    }

    /// Replaces the default settings.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Keeps only these bits of each key's hash, so that a test can force collisions.
    #[doc(hidden)]
    pub fn hash_mask(self, hash_mask: u64) -> Self {
        Self { hash_mask, ..self }
    }

    /// Translates and compiles the handlers, and sets up the device's memory. The runtime then
    /// sleeps until its first message.
    pub fn start(self, bridge: &Bridge) -> BoxFuture<'_, Result<Runtime, StartError>> {
        Box::pin(async move {
            let (bridge, paused) = (bridge.clone(), self.paused);
            let runtime = off_thread(move || self.start_on(bridge)).await??;
            if paused {
                runtime.pause().await;
            } else if runtime.hub().state.needs_host() {
                // Each pause ends by sealing the tables that need it.
                crate::resident::pause::paused(runtime.hub(), |_, _| Ok(())).await.ok();
            }
            Ok(runtime)
        })
    }

    fn start_on(self, bridge: Bridge) -> Result<Runtime, StartError> {
        let most_bytes = usize::try_from(64_u64 << 30).unwrap_or(usize::MAX);
        within("`queue_bytes`", self.limits.queue_bytes, 64 << 10, most_bytes)?;
        within("`spill_bytes`", Some(self.limits.spill_bytes), 64 << 10, most_bytes)?;
        within("`step_bytes`", self.limits.step_bytes, 64 << 10, most_bytes)?;
        for (GrainType { name, .. }, options) in &self.types {
            let GrainOptions { capacity, device_capacity, active_capacity, .. } = *options;
            within(&format!("the active capacity of `{name}`"), active_capacity, 1, MAX_GRAINS)?;
            let most =
                if device_capacity.or(active_capacity).is_some() { usize::MAX } else { MAX_GRAINS };
            within(&format!("the capacity of `{name}`"), capacity, 1, most)?;
            within(&format!("the device capacity of `{name}`"), device_capacity, 1, MAX_GRAINS)?;
        }

        let (types, options): (Vec<_>, Vec<_>) = self.types.into_iter().unzip();
        let program = Arc::new(Program::link(&types, &self.transactions)?);
        check_transactions(&program, &options)?;
        if program.wishes.is_some() && !self.has_outputs {
            let why = "a handler subscribes its grain, which only a `Silo` can do; start one in the place of this `Runtime`";
            return Err(TopicError::Unfit(why.to_owned()).into());
        }
        if let Some(entry) =
            program.grains.iter().find(|it| it.needs_silo()).filter(|_| !self.has_outputs)
        {
            return Err(StartError::NeedsSilo(entry.grain.name));
        }
        let routing = Routing::new(program.tables.len());
        let name = |topic: &TopicInfo| {
            routing.name(&topic.name, checked_types(Types::of(topic))?, |named| named.id)
        };
        let topic_ids = program.topics.iter().map(name).collect::<Result<_, TopicError>>()?;
        let seed = RandomState::new().hash_one(());
        let Self { limits, hash_mask, clock, falls_back, has_outputs, in_shards, .. } = self;
        let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let plan = Plan {
            program,
            topic_ids,
            options,
            clock,
            falls_back,
            has_outputs,
            in_shards,
            limits,
            seed,
            hash_mask,
            started: (Instant::now(), since_1970.as_nanos() as u64),
        };
        let built = build(&bridge, &plan)?;
        Ok(Runtime::new(Hub::start(bridge, plan, routing, built)?))
    }
}

fn check_transactions(program: &Program, options: &[GrainOptions]) -> Result<(), StartError> {
    for TransactionEntry { transaction, participants, .. } in &program.transactions {
        let name = |grain: usize| program.grains[grain].grain.name;
        let first = participants[0].grain;
        for grain in participants.iter().map(|it| it.grain) {
            let GrainOptions { durability, capacity, active_capacity, .. } = options[grain];
            let count = participants.iter().filter(|it| it.grain == grain).count();
            let problem = if durability != options[first].durability {
                format!(
                    "is stored whole or not at all, so give `{}` and `{}` the same durability",
                    name(first),
                    name(grain)
                )
            } else if active_capacity.or(capacity).is_some_and(|room| room < count) {
                format!(
                    "needs room on the device for {count} grains of `{}`; raise its capacity",
                    name(grain)
                )
            } else {
                continue;
            };
            return Err(StartError::Transaction(transaction.name, problem));
        }
    }
    Ok(())
}

fn build(bridge: &Bridge, plan: &Plan) -> Result<Built, DeviceError> {
    #[cfg(feature = "cuda")]
    if let Some(gpu) = bridge.gpu() {
        return crate::resident::executor::cuda::build(gpu, plan);
    }
    debug_assert_eq!(bridge.device(), crate::Device::Cpu);
    cpu::build(plan, None)
}

fn within(
    setting: &str,
    value: Option<usize>,
    least: usize,
    most: usize,
) -> Result<(), StartError> {
    match value.filter(|value| !(least..=most).contains(value)) {
        Some(value) => Err(StartError::Setting { setting: setting.to_owned(), value, least, most }),
        None => Ok(()),
    }
}
