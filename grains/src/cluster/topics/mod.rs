//! Topics across nodes.
//!
//! Each node tells all others, and the clients, what it has subscribed. A publisher works out the
//! subscribers by itself, and sends one batch in which they share the message. So a grain gets it as
//! it gets a call, once and in order, and the message goes over each link once.

mod fan_out;
mod interests;
mod publish;
mod subscribe;

pub use fan_out::{FanOut, Purpose};
pub use interests::Interests;
use serde::{Deserialize, Serialize};
pub(crate) use subscribe::Wish;

use super::wire::Callee;

/// A subscription.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interest {
    /// A topic's name, or a wildcard.
    pattern: String,
    /// The topic's [`types`].
    types: u64,
    high_priority: bool,
    /// When it was made, by its node's clock.
    since: u64,
    subscriber: Subscriber,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Subscriber {
    callee: Callee,
    reach: Reach,
    /// The same grains as the outbox knows them.
    pub stored: Option<crate::outbox::Subscribed>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Reach {
    /// The grain that has the message's key.
    Keyed,
    /// The same, for a host grain whose key has other bytes than it has on a device.
    KeyedByParts(warpgrain_kernels::key::KeyParts),
    One(Vec<u8>),
    All,
    /// The streams of one node.
    Streams,
}

impl Subscriber {
    /// How many messages it makes of one publish.
    pub fn messages(&self) -> usize {
        if self.reach == Reach::All { self.callee.kind.shards().len() } else { 1 }
    }
}
