//! Every limit and default that has no module of its own, each with its reason.

use std::ops::RangeInclusive;
use std::time::Duration;

/// What the builder can change.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub threads: usize,
    pub timeout: Duration,
    pub mailbox: usize,
    pub interleaved: usize,
    pub activations: usize,
    pub turn_limit: Duration,
    pub timers: usize,
}

impl Settings {
    /// How long a timer or reminder waits for its turn. Nobody is in a hurry, and one that gave up
    /// sooner would call again beside a long turn, for ever.
    pub fn tick_timeout(&self) -> Duration {
        self.timeout.max(self.turn_limit)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            // As in Orleans: long enough for a slow database, short enough that someone is waiting.
            timeout: Duration::from_secs(30),
            // Takes a burst. The queue grows as it fills, so a quiet grain does not pay for it.
            mailbox: 1024,
            // Thousands of callers can wait in one grain that merges their requests.
            interleaved: 16_384,
            // A few gigabytes. More than this belongs in resident grains.
            activations: 4_000_000,
            // Far beyond any call: it only frees a grain that waits for what will never come.
            turn_limit: Duration::from_secs(600),
            // Each is a sleeping task of about a kilobyte.
            timers: 1 << 20,
        }
    }
}

/// More threads than any machine has cores is a mistake in the configuration.
pub(crate) const MOST_THREADS: usize = 1024;

/// How many turns the search for a cycle visits in each direction. It runs for every call that a
/// turn awaits; a longer cycle ends by its deadline.
pub(crate) const CYCLE_SEARCH: usize = 512;

/// Longer waits are cut to this, so that adding one to an `Instant` cannot overflow.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(30 * 365 * 24 * 3600);

/// The resolution of tokio's timers.
pub(crate) const SHORTEST_PERIOD: Duration = Duration::from_millis(1);

/// The most that any other count may be set to; a semaphore on a 32-bit machine holds no more.
pub(crate) const LARGEST_COUNT: usize = 1 << 28;

/// When a durable grain leaves memory, unless its type says otherwise; as in Orleans.
pub(crate) const DURABLE_IDLE: Duration = Duration::from_secs(15 * 60);

/// A durable grain's queued turns share a commit until it has so many, their messages and records weigh
/// so much, or the first began so long ago. Each reply waits for all of them.
pub(crate) const SHARED_COMMIT_TURNS: usize = 4096;
pub(crate) const SHARED_COMMIT_BYTES: usize = 4 << 20;
pub(crate) const SHARED_COMMIT_TIME: Duration = Duration::from_millis(20);

/// With so many messages in a mailbox, a call shares a commit with the one-way messages before it.
pub(crate) const CROWDED_MAILBOX: usize = 16;

/// With so many reentrant turns running, a grain takes as many messages at once, and wakes callers together.
pub(crate) const CROWDED_GRAIN: usize = 64;

/// How long it gathers those callers: about as long as waking them one by one would take.
pub(crate) const GATHERING: Duration = Duration::from_micros(200);

/// How long a wait goes without a timer, if its deadline is more than twice as far off.
pub(crate) const TIMER_DELAY: Duration = Duration::from_millis(100);

/// A state is written whole after each change, so one past this should be several grains.
pub(crate) const LARGEST_RECORD: usize = 16 << 20;

/// The key of a grain that has a stored state or a reminder.
pub(crate) const LONGEST_GRAIN_KEY: usize = 1024;

/// Holds a grain's key with the names of its type and of a reminder, and fits in an entry of
/// PostgreSQL's index with the collection's name.
pub(crate) const LONGEST_RECORD_KEY: usize = 1600;

/// The levels of a value that is stored or sent. JSON parsers stop at 128.
pub(crate) const DEEPEST_VALUE: usize = 512;

/// How much stack a value may take on a thread that is not an arbiter: half of Rust's default.
pub(crate) const CODEC_STACK: usize = 1 << 20;

/// Only address space, until it is used. A state that is refused as too deep must still be dropped,
/// and Rust drops a linked list by recursion.
pub(crate) const ARBITER_STACK: usize = 64 << 20;

/// How many parts of a state's type the catalog follows, and how deep. Past that they are unknown.
pub(crate) const LARGEST_LAYOUT: usize = 1 << 14;
pub(crate) const DEEPEST_LAYOUT: usize = 128;

/// How many layouts the records of one version of a host type may have. Reading one tries each.
pub(crate) const MOST_LAYOUTS: usize = 32;

