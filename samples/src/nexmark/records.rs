//! The events of an auction site.

use serde::{Deserialize, Serialize};
use warpgrain::FixedString;

/// A person's name.
pub type Name = FixedString<64>;

/// One line of input. Times are milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Record {
    Person { id: u64, name: Name, time: u64 },
    Auction { id: u64, seller: u64, category: u64, time: u64, expires: u64 },
    Bid { auction: u64, bidder: u64, price: u64, time: u64 },
}

impl Record {
    /// When it happened.
    pub fn time(&self) -> u64 {
        let (Self::Person { time, .. } | Self::Auction { time, .. } | Self::Bid { time, .. }) =
            self;
        *time
    }
}
