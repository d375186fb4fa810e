//! Where a grain type's state lives, and how much of it there may be.

use std::time::Duration;

use warpgrain_kernels::runtime::cell;

/// What survives of a grain type's state when the process ends.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Serialize,
    serde::Deserialize,
)]
pub enum Durability {
    /// Nothing.
    #[default]
    Volatile,
    /// The state at the last checkpoint, which is one snapshot across all stored types.
    Checkpointed,
    /// Every change that anybody has seen: a turn's reply and sends wait until it is stored.
    Durable,
}

impl Durability {
    /// The `FROM` flags of what such grains send.
    #[inline]
    pub(crate) fn flags(self) -> u32 {
        match self {
            Self::Volatile => cell::FROM_VOLATILE,
            Self::Checkpointed => cell::FROM_CHECKPOINTED,
            Self::Durable => cell::FROM_DURABLE,
        }
    }

    /// That of the sender of a message with these flags. The host is volatile.
    #[inline]
    pub(crate) fn of_flags(flags: u32) -> Self {
        match flags & cell::FROM {
            cell::FROM_DURABLE => Self::Durable,
            cell::FROM_CHECKPOINTED => Self::Checkpointed,
            _ => Self::Volatile,
        }
    }
}

/// The settings of one resident grain type.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct GrainOptions {
    pub(crate) durability: Durability,
    pub(crate) capacity: Option<usize>,
    pub(crate) device_capacity: Option<usize>,
    pub(crate) active_capacity: Option<usize>,
    pub(crate) idle: Option<Duration>,
    pub(crate) tracks_changes: bool,
}

impl GrainOptions {
    /// A volatile type. Its table grows to a quarter of the device's memory, shared with the other
    /// types, and colder grains take its share of a quarter of the host's, up to 16 GiB.
    pub fn new() -> Self {
        Self::default()
    }

    /// What survives a restart. Only a silo with a store keeps anything.
    #[doc(hidden)]
    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// Makes [`Runtime::changed_keys`](super::Runtime::changed_keys) work for a volatile type.
    #[doc(hidden)]
    pub fn tracking_changes(self) -> Self {
        Self { tracks_changes: true, ..self }
    }

    /// The most grains, on the device and on the host together. A message for one more fails.
    /// Without a [`device_capacity`](Self::device_capacity) or an
    /// [`active_capacity`](Self::active_capacity), the device has room for all from the
    /// start.
    pub fn capacity(self, grains: usize) -> Self {
        Self { capacity: Some(grains), ..self }
    }

    /// The most states in a GPU's memory, up to 2³⁰. The others lie in the host's, where turns reach them across the
    /// link, and the busiest move to the GPU. Their keys stay on the GPU.
    pub fn device_capacity(self, grains: usize) -> Self {
        Self { device_capacity: Some(grains), ..self }
    }

    /// The most grains whose keys the device has, up to 2³⁰. Past it, the coldest are deactivated, and their next
    /// message passes through the host, which is far slower.
    pub fn active_capacity(self, grains: usize) -> Self {
        Self { active_capacity: Some(grains), ..self }
    }

    /// Deactivates a grain that has had no message for between one and two of these periods.
    pub fn idle(self, period: Duration) -> Self {
        Self { idle: Some(period.max(Duration::from_millis(1))), ..self }
    }
}
