//! The timings of leases, each with its reason.

use std::ops::RangeInclusive;
use std::time::Duration;

/// Outlasts a stall of the database or of a node, and leaves 5 of 15 seconds to take over in.
pub const DEFAULT_LEASE: Duration = Duration::from_secs(10);

/// A shorter lease is lost to any hiccup, and a longer one is no failover.
pub const LEASES: RangeInclusive<Duration> = Duration::from_millis(250)..=Duration::from_secs(3600);

/// Between the starts of two rounds, however many callers ask for one.
pub const SHORTEST_PAUSE: Duration = Duration::from_millis(25);

/// Between rounds while shards are on their way, since calls wait for those.
pub const BUSY_PAUSE: Duration = Duration::from_millis(100);

/// How long a change can go unnoticed.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// A new connection and a round on it take this long on a loaded machine.
const LEAST_PATIENCE: Duration = Duration::from_secs(3);

/// The length of a lease, and what follows from it.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub lease: Duration,
}

impl Timing {
    /// How long a node serves after it has sent a renewal. The rest allows for clocks' rates.
    pub fn serving(self) -> Duration {
        self.lease * 9 / 10
    }

    /// Between rounds when nothing moves. Several in a row may fail without harm.
    pub fn pause(self) -> Duration {
        LONGEST_PAUSE.min(self.lease / 10)
    }

    /// When a round is given up, with its connection.
    pub fn patience(self) -> Duration {
        LEAST_PATIENCE.max(self.lease / 3)
    }

    /// A gap between answers that may have cost the other nodes their leases too.
    pub fn outage(self) -> Duration {
        self.lease / 2
    }

    /// How long a node expels nobody after an outage, so that the others can come back as it did.
    pub fn grace(self) -> Duration {
        self.lease / 3
    }
}
