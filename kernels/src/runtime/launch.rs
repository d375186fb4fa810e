//! The kernel's argument and what it points to, as the host fills them. `layout.cuh` says what
//! each field is for, and the program asserts that the offsets agree.

#![allow(missing_docs)]

use std::mem::offset_of;

use super::limits::{LANE_CELLS, MAX_GRAIN_TYPES, MAX_PARTICIPANTS, MAX_TABLES};
use crate::layout::TopicRegistry;
use crate::shard::SHARDS;

/// At least the size of `Control`, which only the kernel looks into.
pub const CONTROL_BYTES: usize = 64 * 1024;

/// The size of `CreditCache`, likewise.
pub const CREDIT_CACHE_BYTES: usize = 16;

/// Offsets in `Signals`, and its size.
pub const SIGNAL_LEAVE: usize = 0;
pub const SIGNAL_NOW: usize = 8;
pub const SIGNAL_EVENTS_READ: usize = 128;
pub const SIGNAL_BUSY: usize = 256;
pub const SIGNAL_BROKEN: usize = 260;
pub const SIGNALS_BYTES: usize = 384;

/// Offsets in `Lane`, whose tail is at 0, and its size.
pub const LANE_REQUESTS: usize = 128;
pub const LANE_REPLIES: usize = LANE_REQUESTS + 32 * LANE_CELLS;
pub const LANE_BYTES: usize = LANE_REPLIES + 32 * LANE_CELLS;

/// At least the size of a block's `Tile`.
pub fn tile_bytes(threads: usize, program: &super::Program) -> usize {
    let claims = if program.transactions.is_empty() { 1 } else { claims_of_a_pass(threads) };
    5888 + size_of::<Launch>()
        + threads * 108
        + program.topics.len().next_multiple_of(4) * 4
        + (claims * 28).next_multiple_of(16)
}

/// How many grains the items of a pass with transactions may name together.
pub(super) fn claims_of_a_pass(threads: usize) -> usize {
    (2 * threads).max(MAX_PARTICIPANTS)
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
    pub inboxes: u64,
    pub mask: u32,
    pub capacity: u32,
    pub mode: u64,
}

/// The second argument of the maintenance kernel.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Job {
    pub input: u64,
    pub output: u64,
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
    pub envelopes: [u64; 2],
    pub receivers: [u64; 2],
    pub backups: u64,
    /// The registry and its overlay.
    registries: [[u64; 4]; 2],
    pub routes: u64,
    pub host_locks: u64,
    pub route_keys: u64,
    pub seed: u64,
    pub hash_mask: u64,
    pub now: u64,
    pub slice_nanos: u64,
    pub overtime_nanos: u64,
    pub patience_nanos: u64,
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
    ("Refill", size_of::<Refill>()),
    ("GrainTable", size_of::<GrainTable>()),
    ("wg::Table", size_of::<SharedTable>()),
    ("Launch", size_of::<Launch>()),
    ("Job", size_of::<Job>()),
    ("Signals", SIGNALS_BYTES),
    ("Lane", LANE_BYTES),
    ("Envelope", 24),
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
    ("Launch", "envelopes", offset_of!(Launch, envelopes)),
    ("Launch", "registry", offset_of!(Launch, registries)),
    ("Launch", "seed", offset_of!(Launch, seed)),
    ("Launch", "number", offset_of!(Launch, number)),
    ("Launch", "owned", offset_of!(Launch, owned)),
    ("Launch", "grains", offset_of!(Launch, grains)),
    ("Launch", "tables", offset_of!(Launch, tables)),
    ("Signals", "leave", SIGNAL_LEAVE),
    ("Signals", "now", SIGNAL_NOW),
    ("Signals", "events_read", SIGNAL_EVENTS_READ),
    ("Signals", "busy", SIGNAL_BUSY),
    ("Signals", "broken", SIGNAL_BROKEN),
    ("Lane", "requests", LANE_REQUESTS),
    ("Lane", "replies", LANE_REPLIES),
];
