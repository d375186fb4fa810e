//! A subscription as plain data, the same in memory, between nodes and in the store.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use warpgrain_bridge::resident::{Durability, Overflow};

use crate::envelope::{Address, Kind};
use crate::value::portable;

/// The types of a subscription that takes whatever is published under its name. Its method still
/// refuses a message of another type.
pub const ANY_TYPES: u64 = 0;

/// What stands for a topic's types in any program, and their number in this one.
pub type Signature = (u64, u32);

/// Tells one subscription of an [`Owner`](super::Owner) from another.
pub type Id = [u64; 2];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interest {
    /// A topic's name, or a wildcard.
    pub pattern: Arc<str>,
    /// The [signature](super::Types::signature) of the topic's types.
    pub types: u64,
    /// Tells types of this program apart that have one signature. 0 unless this silo has made it.
    #[serde(skip)]
    pub own_types: u32,
    pub subscriber: Subscriber,
    /// The capacity and the policy of the queue that its grains have asked for.
    pub queue: Option<(usize, Overflow)>,
    pub high_priority: bool,
    /// When it was made, by its silo's clock.
    pub since: u64,
    /// Whether a turn has made it, so that it outlives its silo.
    pub is_lasting: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Subscriber {
    Grains(Grains),
    /// The queue with this number, in a lone silo or on a node.
    Stream {
        node: Option<u64>,
        number: u64,
    },
}

/// Grains that get a topic's messages.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Grains {
    pub address: Arc<Address>,
    pub durability: Durability,
    pub reach: Reach,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reach {
    /// The grain that has the message's key.
    Keyed,
    One(Box<[u8]>),
    All,
    /// The grain of the named stream with this key, which takes many messages as one page.
    Pages(Box<[u8]>),
    /// The host grain whose key the program makes from the message's. It cannot leave its silo.
    #[serde(skip)]
    Converted(Conversion),
}

/// A function from a topic's key to a grain's. A method has at most one for each type of key.
#[derive(Clone)]
pub struct Conversion(pub fn(&[u8]) -> Vec<u8>);

impl PartialEq for Conversion {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Conversion {}

impl Hash for Conversion {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl fmt::Debug for Conversion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Conversion")
    }
}

impl Interest {
    /// One that a turn makes.
    pub fn lasting(pattern: Arc<str>, types: u64, subscriber: Subscriber, since: u64) -> Self {
        Self {
            pattern,
            types,
            own_types: 0,
            subscriber,
            queue: None,
            high_priority: false,
            since,
            is_lasting: true,
        }
    }

    pub fn takes(&self, (signature, own): Signature) -> bool {
        self.types == ANY_TYPES || (self.types == signature && [0, own].contains(&self.own_types))
    }

    pub fn grains(&self) -> Option<&Grains> {
        if let Subscriber::Grains(grains) = &self.subscriber { Some(grains) } else { None }
    }

    pub fn is_resident(&self) -> bool {
        self.grains().is_some_and(|grains| grains.address.kind == Kind::Resident)
    }

    /// Whether a lone silo's device serves it. What a resident turn has subscribed goes through the host.
    pub fn is_on_device(&self) -> bool {
        self.is_resident() && !self.is_lasting
    }

    /// The key of its named stream, if it is one's.
    pub fn named_stream(&self) -> Option<&[u8]> {
        if let Reach::Pages(key) = &self.grains()?.reach { Some(key) } else { None }
    }

    /// Its grains, if each publishing silo keeps a queue in front of them.
    pub fn queued(&self) -> Option<&Grains> {
        self.grains().filter(|_| self.queue.is_some() && self.named_stream().is_none())
    }

    pub fn waits(&self) -> bool {
        self.queue.is_none_or(|(_, overflow)| overflow == Overflow::Wait)
    }

    /// Its grains, if stored messages can go straight to them: no queue may drop or refuse those.
    pub fn served_by_outbox(&self) -> Option<&Grains> {
        self.grains().filter(|_| self.waits() || self.queued().is_none())
    }

    /// Whether it is a named stream's, whose publishers wait while that is beyond its capacity.
    pub fn makes_publishers_wait(&self) -> bool {
        self.named_stream().is_some() && self.waits()
    }

    /// Whether it is for grains that the host serves, and that have no queue in front of them.
    pub fn goes_to_mailboxes(&self) -> bool {
        self.grains().is_some() && !self.is_on_device() && self.queued().is_none()
    }

    /// The type and the key of its grain, if it has only one.
    pub fn grain(&self) -> Option<(Kind, &str, &[u8])> {
        let Grains { address, reach, .. } = self.grains()?;
        let (Reach::One(key) | Reach::Pages(key)) = reach else { return None };
        Some((address.kind, &address.grain, key))
    }

    /// The key of its record, if it can have one. Equal subscriptions have the same, and it is a
    /// digest since a pattern and a grain's key together may be longer than a record's key.
    pub fn record_id(&self) -> Option<Id> {
        let Grains { address, reach, .. } = self.grains()?;
        if let Reach::Converted(_) = reach {
            return None;
        }
        let Address { kind, grain, method, .. } = &**address;
        let identity = (self.is_lasting, &self.pattern, self.types, kind, grain, method, reach);
        let digest = Sha256::digest(portable::to_bytes(&identity));
        Some(bytemuck::pod_read_unaligned::<Id>(&digest[..size_of::<Id>()]).map(u64::from_le))
    }
}
