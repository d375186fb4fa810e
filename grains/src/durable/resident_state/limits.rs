//! Every limit and default of stored resident grains, each with its reason.

use std::time::Duration;

/// How much a crash costs checkpointed grains, unless the builder says otherwise.
pub const CHECKPOINT_PERIOD: Duration = Duration::from_secs(1);

/// What a page costs beyond its grains, in bytes: its header, and its row in the store.
pub const PAGE_WEIGHT: usize = 256;

/// The weight that a chain may gain in any case, so that a lone grain is not compacted at every
/// other commit.
pub const CHAIN_SLACK: usize = 8 << 10;

/// How much a commit compacts, in multiples of what it adds. Compaction frees half of what it reads
/// or more, so anything above 2 keeps up.
pub const COMPACTION_SHARE: usize = 4;

/// The records in one scan: up to 16 MiB of pages.
pub const SCAN_RECORDS: usize = 256;

/// How many bytes of grains go to the device at a time at start.
pub const RESTORE_BYTES: usize = 8 << 20;

/// A chain is searched for expired grains up to so many times in one period of expiry.
pub const EXPIRY_SWEEPS: u32 = 8;

/// A tag is an offset, or a few thousand of them, and is written with each checkpoint.
pub const LONGEST_TAG: usize = 1 << 20;

/// The pause after a failed write, so that a store that is down is not hammered.
pub const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// How many callers may queue for a checkpoint; more wait for room.
pub const WAITING_REQUESTS: usize = 1024;

/// A stored type's name is part of each of its records' keys.
pub const LONGEST_NAME: usize = 256;

/// A record of the offers and totals of steps, which take as many as they need.
pub const STEP_RECORD_BYTES: usize = 1 << 20;

/// How long the checkpointer polls for a snapshot, and for the call that wants the next, before it sleeps.
pub const EAGER_WAIT: Duration = Duration::from_micros(150);