/// How many of a host type's records a start tries to read.
pub(crate) const CATALOG_SAMPLE: usize = 8;

/// A start tries again when another silo has written the catalog, which one that moves records does
/// with each commit. This allows for ten minutes of that, or more.
pub(crate) const CATALOG_TRIES: usize = 12_000;
pub(crate) const CATALOG_PAUSE: Duration = Duration::from_millis(50);

/// A commit of a type's records to a new name or key ends at either of these.
pub(crate) const MOVED_AT_ONCE: usize = 2048;
pub(crate) const MOVED_BYTES: usize = 8 << 20;

/// A thread that is late by less than this may only have waited for a core.
pub(crate) const SHORTEST_BLOCK: Duration = Duration::from_millis(500);

/// How long a shutdown waits for the grains that it has cut off to be dropped.
pub(crate) const CUT_OFF_WAIT: Duration = Duration::from_secs(2);

/// How many commits share one transaction of the disk store, and how many may queue for the next.
pub(crate) const COMMIT_GROUP: usize = 4096;

/// The bytes a second that any store is expected to take; a commit's deadline grows by this.
pub(crate) const SLOWEST_STORE: usize = 4 << 20;

/// The disk store's cache. Grains that are in use are in memory anyway.
pub(crate) const STORE_CACHE: usize = 64 << 20;

/// When a stateless worker leaves memory, unless its type says otherwise.
pub(crate) const WORKER_IDLE: Duration = DURABLE_IDLE;

/// Three gigabytes beside their arguments, if all are due soon.
pub(crate) const MOST_REMINDERS: usize = 1 << 24;

/// A reminder that is due within this time is in memory. A shard's others are read about as often, at most.
pub(crate) const REMINDER_REACH: Duration = Duration::from_secs(3600);

/// How long before the first of those is due: enough to read them all, and to outwait a failing store.
pub(crate) const REMINDER_LEAD: Duration = Duration::from_secs(300);

/// A reminder's name is part of its record's key.
pub(crate) const LONGEST_REMINDER_NAME: usize = 256;

/// A reminder that is due soon has its argument in memory. What is larger belongs in the grain's state.
pub(crate) const LARGEST_REMINDER_ARGUMENT: usize = 4096;

/// How many reminders call their grains at once, so that a start after a long stop is no flood.
pub(crate) const REMINDERS_AT_ONCE: usize = 1024;

/// How many of those may be one grain's.
pub(crate) const REMINDERS_OF_A_GRAIN: usize = 32;

/// A tick that takes longer stops counting among those, so that slow grains hold up no others.
pub(crate) const REMINDER_PATIENCE: Duration = Duration::from_millis(100);

/// How long a reminder whose call failed waits for its next try.
pub(crate) const REMINDER_RETRY: Duration = Duration::from_secs(10);

/// How late a reminder can be after the system's date has jumped, or the machine has slept.
pub(crate) const WALL_CLOCK_CHECK: Duration = Duration::from_secs(600);

/// Expired records are swept as often as they expire, within this range: a sweep reads them all.
pub(crate) const EXPIRY_PERIODS: RangeInclusive<Duration> =
    Duration::from_secs(3600)..=Duration::from_secs(24 * 3600);

/// A sweep leaves what expired so recently that its grain may still be in its last turn.
pub(crate) const EXPIRY_MARGIN: Duration = Duration::from_secs(60);

/// How many records a sweep or a scan holds at once. Each may be as large as [`LARGEST_RECORD`].
pub(crate) const SCAN_PAGE: usize = 64;

/// How many grains a bulk load or a clearing changes at once: enough to fill a store's groups.
pub(crate) const CHANGES_AT_ONCE: usize = 512;

/// How many records a snapshot of a host type holds in memory: as many as there may be activations.
pub(crate) const LARGEST_SNAPSHOT: usize = 1 << 22;

/// A request context travels with each call of a chain. HTTP servers allow headers about as much.
pub(crate) const LARGEST_REQUEST: usize = 16 << 10;

/// How many calls to resident grains, bulk or not, may be in a silo's filters. Each is a task.
pub(crate) const MOST_FILTERED: usize = 1 << 20;

/// How many messages of one bulk call are in the filters at once: enough to keep a device busy.
pub(crate) const FILTERED_AT_ONCE: usize = 4096;

