//! Events: what an executor tells the host beside the replies in a lane.

use std::sync::Arc;

use warpgrain_kernels::runtime::cell;

use super::host::Parcel;
use super::hub::Hub;
use super::lane::Part;
use super::snapshot::Target;
use super::step::{Spill, SpillTarget};
use crate::{CallError, CallErrorKind, Outcome, Overload};

/// The item of a message in a lane that an event is about.
#[derive(Clone, Copy, Debug)]
pub(super) struct Origin {
    pub lane: usize,
    pub position: u32,
    pub item: u32,
}

pub(super) struct Event<'a> {
    pub epoch: usize,
    /// Those of the request, and `ASKED`.
    pub flags: u32,
    /// `None` for a message that a turn sent.
    pub origin: Option<Origin>,
    pub body: Body<'a>,
}

pub(super) enum Body<'a> {
    /// `key` may be followed by other words.
    Failed {
        method: usize,
        key: &'a [u32],
        kind: CallErrorKind,
    },
    /// `message` is the key and the argument.
    Held {
        method: usize,
        message: &'a [u32],
    },
    Replied {
        reply: &'a [u32],
    },
    /// `message` is the key and the message, and may be followed by padding.
    Delivered {
        topic: u32,
        subscriber: u32,
        message: &'a [u32],
    },
    Spilled {
        sender: Sender<'a>,
        to: SpillTarget,
        message: &'a [u32],
    },
    /// A durable grain's key and message.
    Deferred {
        to: Target,
        message: &'a [u32],
    },
}

/// Who wrote a letter, and its place among that grain's letters.
pub(super) struct Sender<'a> {
    pub grain: usize,
    pub key: &'a [u32],
    pub sequence: u32,
}

/// The error for one of the runtime's own verdicts.
pub(super) fn refusal(verdict: u32) -> CallErrorKind {
    match verdict {
        cell::RECEIVER_FULL => CallErrorKind::Overloaded(Overload::Receiver),
        cell::STEP_FULL => CallErrorKind::Overloaded(Overload::Step),
        _ => CallErrorKind::Overloaded(Overload::Storm),
    }
}

/// Handles an event. This never waits, and never runs a turn.
pub(super) fn handle(hub: &Arc<Hub>, event: Event<'_>) {
    let Event { epoch, flags, origin, body } = event;
    if hub.failure().is_some() {
        return;
    }
    let answer = Answer::new(hub, origin);
    match body {
        Body::Failed { method, key, kind } => {
            // A turn that was refused room is rolled back, so it is as if it never ran.
            let ran = matches!(kind, CallErrorKind::Failed(_));
            let outcome = if ran { Outcome::Ran } else { Outcome::DidNotRun };
            answer.fail(hub.error(kind, outcome, method, Some(key)));
        }
        Body::Held { method, message } => hub.held.hold(hub, method, message, epoch, flags, answer),
        Body::Replied { reply } => answer.reply(Vec::new(), reply.to_vec()),
        Body::Delivered { topic, subscriber, message } => {
            let caller = origin.map(|_| (answer, flags));
            hub.hosts.deliver(
                hub,
                subscriber,
                Parcel::new(topic, message, hub.epochs.cause_in(epoch), caller),
            );
        }
        Body::Spilled { sender, to, message } => {
            hub.steps.spill(Spill::new(&sender, to, message), origin.is_some());
        }
        Body::Deferred { to, message } => {
            hub.relay.push(hub, to, message, epoch, hub.state.has_durable());
        }
    }
}

/// The duty to say how an event ended. A drop says that it went well, with no reply.
pub(super) struct Answer {
    hub: Arc<Hub>,
    /// The lane, position and item.
    to: Option<(usize, u64, u32)>,
}

impl Answer {
    fn new(hub: &Arc<Hub>, origin: Option<Origin>) -> Self {
        let to = origin.map(|it| (it.lane, hub.lanes[it.lane].widen(it.position), it.item));
        Self { hub: hub.clone(), to }
    }

    pub(super) fn has_caller(&self) -> bool {
        self.to.is_some()
    }

    pub(super) fn reply(self, key: Vec<u32>, reply: Vec<u32>) {
        self.give(vec![Part::reply(key, reply)]);
    }

    pub(super) fn fail(self, error: CallError) {
        self.give(vec![Part::failure(error)]);
    }

    /// Failures that no caller waits for are kept for `settle`.
    pub(super) fn give(mut self, mut parts: Vec<Part>) {
        match self.to.take() {
            Some((lane, position, item)) => {
                parts.iter_mut().for_each(|part| part.item = item);
                self.hub.lanes[lane].resolve(&self.hub, position, parts);
            }
            None => self.hub.failures.record_all(parts),
        }
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        if let Some((lane, position, _)) = self.to {
            self.hub.lanes[lane].resolve(&self.hub, position, Vec::new());
        }
    }
}
