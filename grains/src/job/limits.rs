//! The limits of jobs, each with its reason.

use std::time::Duration;

/// A job's name, in bytes. With a partition's, of up to `LONGEST_POSITION`, it is a record's key.
pub const LONGEST_NAME: usize = 256;

/// Each node reads the positions of all partitions several times a second, so both are small.
pub const MOST_PARTITIONS: usize = 4096;
pub const LONGEST_POSITION: usize = 1024;

/// How long a partition may have no record before it stops holding event time back, by default.
pub const IDLE_AFTER: Duration = Duration::from_secs(60);

/// How often a source is asked for new partitions. Each time may take a new connection to its broker.
pub const LISTING_PERIOD: Duration = Duration::from_secs(2);

/// The pause before a source or a sink that is unavailable is opened again.
pub const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// How many chunks may be on their way to their grains: at least, and while their messages take less than this share
/// of `spill_bytes`.
pub const CHUNKS_IN_FLIGHT: std::ops::Range<usize> = 4..256;
pub const IN_FLIGHT_ONE_IN: usize = 64;

/// What a message that is no event takes there beside its bytes, since it may be stashed.
pub const STASHED_WEIGHT: usize = 200;

/// How often a node looks at its shards and at the other nodes' progress.
#[cfg(feature = "cluster")]
pub const SHARING_PERIOD: Duration = Duration::from_millis(200);

/// After so many bytes of messages, a node waits until their grains have them.
#[cfg(feature = "cluster")]
pub const BYTES_IN_OUTBOX: usize = 4 << 20;

/// Past this share of `spill_bytes` in waiting events, a job reads only the partitions that hold event time back. Else
/// the others would take all the room, and each round of event time would have little to run.
pub const ALIGNED: f64 = CROWDED / 2.0;

/// Past this one, it reads nothing while events can run.
pub const CROWDED: f64 = 1.0 / 8.0;

/// The most messages that a sink is given at once.
pub const WRITTEN_AT_ONCE: usize = 1 << 18;

/// The bytes of a source that are read and parsed at once.
pub const CHUNK_BYTES: usize = 4 << 20;

/// The bytes of one line of a file. A dead letter has room for it.
pub const LONGEST_LINE: usize = 8 << 20;

/// So many bytes before a position in a file tell that it is still the same file.
pub const CHECKED_BYTES: usize = 1024;

/// The most messages that are asked of a broker at once, or sent to it with no answer yet.
#[cfg(any(feature = "nats", feature = "kafka"))]
pub const MESSAGES_AT_ONCE: usize = 4096;

/// How long a broker may take to answer.
#[cfg(any(feature = "nats", feature = "kafka"))]
pub const BROKER_TIMEOUT: Duration = Duration::from_secs(5);
