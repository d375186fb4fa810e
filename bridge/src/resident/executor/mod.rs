//! The part of a runtime that differs between devices.

pub(crate) mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
pub(crate) mod event;
pub(crate) mod paused;

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use warpgrain_kernels::layout::DeviceData;
use warpgrain_kernels::runtime::cell::hash_key;
use warpgrain_kernels::runtime::launch::PAGE_BYTES;
use warpgrain_kernels::runtime::limits::MAX_GRAINS;
use warpgrain_kernels::runtime::{GrainEntry, Program};

use self::paused::Paused;
use super::hub::Hub;
use super::limits::{
    COLD_OVERHEAD, DEFAULT_COLD_BYTES, DEFAULT_GRAIN_BYTES, DEFAULT_GRAINS, Limits,
};
use super::memory::Shared;
use super::options::GrainOptions;
use crate::DeviceError;
use crate::device::cpu::default_budget;

/// What a cell takes in a ring.
pub(crate) const CELL_BYTES: usize = 32;

/// Reads requests from the lanes, runs the turns, and writes replies and events.
#[async_trait]
pub(crate) trait Executor: Send + Sync {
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

    /// Copies a table's rows to a device that cannot read them where they are, and gives the
    /// copy's owner and address. Blocks.
    fn upload(&self, rows: &dyn Rows) -> Result<Option<Uploaded>, DeviceError>;

    /// Whether all events before this position of the event ring are handled.
    fn has_handled(&self, position: u32) -> bool;

    /// Makes all that steps need, if that has not happened yet.
    async fn prepare_steps(&self, hub: &Arc<Hub>) -> Result<(), DeviceError>;

    /// The window into which sweeps gather replies.
    async fn gathering_window(&self) -> Result<Shared, DeviceError>;

    /// Has `job` run between turns, after the jobs before it. It is dropped if the executor stops.
    fn when_paused(&self, hub: &Arc<Hub>, job: Job);

    /// Keeps turns from running, or lets them again. Jobs run either way.
    fn halt(&self, hub: &Arc<Hub>, halted: bool);

    /// Tells the time of a clock that the user has replaced, before a request that may read it.
    fn set_time(&self, now: u64);

    /// How many turns of a grain type have run, failed ones too. It may lag by 10 ms, and never
    /// wakes the device.
    fn turns(&self, grain: usize) -> u64;

    /// The same for what turns have published to one of the program's topics. It is 0 if the
    /// executor tells the hub's watch of each instead.
    fn published(&self, _topic: usize) -> u64 {
        0
    }

    /// Makes the executor stop for good.
    fn stop(&self);

    /// Waits until it has.
    async fn stopped(&self);
}

pub(crate) struct Job {
    /// Whether it runs turns, which need the present routing and may have events.
    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    pub has_turns: bool,
    pub run: Box<JobFn>,
}

type JobFn = dyn FnOnce(&Arc<Hub>, &mut dyn Paused) -> Tell + Send;

/// Tells of a job's result, once its events are handled.
pub(crate) type Tell = Box<dyn FnOnce() + Send>;

/// Gives the time in nanoseconds since the Unix epoch.
pub(crate) type Clock = Arc<dyn Fn() -> u64 + Send + Sync>;

/// A `Vec` of a table's rows.
pub(crate) trait Rows: Any + Send + Sync {
    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    fn count(&self) -> usize;

    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    fn to_bytes(&self) -> Vec<u8>;
}

impl<T: DeviceData> Rows for Vec<T> {
    fn count(&self) -> usize {
        self.len()
    }

    fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.len() * T::SIZE];
        let rooms = bytes.chunks_exact_mut(T::SIZE.max(1));
        self.iter().zip(rooms).for_each(|(row, room)| row.store(room));
        bytes
    }
}

/// Memory on a GPU.
#[derive(Clone)]
#[cfg_attr(not(feature = "cuda"), expect(dead_code))]
pub(crate) struct Uploaded {
    pub _owner: Arc<dyn Send + Sync>,
    pub address: u64,
    pub length: usize,
}

/// What an executor is made from.
pub(crate) struct Plan {
    pub program: Arc<Program>,
    /// The ids of the program's topics.
    pub topic_ids: Vec<u32>,
    /// For each grain type.
    pub options: Vec<GrainOptions>,
    pub clock: Option<Clock>,
    pub falls_back: bool,
    /// Whether anybody takes outputs.
    pub has_outputs: bool,
    /// Whether it starts without shards, and what turns publish only leaves it.
    pub in_shards: bool,
    pub limits: Limits,
    pub seed: u64,
    pub hash_mask: u64,
}