/// How often an observed silo reports, as often as people want to see a number change.
pub(crate) const METRICS_PERIOD: Duration = Duration::from_secs(1);

/// A report reads every topic, so more often than this it would do little else.
pub(crate) const SHORTEST_METRICS_PERIOD: Duration = Duration::from_millis(10);

/// The periods in the dashboard's charts: five minutes.
pub(crate) const HISTORY_POINTS: usize = 300;

/// The rows of the dashboard's tables.
pub(crate) const HOTTEST_GRAINS: usize = 10;
pub(crate) const TOPICS_SHOWN: usize = 50;
pub(crate) const DEAD_LETTERS_SHOWN: usize = 10;

/// The characters of a dead letter's cause that the dashboard shows.
pub(crate) const CAUSE_SHOWN: usize = 300;

/// The hottest grains are those of so many periods, so that bursts do not make the list flicker.
pub(crate) const HOTTEST_PERIODS: usize = 5;

/// A larger file of settings is another file, named by mistake.
pub(crate) const LARGEST_CONFIG: u64 = 1 << 20;

/// How many of a topic's messages may be in line for one mailbox before their publishers wait.
pub(crate) const PUBLISHED_IN_LINE: usize = 1 << 16;

/// A topic's message with its key, in bytes.
pub(crate) const LARGEST_PUBLISHED: usize = 8 << 20;

/// The messages of one bulk publish, for all subscribers together.
pub(crate) const MOST_FANNED_OUT: usize = 1 << 24;

/// The subscriptions that one silo makes, and those that one grain's turns make.
pub(crate) const MOST_SUBSCRIPTIONS: usize = 1 << 24;

/// A named stream is full with so many bytes, whatever its capacity.
pub(crate) const NAMED_STREAM_BYTES: u64 = 256 << 20;

/// How many stored messages a full named stream still takes. With twice its bytes it takes none.
pub(crate) const NAMED_STREAM_SPILL: u64 = 1 << 20;

/// What a message weighs in a batch, beside its bytes.
pub(crate) const MESSAGE_WEIGHT: usize = 8;

/// The weight of resident grains' messages that are on their way to other nodes.
pub(crate) const FORWARD_WINDOW: usize = 32 << 20;

/// An argument or a reply that goes to another node, in bytes.
pub(crate) const LARGEST_VALUE: usize = 16 << 20;

/// How long a shutdown lets messages run that the store could keep for the next start.
pub(crate) const STORED_GRACE: Duration = Duration::from_secs(2);

/// How long a resident grain's deletion holds up other grains' commits and sends. It ends only after the step that it
/// is in, and that step may wait for those sends.
pub(crate) const DELETION_PATIENCE: Duration = Duration::from_secs(5);

/// How long a commit of resident grains waits for the nodes to confirm a subscription. Then it fails, and is tried again.
pub(crate) const CONFIRMATION_PATIENCE: Duration = Duration::from_secs(30);

/// How many of one topic's subscribers the dashboard names.
pub(crate) const SUBSCRIBERS_SHOWN: usize = 8;

/// How many topics are counted apart in one period.
pub(crate) const TOPICS_COUNTED: usize = 1 << 16;

/// The name of a named stream, in bytes.
pub(crate) const LONGEST_STREAM_NAME: usize = 512;

/// A savepoint's name is a label, and part of a file's.
pub(crate) const LONGEST_SAVEPOINT_NAME: usize = 64;

/// How long a savepoint may take: enough for some hundred gigabytes.
pub(crate) const SAVEPOINT_TIMEOUT: Duration = Duration::from_secs(3600);

/// A disk store's savepoint is written in transactions of about this size, which bounds its memory.
pub(crate) const SAVEPOINT_PART: usize = 32 << 20;

/// The first and the longest pause before timers that had to wait are tried again.
pub(crate) const TIMER_PAUSES: (Duration, Duration) =
    (Duration::from_millis(1), Duration::from_millis(32));

/// The share of `spill_bytes` that one type's turns add to the waiting events before later types catch up.
pub(crate) const STAGE_LEAD: f64 = 1.0 / 16.0;

/// A volatile host grain that moves: a record, less the room for its key and its type's name.
#[cfg(feature = "cluster")]
pub const LARGEST_CARRIED: usize = LARGEST_RECORD - (64 << 10);

/// How often a grain whose node's lease has lapsed looks whether it is back.
#[cfg(feature = "cluster")]
pub const LEASE_GLANCE: Duration = Duration::from_millis(20);
