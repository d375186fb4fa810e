//! The part of a runtime that differs between devices.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use warpgrain_kernels::layout::DeviceData;
use warpgrain_kernels::runtime::Program;

use super::hub::Hub;
use super::limits::{DEFAULT_GRAIN_BYTES, DEFAULT_GRAINS, Limits};
use super::memory::Shared;
use crate::DeviceError;

/// Reads requests from the lanes, runs the turns, and writes replies and events.
#[async_trait]
pub(super) trait Executor: Send + Sync {
    /// Starts the executor's threads. It stays asleep until it is woken.
    fn start(&self, hub: &Arc<Hub>) -> Result<(), DeviceError>;

    /// A sleeping lane has requests. With `inline`, the calling thread may serve them.
    fn wake(&self, hub: &Arc<Hub>, lane: usize, inline: bool);

    /// A version of the routing that every request will see from now on, if not a later one.
    fn routing(&self) -> u64;

    /// The routing has a new version.
    fn routing_changed(&self);

    /// Waits until no turn can see an older routing than the present one, and the events of those
    /// that did are handled.
    async fn routing_applied(&self);

    /// Puts a table's rows where turns read them, and gives their owner and address. Blocks.
    fn place_table(
        &self,
        rows: Box<dyn Rows>,
    ) -> Result<(Arc<dyn Any + Send + Sync>, u64), DeviceError>;

    /// Whether all events before this position of the outbox are handled.
    fn has_handled(&self, position: u32) -> bool;

    /// Makes room for letters, if that has not happened yet.
    async fn prepare_steps(&self) -> Result<(), DeviceError>;

    /// The window into which sweeps gather replies.
    async fn gathering_window(&self) -> Result<Shared, DeviceError>;

    /// Makes the executor stop for good.
    fn stop(&self);

    /// Waits until it has.
    async fn stopped(&self);
}

/// A `Vec` of a table's rows.
pub(super) trait Rows: Send {
    fn into_any(self: Box<Self>) -> Arc<dyn Any + Send + Sync>;

    #[cfg(feature = "cuda")]
    fn to_bytes(&self) -> Vec<u8>;
}

impl<T: DeviceData> Rows for Vec<T> {
    fn into_any(self: Box<Self>) -> Arc<dyn Any + Send + Sync> {
        Arc::new(*self)
    }

    #[cfg(feature = "cuda")]
    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.len() * T::SIZE];
        let rooms = bytes.chunks_exact_mut(T::SIZE.max(1));
        self.iter().zip(rooms).for_each(|(row, room)| row.store(room));
        bytes
    }
}

/// What an executor is made from.
pub(super) struct Plan {
    pub program: Arc<Program>,
    /// The ids of the program's topics.
    pub topic_ids: Vec<u32>,
    /// For each grain type, if the user chose one.
    pub capacities: Vec<Option<usize>>,
    pub limits: Limits,
    pub seed: u64,
    pub hash_mask: u64,
}

/// An executor, and the memory that it shares with the host's side.
pub(super) struct Built {
    pub executor: Box<dyn Executor>,
    pub lanes: usize,
    pub lane_memory: Shared,
    pub gates: Shared,
    /// Whether replies come so soon that callers should poll for them.
    pub callers_poll: bool,
}

/// The sizes that a plan comes to on a device with so much memory.
pub(super) struct Sizes {
    /// For each grain type.
    pub capacities: Vec<usize>,
    /// Of each ring; a power of two.
    pub ring_cells: usize,
    /// Of each pool of letters.
    pub letter_units: usize,
}

impl Sizes {
    pub(super) fn new(plan: &Plan, memory: usize, rings: usize) -> Self {
        let types = plan.program.grains.len().max(1);
        let grain_bytes = DEFAULT_GRAIN_BYTES.min(memory / 16).min(memory / 4 / types);
        let capacities = plan.program.grains.iter().zip(&plan.capacities).map(|(entry, chosen)| {
            chosen.unwrap_or((grain_bytes / entry.stride).clamp(1, DEFAULT_GRAINS))
        });
        let bytes = |chosen: Option<usize>| chosen.unwrap_or(memory / 64);
        let ring_cells = (bytes(plan.limits.queue_bytes) / 32 / rings).clamp(256, 1 << 28);
        Self {
            capacities: capacities.collect(),
            ring_cells: 1 << ring_cells.ilog2(),
            letter_units: (bytes(plan.limits.step_bytes) / 16).min(1 << 30),
        }
    }
}

/// The entries of the index of a table of so many grains.
pub(super) fn index_entries(capacity: usize) -> usize {
    (2 * capacity).next_power_of_two().max(4)
}
