//! The kernel's argument and what it points to, as the host fills them. `layout.cuh` says what
//! each field is for, and the program asserts that the offsets agree.

#![allow(missing_docs)]

use std::mem::offset_of;

use super::cell::FIRST_BOARD;
use super::limits::{LANE_CELLS, MAX_BOARDS, MAX_GRAIN_TYPES, MAX_PARTICIPANTS, MAX_TABLES};
use crate::layout::TopicRegistry;
use crate::shard::SHARDS;

/// At least the size of `Control`.
pub const CONTROL_BYTES: usize = 64 * 1024;

/// Where it has a `PoolUse` for each pool, and the size of one: the units as a `u64`, and then the posts as a `u32`.
pub const CONTROL_POOLS: usize = 1024;
pub const POOL_USE_BYTES: usize = 128;

/// At least the size of `Stepping`, which only the kernel looks into. It starts with the argument of the step's method.
pub const STEPPING_BYTES: usize = 1040 * 1024;

/// The sizes of `Parent` and `Post`, and that of `BoardHead`, which starts with the number of rows.
pub const PARENT_BYTES: usize = 16;
pub const POST_BYTES: usize = 8;
pub const BOARD_HEAD_BYTES: usize = 128;

/// The scratch memory that sorting so many envelopes takes: at least `scratch_bytes` of `plan.cuh`.
pub const fn sorting_bytes(envelopes: usize) -> usize {
    21 * envelopes + 16
}

/// The most threads of a block of the step kernel, and how many such blocks a multiprocessor has.
pub const STEP_THREADS: usize = 256;
pub const STEP_BLOCKS: usize = 3;

/// The size of `CreditCache`.
pub const CREDIT_CACHE_BYTES: usize = 16;

/// Offsets in `Signals`, and its size.
pub const SIGNAL_LEAVE: usize = 0;
pub const SIGNAL_NOW: usize = 8;
pub const SIGNAL_EVENTS_READ: usize = 128;
pub const SIGNAL_BUSY: usize = 256;
pub const SIGNAL_BROKEN: usize = 260;
pub const SIGNAL_STEP: usize = 384;
pub const SIGNALS_BYTES: usize = 512;

/// Offsets in `Lane`, whose tail is at 0, and its size.
pub const LANE_REQUESTS: usize = 128;
pub const LANE_REPLIES: usize = LANE_REQUESTS + 32 * LANE_CELLS;
pub const LANE_BYTES: usize = LANE_REPLIES + 32 * LANE_CELLS;

/// At least the size of a block's `Tile`.
pub fn tile_bytes(threads: usize, program: &super::Program) -> usize {
    let claims = claims_of_a_pass(threads, program);
    5952 + size_of::<Launch>()
        + program.grains.len().next_multiple_of(2) * 8
        + threads * 108
        + program.topics.len().next_multiple_of(4) * 4
        + (claims * 28).next_multiple_of(16)
}

/// At least the size of a block's `StepBlock`.
pub fn step_block_bytes(threads: usize, program: &super::Program) -> usize {
    // The emulator's blocks are small, and each of their threads is a warp.
    let warps = if threads == STEP_THREADS { threads / 32 } else { threads };
    3840 + size_of::<Launch>()
        + program.topics.len().next_multiple_of(4) * 4
        + threads * 64
        + warps * 516
}

/// How many grains the items of a pass with transactions may name together.
pub(super) fn claims_of_a_pass(threads: usize, program: &super::Program) -> usize {
    if program.transactions.is_empty() { 1 } else { (2 * threads).max(MAX_PARTICIPANTS) }
}

#[derive(Clone, Copy, Debug, bytemuck::NoUninit)]
#[repr(C)]
pub struct Route {
    pub kind: u8,
    pub key_words: u8,
    pub method: u16,
    pub operand: u32,
    pub words: u16,
    pub span: Span,
    pub key: [u32; 2],
    pub known: u64,
}

/// The counts of a topic's subscriptions in a `Route`.
#[derive(Clone, Copy, Debug, Default, bytemuck::NoUninit)]
#[repr(C)]
pub struct Span {
    pub count: u16,
    pub hosts: u16,
    pub durables: u16,
}

/// The cells that the host has added to a ring between launches.
#[derive(Clone, Copy, Debug, Default, bytemuck::NoUninit)]
#[repr(C)]
pub struct Refill {
    pub cells: [u32; 2],
    pub overflows: u32,
    pub empties: u32,
}

#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct GrainTable {
    pub index: u64,
    pub records: u64,

    pub mask: u32,
    pub capacity: u32,
    pub mode: u32,
    pub near: u32,
}

/// What a record of a paged table has in the place of its state.
pub const PAGE_BYTES: usize = 8;

#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Pool {
    pub units: u64,
    pub posts: u64,
}

#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Buffer {
    pub at: u64,
    pub bytes: u64,
}

/// The second argument of the step kernel.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct StepOrder {
    pub kind: u32,
    pub flags: u32,
    pub method: u32,
    pub generation: u32,
    pub mode: u32,
    pub boards: u32,
    pub number: u64,
    pub steps: u64,
    pub seed: [u64; 2],
}

