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
use warpgrain_bridge::TypeInfo;

use super::catalog::Catalog;
use super::wire::{Callee, Kind, signature};
use crate::checkpoint::fingerprint;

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
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Reach {
    /// The grain that has the message's key.
    Keyed,
    /// The same, for a host grain whose key is that text without its padding.
    KeyedByText,
    One(Vec<u8>),
    All,
    /// The streams of one node.
    Streams,
}

/// The signature of a topic's message, key and reply. It has their names, without their modules, so
/// that types which only look alike stay apart, as they do in a lone silo.
pub fn types(parts: [TypeInfo; 3]) -> u64 {
    signature(parts.map(|part| {
        let pieces = part.name.split_inclusive(|it: char| !(it.is_alphanumeric() || it == '_'));
        let name: String = pieces.filter(|piece| !piece.ends_with(':')).collect();
        signature([fingerprint(part), crc32fast::hash(name.as_bytes()).into()])
    }))
}

impl Subscriber {
    /// The program's number of its method, if it is of a stored resident type.
    pub fn stored_method(&self, catalog: &Catalog) -> Option<usize> {
        let callee = Some(&self.callee).filter(|it| it.kind == Kind::Resident)?;
        let is_stored =
            |&it: &usize| catalog.residents[catalog.program.methods[it].grain].is_stored;
        catalog.find_resident(callee).ok().filter(is_stored)
    }

    /// How many messages it makes of one publish.
    pub fn messages(&self) -> usize {
        if self.reach == Reach::All { self.callee.kind.shards().len() } else { 1 }
    }

    /// The key of the resident grain that a message with this key reaches. None for all grains.
    pub fn key<'a>(&'a self, published: &'a [u8]) -> Option<&'a [u8]> {
        match &self.reach {
            Reach::All => None,
            Reach::One(own) => Some(own),
            _ => Some(published),
        }
    }
}

/// Whether a topic's name, or a wildcard, stands for `topic`.
fn matches(pattern: &str, topic: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(prefix) => topic.len() > prefix.len() && topic.starts_with(prefix),
        None => topic == pattern,
    }
}
