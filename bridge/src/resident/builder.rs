//! Starting a runtime.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use warpgrain_kernels::grain::{GrainType, Resident, TopicInfo};
use warpgrain_kernels::runtime::limits::MAX_GRAINS;
use warpgrain_kernels::runtime::{Program, ProgramError};

use super::executor::{Built, Plan};
use super::hub::Hub;
use super::limits::Limits;
use super::routing::Routing;
use super::subscription::checked_types;
use super::{Runtime, cpu, off_thread};
use crate::topic::TopicError;
use crate::topic::directory::Types;
use crate::{Bridge, DeviceError};

/// Says which grain types a [`Runtime`] has.
#[derive(Clone, Debug)]
#[must_use]
pub struct RuntimeBuilder {
    types: Vec<(GrainType, Option<usize>)>,
    limits: Limits,
    hash_mask: u64,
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
    pub(super) fn new() -> Self {
        Self { types: Vec::new(), limits: Limits::default(), hash_mask: u64::MAX }
    }

    /// Adds a grain type, with room for 2²² grains, or for as many as fit in 2 GiB and in a
    /// sixteenth of the device's memory.
    pub fn grain<G: Resident>(self) -> Self {
        self.add(GrainType::of::<G>(), None)
    }

    /// Adds a grain type, with room for so many grains, up to 2³⁰.
    pub fn grain_with_capacity<G: Resident>(self, grains: usize) -> Self {
        self.add(GrainType::of::<G>(), Some(grains))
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
    pub async fn start(self, bridge: &Bridge) -> Result<Runtime, StartError> {
        let bridge = bridge.clone();
        off_thread(move || self.start_on(bridge)).await?
    }

    fn add(mut self, grain: GrainType, capacity: Option<usize>) -> Self {
        match self.types.iter_mut().find(|(known, _)| known.state == grain.state) {
            Some((_, chosen)) => *chosen = capacity.or(*chosen),
            None => self.types.push((grain, capacity)),
        }
        self
    }

    fn start_on(self, bridge: Bridge) -> Result<Runtime, StartError> {
        let most_bytes = usize::try_from(64_u64 << 30).unwrap_or(usize::MAX);
        within("`queue_bytes`", self.limits.queue_bytes, 64 << 10, most_bytes)?;
        within("`step_bytes`", self.limits.step_bytes, 64 << 10, most_bytes)?;
        for (grain, capacity) in &self.types {
            within(&format!("the capacity of `{}`", grain.name), *capacity, 1, MAX_GRAINS)?;
        }

        let (types, capacities): (Vec<_>, _) = self.types.into_iter().unzip();
        let program = Arc::new(Program::link(&types)?);
        let routing = Routing::new(program.tables.len());
        let name =
            |topic: &TopicInfo| Ok(routing.name(&topic.name, checked_types(Types::of(topic))?)?.id);
        let topic_ids = program.topics.iter().map(name).collect::<Result<_, TopicError>>()?;
        let seed = RandomState::new().hash_one(());
        let Self { limits, hash_mask, .. } = self;
        let plan = Plan { program, topic_ids, capacities, limits, seed, hash_mask };
        let built = build(&bridge, &plan)?;
        Ok(Runtime::new(Hub::start(bridge, plan, routing, built)?))
    }
}

fn build(bridge: &Bridge, plan: &Plan) -> Result<Built, DeviceError> {
    #[cfg(feature = "cuda")]
    if let Some(gpu) = bridge.gpu() {
        return super::cuda::build(gpu, plan);
    }
    debug_assert_eq!(bridge.device(), crate::Device::Cpu);
    cpu::build(plan)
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
