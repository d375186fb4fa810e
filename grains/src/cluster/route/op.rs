//! A batch on its way, and the outcomes that have come so far.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tracing::Span;
use warpgrain_bridge::resident::Cause;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use crate::cluster::Node;
use crate::cluster::wire::{Batch, Outcomes, Verb};
use crate::host::{Deadline, Site};
use warpgrain_bridge::resident::Sender;

/// What stands behind a batch.
pub struct Source {
    pub deadline: Deadline,
    /// What `settle` waits for until every message has its outcome.
    pub cause: Option<Cause>,
    /// Whether a turn sent it.
    pub from_turn: bool,
    /// The way into this node's device that its sender's other messages take, if it has one.
    pub sender: Option<Sender>,
}

impl Source {
    pub fn of_turn(deadline: Deadline, cause: Cause) -> Self {
        Self { deadline, cause: Some(cause), from_turn: true, sender: None }
    }
}

pub struct Op {
    pub node: Weak<Node>,
    /// Rises in the order of sending.
    pub number: u64,
    pub batch: Batch,
    /// For each message. One that is for a node has a number past all shards.
    pub shards: Vec<u16>,
    pub deadline: Deadline,
    pub from_turn: bool,
    pub sender: Option<Sender>,
    /// If a durable grain calls: how many of this node's commits may have messages that it must not pass.
    pub follows: u64,
    pub _span: Span,
    pub _room: Room,
    pub gathering: Mutex<Gathering>,
}

/// A share of a count, until it is dropped.
pub struct Room(pub Arc<AtomicUsize>, pub usize);

impl Drop for Room {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

pub struct Gathering {
    pub left: usize,
    pub pieces: Vec<(Vec<u32>, Outcomes)>,
    pub cause: Option<Cause>,
    pub caller: Option<(oneshot::Sender<Unheard>, Option<Arc<Site>>)>,
}

/// Outcomes on their way to a caller. If it has gone, or goes, `settle` reports the failures.
pub struct Unheard(pub Option<Gathered>, Option<Arc<Site>>);

impl Drop for Unheard {
    fn drop(&mut self) {
        if let (Some(gathered), Some(site)) = (&self.0, &self.1) {
            gathered.errors().for_each(|error| site.runtime.cause().fail(error.clone()));
        }
    }
}

/// Some messages of an op, by their rising numbers.
pub struct Slice {
    pub op: Arc<Op>,
    pub messages: Vec<u32>,
}

impl Slice {
    /// Gives each of its messages its outcome.
    pub fn end(self, outcomes: Outcomes) {
        if let Some(claim) = outcomes.claim.filter(|_| self.op.batch.terms.claims) {
            return match self.op.node.upgrade() {
                Some(node) => node.follow(self, claim),
                None => self.fail(CallErrorKind::ShutDown, Outcome::MayHaveRun),
            };
        }
        let mut gathering = self.op.gathering.lock();
        gathering.left -= self.messages.len();
        gathering.pieces.push((self.messages, outcomes));
        if gathering.left == 0 {
            let pieces = std::mem::take(&mut gathering.pieces);
            let gathered = Gathered { pieces, total: self.op.batch.len() };
            let (caller, _cause) = (gathering.caller.take(), gathering.cause.take());
            drop(gathering);
            if let Some((caller, site)) = caller {
                drop(caller.send(Unheard(Some(gathered), site)));
            }
        }
    }

    pub fn fail(self, kind: CallErrorKind, outcome: Outcome) {
        let first = self.messages.first().map_or(0, |&first| first as usize);
        let run = self.op.batch.runs().find(|run| run.messages.contains(&first));
        let callee = run.expect("the runs cover all messages").callee;
        // A claim that does not arrive says nothing of the call that it is for.
        let outcome = if callee.verb == Verb::Claim { Outcome::MayHaveRun } else { outcome };
        let error = callee.error(kind, outcome);
        let count = self.messages.len();
        self.end(Outcomes::failed(count, error));
    }

    /// Takes out the messages that `chosen` picks by their place in the slice and their number.
    pub fn split_off(&mut self, mut chosen: impl FnMut(usize, u32) -> bool) -> Option<Self> {
        let mut places = 0..;
        let taken = self.messages.extract_if(.., |it| chosen(places.next().unwrap_or(0), *it));
        let messages: Vec<_> = taken.collect();
        (!messages.is_empty()).then(|| Self { op: self.op.clone(), messages })
    }
}

/// The outcomes of all messages of a batch.
pub struct Gathered {
    pieces: Vec<(Vec<u32>, Outcomes)>,
    total: usize,
}

impl Gathered {
    pub fn failed(total: usize, error: CallError) -> Self {
        let pieces =
            (total > 0).then(|| ((0..total as u32).collect(), Outcomes::failed(total, error)));
        Self { pieces: pieces.into_iter().collect(), total }
    }

    /// The outcome of a batch of one message.
    pub fn only(&self) -> Result<&[u8], CallError> {
        let first = self.pieces.first().and_then(|(_, outcomes)| outcomes.iter().next());
        first.expect("the batch has a message").map_err(Clone::clone)
    }

    pub fn in_order(&self) -> Vec<Result<&[u8], &CallError>> {
        let mut ordered = vec![Ok(&[][..]); self.total];
        for (messages, outcomes) in &self.pieces {
            let each = messages.iter().zip(outcomes.iter());
            each.for_each(|(&message, outcome)| ordered[message as usize] = outcome);
        }
        ordered
    }

    pub fn errors(&self) -> impl Iterator<Item = &CallError> {
        self.pieces.iter().flat_map(|(_, outcomes)| outcomes.errors())
    }

    /// The first error, if there is one.
    pub fn check(&self) -> Result<(), CallError> {
        self.errors().next().cloned().map_or(Ok(()), Err)
    }
}
