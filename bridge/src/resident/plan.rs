//! What a runtime is made from, which never changes, and the sizes that follow from it.

use std::sync::Arc;
use std::time::Instant;

use warpgrain_kernels::grain::Destination;
use warpgrain_kernels::runtime::cell::{FROM, FROM_DURABLE, hash_key};
use warpgrain_kernels::runtime::launch::PAGE_BYTES;
use warpgrain_kernels::runtime::limits::MAX_GRAINS;
use warpgrain_kernels::runtime::{GrainEntry, Program, cell};

use super::limits::{
    COLD_OVERHEAD, DEFAULT_COLD_BYTES, DEFAULT_GRAIN_BYTES, DEFAULT_GRAINS, Limits,
};
use super::options::{Durability, GrainOptions};
use crate::device::cpu::default_budget;
use crate::{CallError, CallErrorKind, Outcome};

/// What a cell takes in a ring.
pub(crate) const CELL_BYTES: usize = 32;

/// Gives the time in nanoseconds since the Unix epoch.
pub(crate) type Clock = Arc<dyn Fn() -> u64 + Send + Sync>;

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
    /// When it was made, also in nanoseconds since the Unix epoch.
    pub started: (Instant, u64),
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

    /// Where a handler on the host sends to.
    #[inline]
    pub(crate) fn target_of(&self, to: &Destination) -> Option<Target> {
        let number = self.program.number_of(to)?;
        Some(match number & cell::TO_TOPIC {
            0 if number & cell::TO_BOARD != 0 => return None,
            0 => Target::Method(number as usize),
            _ => Target::Topic(self.topic_ids[(number ^ cell::TO_TOPIC) as usize]),
        })
    }

    /// The program's number of a topic that its handlers publish to.
    pub(crate) fn topic_number(&self, id: u32) -> usize {
        self.topic_ids.iter().position(|&it| it == id).expect("linking has found the topic")
    }

    /// The error of a turn of `method`.
    pub(crate) fn error(
        &self,
        kind: CallErrorKind,
        outcome: Outcome,
        method: usize,
        key: Option<&[u32]>,
    ) -> CallError {
        CallError::new(kind, outcome, self.program.describe(method, key))
    }

    #[inline]
    pub(crate) fn is_durable(&self, grain: usize) -> bool {
        self.options[grain].durability == Durability::Durable
    }

    #[inline]
    pub(crate) fn durability(&self, grain: usize) -> Durability {
        self.options[grain].durability
    }

    /// Whether a message with these flags leaves the runtime since its receiver is less durable than
    /// its sender. It must not run before the sender's turn is stored.
    #[inline]
    pub(crate) fn outlasts_receiver(&self, flags: u32, method: usize) -> bool {
        flags & FROM == FROM_DURABLE && !self.is_durable(self.program.methods[method].grain)
    }

    /// Nanoseconds since the Unix epoch, on a clock that never goes back.
    pub(crate) fn now(&self) -> u64 {
        match &self.clock {
            Some(clock) => clock(),
            None => self.started.1 + self.started.0.elapsed().as_nanos() as u64,
        }
    }

    pub(crate) fn highest_durability(&self) -> Durability {
        self.options.iter().map(|options| options.durability).fold(Durability::Volatile, Ord::max)
    }

    pub(crate) fn is_stored(&self, grain: usize) -> bool {
        self.options[grain].durability != Durability::Volatile
    }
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

/// Where a grain sends a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    /// To the grain whose key comes first.
    Method(usize),
    Topic(u32),
}
