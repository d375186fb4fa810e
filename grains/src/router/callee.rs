//! What a message is for.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

#[cfg(feature = "cluster")]
use crate::durable::outbox::{Method, Place};
use crate::envelope::{Address, Kind};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Callee {
    pub verb: Verb,
    /// For a queue, it has the topic's name in the place of a grain's.
    pub address: Arc<Address>,
    /// The fingerprint of a host grain's key, if the sender knows it.
    pub key: Option<u64>,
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
    /// For all grains of a type. The key is one byte, the place of a shard among those of its kind; or
    /// in a lone silo none.
    CallAll,
    /// For a subscriber's queue: a node's, or else the sender's own.
    Queue {
        node: Option<u64>,
        number: u64,
        is_accepted: bool,
    },
    /// Waits until such a queue is within its capacity.
    Room {
        node: Option<u64>,
        number: u64,
    },
    /// Waits until a named stream has the message at the position that is the argument; with 0, until
    /// it is within its capacity.
    Watch,
    /// Stops a grain for a transaction's round, and gives its state.
    /// It fails at once while the grain's shard moves.
    Hold,
    /// Does nothing, once a node serves the grain.
    Reach,
    /// Lets the grains of a round go on: a node's, or else the sender's own.
    Release {
        node: Option<u64>,
    },

    #[cfg(feature = "cluster")]
    Peek,
    #[cfg(feature = "cluster")]
    Load,
    #[cfg(feature = "cluster")]
    Delete,
    #[cfg(feature = "cluster")]
    Deactivate,
    #[cfg(feature = "cluster")]
    Remind,
    /// It has keys like `CallAll`.
    #[cfg(feature = "cluster")]
    Clear,
    /// For no grain, but for a node.
    #[cfg(feature = "cluster")]
    Chore(u64, Chore),
    /// A paused shard waits for what came to this host grain as the batch's `call`.
    #[cfg(feature = "cluster")]
    Urge,
    /// The caller has dropped what came to this host grain as the batch's `call`.
    #[cfg(feature = "cluster")]
    CallerGone,
    /// For the outcome of a call that has moved with its host grain. The argument is its number.
    #[cfg(feature = "cluster")]
    Claim,
}

#[cfg(feature = "cluster")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Chore {
    /// Keep a stream for a client.
    ClientStream,
    /// Tell the node's clients of a new node, and name them.
    Clients,
    /// Settle all work so far, or what came before the cut with this id.
    Settle(u32),
    /// The same for event time, which takes no failure from a later `settle`.
    Drain(u32),
    BeginCut(u32),
    EndCut(u32),
    /// For a scan with this number: copy the callee's type, and stand still for at most so long.
    Copy(u64, std::time::Duration),
    ReadCopy(u64),
    DropCopy(u64),

    /// Answer once all has arrived that the node's resident grains have sent.
    Flush,
    /// Tell of the node's event time, and perhaps store its grains.
    LookAtEvents(bool),
    /// Run its part of a round of event time.
    RunEvents,
    /// Store all that has been answered.
    Save,
    /// Read the shared tables again.
    Tables,
    /// Tell how the node is, for another's dashboard.
    Status,
    /// Answer once the node admits nothing from outside, and has run what it has.
    WindDown,
    /// The argument says what to do for a step.
    Step,
}

impl Callee {
    /// One whose caller waits for its end, and reads no reply.
    pub fn at(verb: Verb, address: Arc<Address>) -> Self {
        Self { verb, address, key: None, reply: None, one_way: false }
    }

    /// The same for one that has no method and no types.
    pub fn new(verb: Verb, kind: Kind, name: impl Into<String>) -> Self {
        Self::at(
            verb,
            Arc::new(Address {
                kind,
                grain: name.into(),
                method: String::new(),
                key: 0,
                argument: 0,
            }),
        )
    }

    /// A call of one of this program's methods, with its reply if that can become bytes.
    #[cfg(feature = "cluster")]
    pub fn of(method: &Method) -> Self {
        let key =
            if let Place::Host { grain, .. } = &method.place { Some(grain.key) } else { None };
        Self { key, reply: method.reply.ok(), ..Self::at(Verb::Call, method.address.clone()) }
    }

    /// The shard of a message, unless it is for a node.
    #[cfg(feature = "cluster")]
    #[inline]
    pub fn shard(&self, key: &[u8]) -> Option<usize> {
        match self.verb {
            Verb::Chore(..) | Verb::Queue { .. } | Verb::Room { .. } | Verb::Release { .. } => None,
            Verb::CallAll | Verb::Clear => Some(
                self.address.kind.shards().start + usize::from(key.first().copied().unwrap_or(0)),
            ),
            _ => Some(self.address.kind.shard_of(key)),
        }
    }

    pub fn error(&self, kind: CallErrorKind, outcome: Outcome) -> CallError {
        let target = match &*self.address {
            Address { grain, method, .. } if method.is_empty() => grain.clone(),
            Address { grain, method, .. } => format!("{grain}.{method}"),
        };
        CallError::new(kind, outcome, target)
    }

    pub fn mismatch(&self, how: &str) -> CallError {
        self.error(CallErrorKind::Mismatch(format!("the grain's silo {how}")), Outcome::DidNotRun)
    }
}
