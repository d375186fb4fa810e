//! Events: what an executor tells the host beside the replies in a lane.

use std::sync::Arc;

use warpgrain_kernels::runtime::cell;

use crate::resident::To;
use crate::resident::answer::{Answer, Origin, Reply};
use crate::resident::batch::Run;
use crate::resident::failures::Loss;
use crate::resident::hub::Hub;
use crate::resident::step::{Spill, SpillTarget};
use crate::resident::subscribers::{Publisher, TopicBatch};
use crate::{CallErrorKind, Outcome, Overload};

pub(crate) struct Event<'a> {
    pub generation: usize,
    /// Those of the request.
    pub flags: u32,
    /// `None` for a message that a turn sent.
    pub origin: Option<Origin>,
    pub body: Body<'a>,
}

/// Each `message` is a key and then an argument.
pub(crate) enum Body<'a> {
    Failed {
        method: usize,
        message: &'a [u32],
        kind: CallErrorKind,
    },
    Stashed {
        method: usize,
        message: &'a [u32],
        /// A bit for each of its grains that is not on the device.
        absent: u32,
    },
    /// An `Event` whose time has not come.
    Early {
        method: usize,
        message: &'a [u32],
    },
    Replied {
        reply: &'a [u32],
    },
    /// A publish from the host. `message` may be followed by padding.
    Delivered {
        topic: u32,
        subscriber: u32,
        message: &'a [u32],
        asked: bool,
    },
    Spilled {
        sender: Sender<'a>,
        to: SpillTarget,
        message: &'a [u32],
    },
    /// A step's turn that is due, and has to wait.
    Deferred {
        method: usize,
        message: &'a [u32],
    },
}

/// Who wrote an envelope, and its place among that grain's envelopes.
pub(crate) struct Sender<'a> {
    pub grain: usize,
    pub key: &'a [u32],
    pub sequence: u32,
}

/// The error for one of the runtime's own verdicts.
pub(crate) fn refusal(verdict: u32) -> CallErrorKind {
    match verdict {
        cell::RECEIVER_FULL => CallErrorKind::Overloaded(Overload::Receiver),
        cell::SAME_GRAIN => CallErrorKind::SameGrain,
        cell::TRANSACTS_IN_STEP => CallErrorKind::Unsupported(
            "a step has a fixed order for each grain, so its turns cannot start a transaction; send a message".to_owned(),
        ),
        cell::OFFERS_OUTSIDE_STEP => CallErrorKind::Unsupported(
            "only a step's turns can offer; keep the value in the state, and offer it in the method that the step runs".to_owned(),
        ),
        cell::BAD_POSITION => CallErrorKind::Unsupported("a turn has offered at a position that is infinite or NaN".to_owned()),
        cell::STEP_FULL => CallErrorKind::Overloaded(Overload::Step),
        _ => CallErrorKind::Overloaded(Overload::Storm),
    }
}

/// Handles an event. This never waits, and never runs a turn.
pub(crate) fn handle(hub: &Arc<Hub>, event: Event<'_>) {
    let Event { generation, flags, origin, body } = event;
    if hub.status.failure().is_some() {
        return;
    }
    let answer = origin.map_or(Answer::Nobody, |origin| {
        Answer::Lane(Reply::new(hub.clone(), origin, hub.lanes[origin.lane].widen(origin.position)))
    });
    match body {
        Body::Failed { method, message, kind } => {
            // A turn that was refused room is rolled back, so it is as if it never ran.
            let ran = matches!(kind, CallErrorKind::Failed(_));
            let outcome = if ran { Outcome::Ran } else { Outcome::DidNotRun };
            fail(hub, method, Run::one(generation, flags, message), (kind, outcome), answer);
        }
        Body::Stashed { method, message, absent } => {
            stash(hub, method, Run::one(generation, flags, message), absent, answer);
        }
        Body::Early { method, message } if !hub.owns(method, message) => {
            pass_on(hub, method, Run::one(generation, flags, message), answer);
        }
        Body::Early { method, message } if hub.waiting_events.is_full() => {
            let refusal = (CallErrorKind::Overloaded(Overload::Waiting), Outcome::DidNotRun);
            fail(hub, method, Run::one(generation, flags, message), refusal, answer);
        }
        Body::Early { method, message } => hub.waiting_events.add_one(method, message),
        Body::Replied { reply } => answer.reply(&hub.failures, Vec::new(), reply.to_vec()),
        Body::Delivered { topic, subscriber, message, asked } => {
            let Answer::Lane(reply) = answer else { unreachable!("the host publishes by a lane") };
            match hub.hosts.get(subscriber) {
                Some(queue) if queue.is_outside() => {}
                Some(queue) => {
                    let message = Run::one(generation, flags, &message[..queue.stride()]);
                    let (topic, cause) = (
                        (topic, hub.routing.names.of(topic)),
                        hub.generations.cause_in(generation),
                    );
                    let publisher = Some(Publisher::InLane(reply));
                    queue.receive(TopicBatch {
                        publisher,
                        asked,
                        ..TopicBatch::new(topic, message, Some(cause))
                    });
                }
                None => hub.failures.lose(Loss::Undeliverable(hub.routing.names.of(topic)), 1),
            }
        }
        Body::Spilled { sender, to, message } => hub.steps.spill(Spill::new(&sender, to, message)),
        Body::Deferred { method, message } => hub.steps.defer(method, message),
    }
}

/// Stashes a message, unless its grain is another node's.
pub(crate) fn stash(hub: &Arc<Hub>, method: usize, message: Run<'_>, absent: u32, answer: Answer) {
    if absent != 0 && !hub.owns(method, message.words) {
        pass_on(hub, method, message, answer);
    } else {
        hub.stash.add(hub, method, message, absent, answer);
    }
}

/// Tells a message's caller that it has failed, or makes it a dead letter. A step's envelope is
/// both, since the step returns its first failure.
pub(crate) fn fail(
    hub: &Arc<Hub>,
    method: usize,
    message: Run<'_>,
    (kind, outcome): (CallErrorKind, Outcome),
    answer: Answer,
) {
    if message.flags & cell::ONE_WAY != 0 {
        return hub.outputs.dead_letters(method, message, kind, outcome);
    }
    let error = hub.plan.error(kind, outcome, method, Some(message.words));
    if message.flags & (cell::STEP | cell::SWEPT) == cell::STEP {
        // An envelope does not say who sent it.
        let envelope = Run { flags: hub.plan.highest_durability().flags(), ..message };
        hub.outputs.bury(method, envelope, error.clone());
    }
    match answer {
        Answer::Nobody if message.flags & cell::STEP != 0 => hub.steps.fail(hub, error),
        _ => answer.fail(&hub.failures, error),
    }
}

/// Makes an output of a message for a grain that the runtime does not own, or fails its caller.
pub(crate) fn pass_on(hub: &Hub, method: usize, message: Run<'_>, answer: Answer) {
    if message.flags & cell::ONE_WAY != 0 {
        return hub.outputs.send(To::Method(method), message);
    }
    let kind = CallErrorKind::Unreachable("this node does not own the grain".to_owned());
    answer
        .fail(&hub.failures, hub.plan.error(kind, Outcome::DidNotRun, method, Some(message.words)));
}