#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct StepReport {
    pub steps: u64,
    pub bytes: u64,
    pub halt: u32,
    pub buffer: u32,
    pub flags: u32,
    pub envelopes: u32,
    pub visited: u32,
    pub replies: u32,
    pub is_listed: u32,
    pub failure: u32,
}

/// The second argument of the maintenance kernel.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Job {
    pub input: u64,
    /// A table that is not paged, unless this one is rebuilt.
    pub output: GrainTable,
    pub picked: u64,
    pub kind: u32,
    pub grain: u32,
    pub count: u32,
    pub limit: u32,
    pub all_of: u32,
    pub none_of: u32,
    pub clear: u32,
    pub removes: u32,
    pub first: u64,
}

#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct SharedTable {
    pub rows: u64,
    pub length: u64,
    pub version: u64,
}

#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Launch {
    pub signals: u64,
    pub lanes: u64,
    pub event_ring: u64,
    pub credits: u64,
    pub gathered: u64,
    pub turns: u64,
    pub control: u64,
    pub rings: u64,
    pub credit_caches: u64,
    pub pools: [Pool; 3],
    pub stepping: u64,
    pub parents: u64,
    pub backups: u64,
    /// The registry and its overlay.
    registries: [[u64; 4]; 2],
    pub routes: u64,
    pub host_locks: u64,
    pub route_keys: u64,
    pub seed: u64,
    pub hash_mask: u64,
    pub nonce: [u64; 2],
    pub now: u64,
    pub slice_nanos: u64,
    pub overtime_nanos: u64,
    pub patience_nanos: u64,
    pub step_nanos: u64,
    pub parent_mask: u64,
    pub herald_nanos: u64,
    pub number: u32,
    pub teams: u32,
    pub ring_cells: u32,
    pub envelope_units: u32,
    pub spill_cells: u32,
    pub reach: u32,
    pub owned: [u32; SHARDS / 32],
    pub numbering: u64,
    pub grains: [GrainTable; MAX_GRAIN_TYPES],
    pub tables: [SharedTable; MAX_TABLES],
    pub buffers: [Buffer; FIRST_BOARD as usize + MAX_BOARDS],
}

impl Launch {
    /// Sets the registry and its overlay, with zeros for their padding.
    pub fn set_registries(&mut self, registries: [TopicRegistry; 2]) {
        self.registries = registries.map(|registry| {
            [
                u64::from(registry.subscription_count.cast_unsigned()),
                registry.subscriptions_ptr,
                registry.topic_hash_table_ptr,
                u64::from(registry.hash_table_capacity.cast_unsigned()),
            ]
        });
    }
}

/// The size of each shared struct.
pub(super) const SIZES: &[(&str, usize)] = &[
    ("Route", size_of::<Route>()),
    ("GrainTable", size_of::<GrainTable>()),
    ("wg::Table", size_of::<SharedTable>()),
    ("Launch", size_of::<Launch>()),
    ("Signals", SIGNALS_BYTES),
    ("Lane", LANE_BYTES),
    ("Envelope", 8),
    ("Page", PAGE_BYTES),
    ("Parent", PARENT_BYTES),
    ("Post", POST_BYTES),
    ("PoolUse", POOL_USE_BYTES),
    ("BoardHead", BOARD_HEAD_BYTES),
    ("StepOrder", size_of::<StepOrder>()),
    ("StepReport", size_of::<StepReport>()),
    ("CreditCache", CREDIT_CACHE_BYTES),
];

/// The offsets of the fields after each change of type or size.
pub(super) const OFFSETS: &[(&str, &str, usize)] = &[
    ("Route", "operand", offset_of!(Route, operand)),
    ("Route", "count", offset_of!(Route, span)),
    ("Route", "known", offset_of!(Route, known)),
    ("GrainTable", "mask", offset_of!(GrainTable, mask)),
    ("TopicRegistry", "subscriptions", offset_of!(TopicRegistry, subscriptions_ptr)),
    ("TopicRegistry", "table", offset_of!(TopicRegistry, topic_hash_table_ptr)),
    ("TopicRegistry", "capacity", offset_of!(TopicRegistry, hash_table_capacity)),
    ("Launch", "pools", offset_of!(Launch, pools)),
    ("Launch", "registry", offset_of!(Launch, registries)),
    ("Launch", "seed", offset_of!(Launch, seed)),
    ("Launch", "number", offset_of!(Launch, number)),
    ("Launch", "owned", offset_of!(Launch, owned)),
    ("Launch", "grains", offset_of!(Launch, grains)),
    ("Launch", "tables", offset_of!(Launch, tables)),
    ("Launch", "buffers", offset_of!(Launch, buffers)),
    ("Control", "pools", CONTROL_POOLS),
    ("PoolUse", "posts", 8),
    ("BoardHead", "scales", 16),
    ("Signals", "step", SIGNAL_STEP),
    ("Signals", "leave", SIGNAL_LEAVE),
    ("Signals", "now", SIGNAL_NOW),
    ("Signals", "events_read", SIGNAL_EVENTS_READ),
    ("Signals", "busy", SIGNAL_BUSY),
    ("Signals", "broken", SIGNAL_BROKEN),
    ("Lane", "requests", LANE_REQUESTS),
    ("Lane", "replies", LANE_REPLIES),
];
