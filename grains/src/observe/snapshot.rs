//! A silo at one moment. Rates are for a second, and cover the time since the last snapshot.

use std::collections::VecDeque;
use std::time::Duration;

use serde::Serialize;

use super::status::Status;
use crate::durable::resident_state::Saves;
use crate::topics::census::{Census, Kind};

#[derive(Serialize)]
pub struct Snapshot {
    pub uptime_seconds: f64,
    pub period_seconds: f64,
    #[serde(skip)]
    pub status: Status,
    pub grains: Vec<GrainRow>,
    pub hottest: Vec<HotGrain>,
    pub topics: Census,
    pub queues: Queues,
    /// By cause.
    pub lost: [(&'static str, u64); 4],
    pub dead_letters: DeadRows,
    pub checkpoints: Saves,
    pub device: DeviceRow,
    #[serde(skip)]
    pub members: usize,
    /// The oldest first.
    pub history: VecDeque<Point>,
}

#[derive(Default, Serialize)]
pub struct GrainRow {
    pub name: &'static str,
    pub kind: Kind,
    /// In memory, or for a resident type on the device.
    pub active: usize,
    pub turns: u64,
    pub rate: f64,
    pub latency: Option<Latency>,
    #[serde(skip)]
    pub latencies: Vec<Duration>,
    /// These three are counted for host types only.
    pub activations: u64,
    pub errors: u64,
    pub queued: u64,
    /// And these for resident ones.
    pub cold: usize,
    pub paged_in: u64,
    pub paged_out: u64,
}

#[derive(Clone, Default, Serialize)]
pub struct DeadRows {
    pub count: usize,
    pub oldest: Vec<DeadRow>,
}

#[derive(Clone, Serialize)]
pub struct DeadRow {
    pub grain: String,
    pub key: String,
    pub method: String,
    pub cause: String,
    pub count: usize,
}

/// In seconds.
#[derive(Clone, Copy, Serialize)]
pub struct Latency {
    pub median: f64,
    pub p99: f64,
}

#[derive(Serialize)]
pub struct HotGrain {
    pub grain: &'static str,
    pub key: String,
    pub rate: f64,
    /// Of the messages to its type.
    pub share: f64,
}

#[derive(Serialize)]
pub struct Queues {
    pub lane_bytes: u64,
    pub held: usize,
    pub subscribers: usize,
}

#[derive(Serialize)]
pub struct DeviceRow {
    pub kind: String,
    pub name: String,
    pub why_not_gpu: Option<String>,
    /// The name of the device that has failed, whether or not the CPU has taken its place.
    pub lost: Option<String>,
    /// A GPU's bytes in use, and all that it has.
    pub memory: Option<(usize, usize)>,
    pub buffer_bytes: usize,
    pub process_bytes: Option<usize>,
}

/// One period, for host grains and for resident ones.
#[derive(Clone, Copy, Serialize)]
pub struct Point {
    pub rates: [f64; 2],
    pub latencies: [Option<Latency>; 2],
}

impl Latency {
    pub fn of(samples: impl Iterator<Item = Duration>) -> Option<Self> {
        let mut sorted: Vec<_> = samples.collect();
        sorted.sort_unstable();
        let at = |percent: usize| Some(sorted.get(sorted.len() * percent / 100)?.as_secs_f64());
        Some(Self { median: at(50)?, p99: at(99)? })
    }
}
