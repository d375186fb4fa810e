//! The limits of jobs, each with its reason.

use std::time::Duration;

/// A job's name is the key of its record, in bytes.
pub const LONGEST_NAME: usize = 256;

/// Each checkpoint rewrites the positions of all partitions, so both are small.
pub const MOST_PARTITIONS: usize = 4096;
pub const LONGEST_POSITION: usize = 1024;

/// How long a partition may have no record before it stops holding event time back, by default.
pub const IDLE_AFTER: Duration = Duration::from_secs(60);

/// The pause before a source or a sink that is unavailable is opened again.
pub const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// How many chunks may be on their way to their grains.
pub const CHUNKS_IN_FLIGHT: usize = 4;

/// Past this share of `spill_bytes` in waiting events, a job reads only what lets event time go on.
pub const CROWDED: f64 = 1.0 / 16.0;

/// The most messages that a sink is given at once.
pub const WRITTEN_AT_ONCE: usize = 1 << 18;

/// The bytes of a file that are read and parsed at once.
pub const CHUNK_BYTES: usize = 4 << 20;

/// The bytes of one line of a file. A dead letter has room for it.
pub const LONGEST_LINE: usize = 8 << 20;

/// So many bytes before a position in a file tell that it is still the same file.
pub const CHECKED_BYTES: usize = 1024;
