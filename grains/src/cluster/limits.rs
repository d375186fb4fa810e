//! Every limit and default of a cluster, each with its reason. The lease's are in `membership`.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::limits::LARGEST_VALUE;

/// Rises when a frame changes its meaning. Nodes with different numbers refuse each other.
pub const PROTOCOL: u32 = 2;

/// A frame of messages: the largest argument, with its key and its request context.
pub const LARGEST_REQUEST: usize = LARGEST_VALUE + (2 << 20);

/// A frame of replies, which a node only gets for what it has asked: all its grains, for a scan.
pub const LARGEST_ANSWER: usize = 1 << 30;

/// A bulk call is cut into frames of about this size, so that other calls wait for no more.
pub const FRAME_BYTES: usize = 256 << 10;

/// The bytes that a call in flight counts for, besides those of its messages.
pub const CALL_WEIGHT: usize = 512;

/// The messages of one frame. Each weighs something, so a node never sends more.
pub const MOST_MESSAGES: usize = FRAME_BYTES / MESSAGE_WEIGHT;

/// The weight of a node's calls that have no outcome yet, past which it refuses more.
pub const MOST_IN_FLIGHT: usize = 512 << 20;

/// The weight of one peer's frames that a node works on at once. A peer that keeps to
/// [`MOST_IN_FLIGHT`] passes it only with calls that it has given up.
pub const MOST_SERVED: usize = 2 * MOST_IN_FLIGHT;

/// HTTP/2's window and frame: enough for a fast network with a millisecond of delay.
pub const WINDOW_BYTES: u32 = 16 << 20;
pub const HTTP_FRAME_BYTES: u32 = 1 << 20;

/// How often deadlines are checked, and a shard that is on the move is asked for.
pub const TICK: Duration = Duration::from_millis(20);

/// How often the database is asked for the owners while messages are held.
pub const REFRESH_PERIOD: Duration = Duration::from_millis(100);

/// The least pause before a node tries again to load a shard that is damaged, or does not fit.
pub const UNFIT_PAUSE: Duration = Duration::from_secs(3);

/// How often a condition is looked at while a shard moves or a node starts or stops.
pub const GLANCE: Duration = Duration::from_millis(2);

/// The grain's node knows whether a late turn ran, so a caller waits this much longer to hear it.
pub const VERDICT_TIME: Duration = Duration::from_millis(250);

/// A quiet connection is probed this often, and is given up if the probe has no answer in time.
pub const PING_PERIOD: Duration = Duration::from_secs(2);
pub const PING_TIMEOUT: Duration = Duration::from_secs(8);

/// For a connection, with its handshakes.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a node that has taken resident shards holds its grains still for their earlier messages. A link that has
/// not delivered them by then has been given up.
pub const FLUSH_TIME: Duration =
    PING_PERIOD.saturating_add(PING_TIMEOUT).saturating_add(CONNECT_TIMEOUT);

/// How long a change of subscriptions waits for the links, before it goes through the store too.
pub const LINK_PATIENCE: Duration = Duration::from_secs(1);

/// How often the nodes look at the store for such changes, and for their confirmations.
pub const DETOUR_PERIOD: Duration = Duration::from_millis(200);

/// The pause before the next try of a connection or of the store. It doubles within this range.
pub const RETRY_PAUSES: RangeInclusive<Duration> =
    Duration::from_millis(25)..=Duration::from_secs(1);

/// How long calls are held for a shard's turns to end. Then the shard serves again, and the next try
/// has twice as long.
pub const DRAIN_TIMES: RangeInclusive<Duration> =
    Duration::from_millis(250)..=Duration::from_secs(8);

/// Between two tries, a shard serves for the time of the first divided by this.
pub const REST_SHARE: u32 = 4;

/// The pause before the next try to move a shard that has a volatile grain which cannot be written.
pub const UNMOVABLE_PAUSE: Duration = Duration::from_secs(60);

/// How long calls are held for the `on_deactivate` hooks of a shard's host grains, in each try.
pub const HOOK_TIME: Duration = Duration::from_secs(5);

/// How long a node waits for another as a courtesy, such as for its own last frame to be read.
pub const COURTESY: Duration = Duration::from_secs(2);

/// A record of volatile grains on the move.
pub const PART_BYTES: usize = 4 << 20;

/// The threads that encode, decode and send.
pub const MOST_THREADS: usize = 8;

/// A node that leaves gives nothing up for this long, in case the others leave too. A shard that it had
/// released to one of those would have no owner.
pub const LEAVE_PAUSE: Duration = Duration::from_millis(200);

/// How often a node looks into the outbox untold.
pub const OUTBOX_PERIOD: Duration = Duration::from_secs(1);

/// The least time between two weighings of the outbox, each of which reads all its rows.
pub const WEIGH_PERIOD: Duration = Duration::from_millis(100);

pub(super) use crate::limits::MESSAGE_WEIGHT;

/// How long a node keeps the stream of a client that does not ask for more.
pub const CLIENT_STREAM_LIFE: Duration = Duration::from_secs(30);

/// How long a node keeps a cut for a `settle` that it does not hear from.
pub const CUT_LIFE: Duration = Duration::from_secs(5);

/// How long a node's resident turns wait for the other nodes' copies in a scan's first try.
pub const SCAN_HOLD: Duration = Duration::from_secs(2);

/// How much longer than a call a node may take over one round of a step. The first may compile a kernel.
pub const STEP_PATIENCE: Duration = Duration::from_secs(60);

/// How often a node that waits for the next round of a step asks whether that goes on.
pub const STEP_DOUBT: Duration = Duration::from_millis(500);

/// What one node has for another in a round of a step, and its share of the step's commit: one answer.
pub const LARGEST_PARCEL: usize = LARGEST_ANSWER - FRAME_BYTES;
