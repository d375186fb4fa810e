//! What a message is for.

use std::fmt;

use serde::{Deserialize, Serialize};
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::Name;
use crate::cluster::membership::NodeId;
use crate::envelope::Kind;

/// Types and methods go by name, since their numbers differ between programs.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Callee {
    pub verb: Verb,
    pub kind: Kind,
    /// The grain's type, or the topic.
    pub grain: Name,
    pub method: Name,
    /// The [`signature`] of the key and the argument.
    pub types: u64,
    /// That of the reply, if the caller reads it.
    pub reply: Option<u64>,
    /// Whether the message is through once it has its place in a queue.
    pub one_way: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Verb {
    Call,
    /// A one-way message that has been accepted: it has no deadline, and is through once it has a place.
    Accept,
    Peek,
    Load,
    Delete,
    Deactivate,
    Remind,
    // For these three, a message's key is one byte: the place of a shard among those of its kind.
    CallAll,
    Scan,
    Clear,
    /// For no grain, but for a node.
    Chore(NodeId, Chore),
    /// A paused shard waits for what came to this host grain as the batch's `call`.
    Urge,
    /// For the outcome of a call that has moved with its host grain. The argument is its number.
    Claim,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Chore {
    /// Hand a topic's message to the node's streams.
    Streams,
    Settle,
    /// Answer once all has arrived that the node's resident grains have sent.
    Flush,
    /// Read the shared tables again.
    Tables,
    /// Tell how the node is, for another's dashboard.
    Status,
    /// Answer once the node admits nothing from outside, and has run what it has.
    WindDown,
}

impl Callee {
    /// One that has no method and no types, and whose caller waits for its end.
    pub fn new(verb: Verb, kind: Kind, grain: impl Into<Name>) -> Self {
        let (grain, method) = (grain.into(), Name::default());
        Self { verb, kind, grain, method, types: 0, reply: None, one_way: false }
    }

    /// The shard of a message, unless it is for a node.
    #[inline]
    pub fn shard(&self, key: &[u8]) -> Option<usize> {
        match self.verb {
            Verb::Chore(..) => None,
            Verb::CallAll | Verb::Scan | Verb::Clear => {
                Some(self.kind.shards().start + usize::from(key.first().copied().unwrap_or(0)))
            }
            _ => Some(self.kind.shard_of(key)),
        }
    }

    pub fn error(&self, kind: CallErrorKind, outcome: Outcome) -> CallError {
        CallError::new(kind, outcome, self.to_string())
    }

    pub fn mismatch(&self, how: &str) -> CallError {
        self.error(CallErrorKind::Mismatch(format!("the grain's node {how}")), Outcome::DidNotRun)
    }
}

impl fmt::Display for Callee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.method {
            "" => f.write_str(&self.grain),
            method => write!(f, "{}.{method}", self.grain),
        }
    }
}