impl Plan {
    /// Which of so many rings the grain with this key sends into.
    #[inline]
    pub(crate) fn ring_of(&self, key: &[u32], rings: usize) -> usize {
        ((((hash_key(self.seed, key) & self.hash_mask) >> 32) * rings as u64) >> 32) as usize
    }

    /// The most cells that one turn may send.
    pub(crate) fn turn_cells(&self, ring_cells: usize) -> usize {
        (self.limits.spill_bytes / CELL_BYTES).max(ring_cells / 2).min(1 << 30)
    }
}

/// An executor, and the memory that it shares with the host's side.
pub(crate) struct Built {
    pub executor: Box<dyn Executor>,
    pub lanes: usize,
    pub lane_memory: Shared,
    pub credits: Shared,
    pub rooms: Vec<Room>,
    /// Whether replies come so soon that callers should poll for them.
    pub callers_poll: bool,
}

/// How many grains of a type there may be.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Room {
    /// On the device, before its table first grows.
    pub first: usize,
    /// With their states in the device's memory.
    pub near: usize,
    /// In the device's table.
    pub budget: usize,
    /// On the device and on the host together.
    pub capacity: usize,
}

/// The sizes that a plan comes to on a device with so much memory.
pub(crate) struct Sizes {
    /// For each grain type.
    pub rooms: Vec<Room>,
    /// Of each ring; a power of two.
    pub ring_cells: usize,
    /// Of each pool of envelopes.
    pub envelope_units: usize,
}

impl Sizes {
    pub(crate) fn new(plan: &Plan, memory: usize, rings: usize, on_host: bool) -> Self {
        let types = plan.program.grains.len().max(1);
        // A quarter of the host's memory for all cold grains, and as much for tables that lie in it.
        let host_share = default_budget() / 2 / types;
        let table_bytes = (memory / 4 / types).min(if on_host { host_share } else { usize::MAX });
        let first_bytes = DEFAULT_GRAIN_BYTES.min(memory / 16).min(table_bytes);
        let room = |(entry, options): (&GrainEntry, &GrainOptions)| {
            let fitting = |bytes: usize| (bytes / entry.stride).clamp(1, MAX_GRAINS);
            let share = fitting(table_bytes);
            let chosen =
                options.device_capacity.or(options.active_capacity.map(|active| active.min(share)));
            let near = chosen.or(options.capacity).unwrap_or(share);
            let cold_bytes = DEFAULT_COLD_BYTES.min(host_share as u64);
            let cold = (cold_bytes / (entry.stride + COLD_OVERHEAD) as u64) as usize;
            let capacity = options
                .capacity
                .unwrap_or(options.active_capacity.unwrap_or(near).saturating_add(cold));
            // A GPU keeps the keys of the paged states. The CPU device has one kind of memory.
            let keys = if on_host {
                MAX_GRAINS
            } else {
                near + table_bytes / (entry.state_at + PAGE_BYTES)
            };
            // A table never has more records than grains are allowed, so the device need not count.
            let budget = options.active_capacity.unwrap_or(keys.min(MAX_GRAINS)).min(capacity);
            let first = match (chosen, options.capacity) {
                (None, Some(all)) => all,
                (Some(_), _) => {
                    near.min(budget).div_ceil(4).min(fitting(first_bytes)).min(DEFAULT_GRAINS)
                }
                (None, None) => fitting(first_bytes).min(DEFAULT_GRAINS),
            };
            Room {
                first: first.min(budget),
                near: if on_host { budget } else { near },
                budget,
                capacity,
            }
        };
        // A storm must fill and drain the queues in seconds, which takes the host far longer.
        let queue_bytes =
            plan.limits.queue_bytes.unwrap_or(memory / if on_host { 256 } else { 32 });
        let ring_cells = (queue_bytes / CELL_BYTES / rings).clamp(256, 1 << 28);
        Self {
            rooms: plan.program.grains.iter().zip(&plan.options).map(room).collect(),
            ring_cells: 1 << ring_cells.ilog2(),
            envelope_units: (plan.limits.step_bytes.unwrap_or(memory / 64) / 16).min(1 << 30),
        }
    }
}

/// The entries of the index of a table of so many grains.
pub(crate) fn index_entries(capacity: usize) -> usize {
    (2 * capacity).next_power_of_two().max(8)
}
