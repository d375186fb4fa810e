//! The limits and times of coordinated transactions, each with its reason.

use std::ops::RangeInclusive;
use std::time::Duration;

/// The most that wait at one silo. Each takes about 300 bytes beside its argument.
pub const MOST_WAITING: usize = 1 << 21;

/// The most grains that the transactions of one round name, repeats included. They share a commit.
pub const ROUND_GRAINS: usize = 1 << 14;

/// What the resident states and the arguments of one round may weigh.
pub const ROUND_BYTES: usize = 8 << 20;

/// How many rounds of new transactions a silo has under way. One can then commit while the next gets its grains.
pub const NEW_ROUNDS: usize = 3;

/// What the keys in one request for grains may weigh. A larger one would be split on a link, and two rounds could then
/// get the parts in different orders.
pub const HOLD_BYTES: usize = 192 << 10;

/// How long a round waits for a host grain, while it keeps others. That grain's turn may be calling one of those.
/// Once a grain has been slow it doubles, up to [`SLOW_PATIENCE`], since several grains may have long mailboxes.
pub const HOST_PATIENCE: Duration = Duration::from_millis(50);

/// The same for resident grains, which mostly wait for other rounds. It doubles with each try.
pub const RESIDENT_PATIENCE: RangeInclusive<Duration> =
    Duration::from_millis(500)..=Duration::from_secs(4);

/// How long a round waits for one slow host grain, while it keeps no other.
pub const SLOW_PATIENCE: Duration = Duration::from_secs(10);

/// What a holder has beyond the patience, to get its grains stored and its answer back.
pub const ANSWER_TIME: Duration = Duration::from_secs(2);

/// How long a node keeps grains for a silo that says nothing more. It grows with each try.
pub const HOLD_LEASE: Duration = Duration::from_secs(4);

/// The pause before a transaction tries again doubles from the first to the second.
pub const BACK_OFF: RangeInclusive<Duration> =
    Duration::from_millis(2)..=Duration::from_millis(250);

/// How long after its deadline a caller waits to learn whether its transaction has run.
pub const LAST_WORD: Duration = Duration::from_millis(250);

/// How long the verdict of a round that was given up keeps its commit from arriving late.
pub const VERDICT_LIFETIME: Duration = Duration::from_secs(3600);

/// How long a call's id is remembered by default.
pub const ID_LIFETIME: Duration = Duration::from_secs(24 * 3600);

/// The longest id, in bytes.
pub const LONGEST_ID: usize = 512;
