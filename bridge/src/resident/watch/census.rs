//! What a runtime's counters and queues say.

use std::sync::Arc;

use super::Samples;
use crate::resident::failures::Stats;

/// What the host knows of a runtime, and the samples since the last census.
#[derive(Debug)]
pub struct Census {
    /// In the order of the builder.
    pub grains: Vec<GrainCensus>,
    /// In no order.
    pub topics: Vec<TopicCensus>,
    /// The bytes in the lanes whose replies are not taken yet.
    pub lane_bytes: u64,
    /// The messages that wait on the host for their grain.
    pub held: usize,
    /// The losses, without the count that only the device has.
    pub losses: Stats,
}

/// One resident type.
#[derive(Debug)]
pub struct GrainCensus {
    /// The type's name.
    pub name: &'static str,
    /// Since the start.
    pub turns: u64,
    /// Of what the host has sent it, directly or through topics.
    pub samples: Samples,
    /// The device's records that belong to no grain.
    pub removed: usize,
    /// The grains in the host's memory.
    pub cold: usize,
    /// What has moved since the start.
    pub moves: Moves,
}

/// Counts what the host does to a type's table.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moves {
    /// Cold grains that went to the device.
    pub paged_in: u64,
    /// Grains that left it for the host's memory.
    pub paged_out: u64,
    /// Rises whenever records may have been added.
    pub edits: u64,
}

/// One topic.
#[derive(Debug)]
pub struct TopicCensus {
    /// Its name.
    pub name: Arc<str>,
    /// An estimate of what the host and turns have published to it.
    pub published: u64,
}

/// What only the device knows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceCounts {
    /// For each type, the records of its table that are in use.
    pub records: Vec<usize>,
    /// The publishes that found no subscriber.
    pub unheard: u64,
}
