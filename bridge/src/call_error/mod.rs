//! Why a call has no reply, and whether its turn ran.

mod wire;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use warpgrain_kernels::grain::Fault;

use crate::topic::TopicError;

/// A call that ended without its reply.
#[derive(Clone, Debug)]
pub struct CallError(Arc<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: CallErrorKind,
    outcome: Outcome,
    target: String,
}

impl CallError {
    /// An error of the call to `target`, which names a grain's method or a topic.
    #[doc(hidden)]
    pub fn new(kind: CallErrorKind, outcome: Outcome, target: impl Into<String>) -> Self {
        Self(Arc::new(Details { kind, outcome, target: target.into() }))
    }

    /// What went wrong.
    pub fn kind(&self) -> &CallErrorKind {
        &self.0.kind
    }

    /// Whether the turn ran, which says whether the call is safe to repeat.
    pub fn outcome(&self) -> Outcome {
        self.0.outcome
    }

    /// The method or topic that was called.
    pub fn target(&self) -> &str {
        &self.0.target
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} ({})", self.0.target, self.0.kind, self.0.outcome)
    }
}

impl std::error::Error for CallError {}

/// What became of the turn of a call that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// It did not run, and never will.
    DidNotRun,
    /// It ran. A resident turn that failed was rolled back.
    Ran,
    /// It may have run, or may yet.
    MayHaveRun,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DidNotRun => "the turn did not run",
            Self::Ran => "the turn ran",
            Self::MayHaveRun => "the turn may have run",
        })
    }
}

