//! A batch on its way, and the outcomes that have come so far.

use std::borrow::Cow;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tracing::Span;
use warpgrain_bridge::resident::{Cause, Sender};
use warpgrain_bridge::{CallErrorKind, Outcome};

use crate::cluster::Node;
use crate::host::{Holds, Site};
use crate::router::{Batch, Gathered, Outcomes, Verb};
use crate::time::Deadline;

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
    /// Keeps the shard of a host grain that has sent the messages from moving until they have their places. From
    /// another node, its next ones could pass them.
    pub sender_stays: Option<Holds>,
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
    /// A batch of its messages.
    pub fn batch(&self) -> Cow<'_, Batch> {
        match self.messages.len() == self.op.batch.len() {
            true => Cow::Borrowed(&self.op.batch),
            false => Cow::Owned(self.op.batch.select(&self.messages)),
        }
    }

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
            let _sender_stays = gathering.sender_stays.take();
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
