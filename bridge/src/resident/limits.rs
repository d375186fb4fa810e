//! The limits of a runtime that lie on the host, each with its reason. Those that the device
//! shares are in [`warpgrain_kernels::runtime::limits`].

use std::time::Duration;

/// The most calls that can wait for room in one lane. Each holds a copy of its messages.
pub(crate) const MAX_WAITING: usize = 1 << 20;

/// A bulk call stops writing while so many of its messages wait on the host.
pub(crate) const LATE_WINDOW: usize = 4096;

/// The most messages that resident grains take from a subscriber's queue at a time. With fewer than
/// [`LATE_WINDOW`], all reach the device even if their grains are stashed.
pub(crate) const FED_AT_ONCE: usize = LATE_WINDOW / 2;

/// The most messages of stashed grains past which callers are refused, and the most publishes that
/// wait for one host subscriber.
pub(crate) const MAX_STASHED: usize = 1 << 21;

/// While the host's one-way messages take this share of `spill_bytes` in the stash, each further one
/// waits until its turn has run.
pub(crate) const CROWDED_FROM_ONE_IN: usize = 256;

/// A queue of the default capacity takes no more than this share of `spill_bytes`. That matters only
/// for large messages and a small budget.
pub(crate) const DEFAULT_QUEUE_ONE_IN: usize = 4;

/// Turns that the host has called wait once this share of `spill_bytes` is in use. The rest is for
/// what they have caused already.
pub(crate) const CONGESTED_FROM_ONE_IN: usize = 16;

/// The bytes of a queue's messages that wait for a commit without taking its room. A small queue
/// would otherwise let only a few messages into each commit.
pub(crate) const UNSTORED_BYTES: usize = 16 << 20;

/// The most host subscribers. A route holds a subscriber's slot in 16 bits.
pub(crate) const MAX_HOST_SUBSCRIBERS: usize = 1 << 16;

/// The largest capacity of a host subscriber. Its credit counts in 31 bits.
pub(crate) const MAX_HOST_CAPACITY: usize = 1 << 24;

/// How many failures without a caller are kept for `settle`. The rest are only counted.
pub(crate) const MAX_FAILURES_KEPT: usize = 64;

/// How long a device runs steps before other turns and jobs have theirs. No step starts later in a batch.
pub(crate) const STEP_SLICE: Duration = Duration::from_millis(5);

/// The mapped memory through which the replies of a sweep come, a window at a time.
pub(crate) const GATHER_BYTES: usize = 32 << 20;

/// The bytes of the credit of each host subscriber, and of the word for the pressure.
pub(crate) const CREDITS_BYTES: usize = 8 * (MAX_HOST_SUBSCRIBERS + 1);

/// The most host memory for one type's cold grains by default, and about what each takes there beside
/// its record.
pub(crate) const DEFAULT_COLD_BYTES: u64 = 16 << 30;
pub(crate) const COLD_OVERHEAD: usize = 80;

/// The most grains that a table has room for before it first grows, and the most memory for them.
pub(crate) const DEFAULT_GRAINS: usize = 1 << 22;
pub(crate) const DEFAULT_GRAIN_BYTES: usize = 2 << 30;

/// How long a grain that has deleted itself keeps its record while nothing waits for that, and the least
/// time between two pauses that remove such grains.
pub(crate) const REMOVAL_DELAY: Duration = Duration::from_millis(10);
pub(crate) const REMOVAL_GAP: Duration = Duration::from_millis(1);

/// The most bytes of events that are released at once for each lane. Small ones about fill its ring, and a snapshot may
/// have to wait for all of them.
pub(crate) const RELEASED_A_LANE: usize = 1 << 20;

/// Releases shrink down to so many bytes while some of their events are stashed, as a hot grain's are once they have
/// waited on a GPU for a time slice.
pub(crate) const LEAST_RELEASED: usize = 256 << 10;

/// How often timers are fired while released events wait, maybe for the room that those free.
pub(crate) const RELEASE_POLL: Duration = Duration::from_millis(2);

/// How often the device is paused to see how far its rings have come, while shards wait for that.
pub(crate) const RING_POLL: Duration = Duration::from_millis(5);

/// How often deadlines are checked, so how late one can be noticed.
pub(crate) const DEADLINE_TICK: Duration = Duration::from_millis(10);

/// The settings of a [`Runtime`](super::Runtime).
///
/// ```
/// let mut limits = warpgrain_bridge::resident::Limits::default();
/// limits.call_timeout = std::time::Duration::from_secs(5);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The deadline of a call, a bulk call, a step and `settle`. 30 s by default.
    pub call_timeout: Duration,
    /// How long a full host subscriber may take nothing before the callers who wait for it fail as
    /// overloaded. Messages without a caller wait on. 5 s by default.
    pub stall_timeout: Duration,
    /// How long `shutdown` waits for messages in flight. 5 s by default.
    pub shutdown_timeout: Duration,
    /// The memory for messages between resident grains, from 64 KiB to 64 GiB. By default 1/32 of
    /// a GPU's, or up to 256 MiB on the CPU device. Nothing is taken if no handler sends.
    pub queue_bytes: Option<usize>,
    /// The host memory for messages that outgrow the device's queues or wait for their receivers,
    /// with the same range. 1 GiB by default, taken as needed. Past a sixteenth of it, callers of
    /// turns that send wait. Past all of it, turns that send fail.
    pub spill_bytes: usize,
    /// The memory for the messages of one round of a step, with the same range. By default 1/64 of a
    /// GPU's, or up to 1 GiB on the CPU device. A step's offers have as much.
    pub step_bytes: Option<usize>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            call_timeout: Duration::from_secs(30),
            stall_timeout: Duration::from_secs(5),
            shutdown_timeout: Duration::from_secs(5),
            queue_bytes: None,
            spill_bytes: 1 << 30,
            step_bytes: None,
        }
    }
}