/// The cause of a [`CallError`].
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum CallErrorKind {
    /// A resident turn failed. Its state is as it was, and it sent nothing.
    #[error("{0}; the state was rolled back")]
    Failed(Fault),
    /// A host grain's turn panicked.
    #[error("the grain panicked: {0}")]
    Panicked(String),
    /// Host grains wait for each other in a circle, which the text spells out.
    #[error("call cycle {0}; send one of these one-way, or make its methods reentrant")]
    Cycle(String),
    /// A host grain's factory or `on_activate` failed, or its state did not load.
    /// The next message tries again.
    #[error("the grain could not be activated: {0}")]
    Activation(String),
    /// One of the silo's call filters failed the call, with this text.
    #[error("a filter failed the call: {0}")]
    Rejected(String),
    /// A host grain's `on_deactivate` failed.
    #[error("the hook failed: {0}")]
    Deactivation(String),
    /// A durable grain's change was not stored, so the grain went back to its stored state.
    #[error("the change was undone, because it was not stored: {0}")]
    NotStored(String),
    /// The store did not say whether it has a durable grain's change. The grain is loaded again.
    #[error("the change may be lost: {0}")]
    MaybeStored(String),
    /// A host grain's turn was still waiting after this long, so the grain was dropped.
    #[error("the turn was abandoned after {0:?}; look for what it waits for")]
    Abandoned(Duration),
    /// The call's future was dropped while its message was waiting for room.
    #[error("dropped while it waited for room; await the call to be sure that it is sent")]
    Withdrawn,
    /// The silo has as many host grains in memory as it may.
    #[error(
        "{limit} host grains are in memory already; raise `max_activations`, or let grains leave \
         with `#[grain(idle = …)]`"
    )]
    TooManyActivations {
        /// How many the silo may have.
        limit: usize,
    },
    /// A durable turn's call would pass a message of that turn which waits for its save.
    #[error(
        "an earlier message of this turn to the same receiver waits for the turn's save, and must \
         go first; call `cx.save(self).await` before this"
    )]
    BehindUnsaved,
    /// The values that were to travel with a call are too large.
    #[error("the request context has {size} bytes, and the limit is {limit}; pass less in it")]
    RequestTooLarge {
        /// Its names and values, and 32 bytes for each pair.
        size: usize,
        /// The most that is allowed.
        limit: usize,
    },
    /// An activation, or the silo, has as many timers as it may.
    #[error("there are {limit} timers already; cancel some, or raise `max_timers`")]
    TooManyTimers {
        /// How many it may have.
        limit: usize,
    },
    /// A stored reminder's key or argument was written from another type than its method has now.
    #[error(
        "the stored key or argument does not fit the method; cancel the reminder, or set it anew"
    )]
    StaleReminder,
    /// The deadline passed.
    #[error("no reply within {0:?}; allow more time, or send less at once")]
    Timeout(Duration),
    /// A queue had no room, and waiting did not help or was not wanted.
    #[error("overloaded: {0}")]
    Overloaded(Overload),
    /// The grain is new, and its type's table has no room for it.
    #[error(
        "the table of this grain type is full at {capacity} grains; register the type with a \
         larger capacity"
    )]
    TableFull {
        /// How many grains the table holds.
        capacity: usize,
    },
    /// The grain's type was not registered.
    #[error(
        "the grain type or transaction is not registered; add it to the builder before starting"
    )]
    Unregistered,
    /// The topic cannot be published to.
    #[error(transparent)]
    Topic(TopicError),
    /// A host subscriber took an ask and went away without answering it.
    #[error("the subscriber went away before it answered")]
    Unsubscribed,
    /// An ask was read for its first answer, and has none.
    #[error("no subscriber answered; subscribe one before asking")]
    Unanswered,
    /// The device did not give the memory that the call needs. It goes on working.
    #[error(transparent)]
    Device(crate::DeviceError),
    /// The runtime was shut down.
    #[error("the runtime has shut down; start a new one")]
    ShutDown,
    /// The device failed, and the grains on it are gone.
    #[error("the device failed: {0}; restart the process")]
    DeviceLost(String),
    /// In a cluster, the grain's node could not be reached, or has lost the grain.
    #[error("{0}")]
    Unreachable(String),
    /// The grain's node runs a program that lacks the method, or has other types for it.
    #[error("the nodes disagree: {0}; run the same grain types on all nodes")]
    Mismatch(String),
    /// The call or its reply cannot go from one node to another.
    #[error("{0}")]
    CannotCross(String),
    /// The grain's node failed the call for a reason that only this text can tell.
    #[error("on another node: {0}")]
    OnAnotherNode(String),
    /// A message between stored grains has an argument that cannot be stored.
    #[error("{0}")]
    Unstorable(String),
    /// A transaction names a grain twice, and takes it by `&mut`.
    #[error("a transaction cannot change a grain that it names twice; give it different keys")]
    SameGrain,
    /// The call's id has been used for another call.
    #[error("another method, key or argument has had this id; give each call an id of its own")]
    IdTaken,
    /// This call cannot be made in this way. The text says what can.
    #[error("{0}")]
    Unsupported(String),
}

/// Which queue was full.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Overload {
    /// A subscriber's queue, or a host grain's mailbox.
    #[error("a receiver on the host is full; take its messages sooner, or give it more capacity")]
    Receiver,
    /// The queues between resident grains, and the host memory that they overflow into.
    #[error(
        "resident grains send faster than their messages run; look for a handler that multiplies \
         its messages, or raise `spill_bytes`"
    )]
    Storm,
    /// The room for one step's messages.
    #[error("a step sent more than fits; raise `step_bytes`")]
    Step,
    /// The messages that wait on the host.
    #[error("too many messages are waiting; await earlier calls before making more")]
    Waiting,
    /// The messages that wait until a durable change is stored.
    #[error("too many messages wait for one save; send fewer in a turn or a step, or save sooner")]
    Unstored,
    /// The messages whose turns failed with no caller to tell.
    #[error("too many dead letters; send them again or discard them")]
    DeadLetters,
}

impl From<crate::DeviceError> for CallErrorKind {
    fn from(error: crate::DeviceError) -> Self {
        Self::Device(error)
    }
}
