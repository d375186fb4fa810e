//! The part of a runtime that differs between devices.

pub(crate) mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
pub(crate) mod engines;
pub(crate) mod event;
pub(crate) mod paused;

use std::sync::Arc;

use async_trait::async_trait;

use self::paused::Paused;
use super::hub::Hub;
use super::memory::Shared;
use super::plan::Room;
use super::routing::rows::{Rows, Uploaded};
use crate::DeviceError;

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

/// The entries of the index of a table of so many grains.
pub(crate) fn index_entries(capacity: usize) -> usize {
    (2 * capacity).next_power_of_two().max(8)
}
