//! A call's error on its way between nodes, by itself or inside a host grain's reply.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use warpgrain_kernels::grain::{Fault, FaultCause};

use crate::{CallError, CallErrorKind, Outcome, Overload};

/// Nodes of different versions read each other's, so a new variant goes to the end.
#[derive(Serialize, Deserialize)]
enum Kind {
    /// One that has no form of its own here, as its text.
    Other(String),
    Failed {
        cause: Cause,
        file: String,
        line: u32,
    },
    Panicked(String),
    Cycle(String),
    Activation(String),
    Rejected(String),
    Deactivation(String),
    NotStored(String),
    MaybeStored(String),
    Abandoned(Duration),
    Withdrawn,
    TooManyActivations(usize),
    Timeout(Duration),
    ReceiverFull,
    Storm,
    TooManyWaiting,
    TableFull(u64),
    Unregistered,
    Unsubscribed,
    Unanswered,
    ShutDown,
    DeviceLost(String),
    Unreachable(String),
    Mismatch(String),
    CannotCross(String),
    BehindUnsaved,
    RequestTooLarge(u64, u64),
    TooManyUnstored,
    Unstorable(String),
    TooManyDeadLetters,
    SameGrain,
    IdTaken,
    Unsupported(String),
    StepFull,
}

#[derive(Serialize, Deserialize)]
enum Cause {
    Overflow,
    DivisionByZero,
    IndexOutOfRange,
    LoopBudget,
    Panic(String),
}

impl From<CallErrorKind> for Kind {
    fn from(kind: CallErrorKind) -> Self {
        use CallErrorKind as Own;
        match kind {
            Own::Failed(Fault { cause, file, line, .. }) => {
                let cause = match cause {
                    FaultCause::Overflow => Cause::Overflow,
                    FaultCause::DivisionByZero => Cause::DivisionByZero,
                    FaultCause::IndexOutOfRange => Cause::IndexOutOfRange,
                    FaultCause::LoopBudget => Cause::LoopBudget,
                    FaultCause::Panic(text) => Cause::Panic(text.into_owned()),
                    other => Cause::Panic(other.to_string()),
                };
                Self::Failed { cause, file: file.into_owned(), line }
            }
            Own::Panicked(text) => Self::Panicked(text),
            Own::Cycle(text) => Self::Cycle(text),
            Own::Activation(text) => Self::Activation(text),
            Own::Rejected(text) => Self::Rejected(text),
            Own::Deactivation(text) => Self::Deactivation(text),
            Own::NotStored(text) => Self::NotStored(text),
            Own::MaybeStored(text) => Self::MaybeStored(text),
            Own::Abandoned(time) => Self::Abandoned(time),
            Own::Withdrawn => Self::Withdrawn,
            Own::TooManyActivations { limit } => Self::TooManyActivations(limit),
            Own::Timeout(time) => Self::Timeout(time),
            Own::Overloaded(Overload::Receiver) => Self::ReceiverFull,
            Own::Overloaded(Overload::Storm) => Self::Storm,
            Own::Overloaded(Overload::Waiting) => Self::TooManyWaiting,
            Own::TableFull { capacity } => Self::TableFull(capacity as u64),
            Own::Unregistered => Self::Unregistered,
            Own::Unsubscribed => Self::Unsubscribed,
            Own::Unanswered => Self::Unanswered,
            Own::ShutDown => Self::ShutDown,
            Own::DeviceLost(text) => Self::DeviceLost(text),
            Own::Unreachable(text) => Self::Unreachable(text),
            Own::Mismatch(text) => Self::Mismatch(text),
            Own::CannotCross(text) => Self::CannotCross(text),
            Own::SameGrain => Self::SameGrain,
            Own::IdTaken => Self::IdTaken,
            Own::Unsupported(text) => Self::Unsupported(text),
            Own::BehindUnsaved => Self::BehindUnsaved,
            Own::RequestTooLarge { size, limit } => {
                Self::RequestTooLarge(size as u64, limit as u64)
            }
            Own::Overloaded(Overload::Unstored) => Self::TooManyUnstored,
            Own::Unstorable(text) => Self::Unstorable(text),
            Own::Overloaded(Overload::DeadLetters) => Self::TooManyDeadLetters,
            Own::Overloaded(Overload::Step) => Self::StepFull,
            Own::OnAnotherNode(text) => Self::Other(text),
            other => Self::Other(other.to_string()),
        }
    }
}

impl From<Kind> for CallErrorKind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Other(text) => Self::OnAnotherNode(text),
            Kind::Failed { cause, file, line } => {
                let cause = match cause {
                    Cause::Overflow => FaultCause::Overflow,
                    Cause::DivisionByZero => FaultCause::DivisionByZero,
                    Cause::IndexOutOfRange => FaultCause::IndexOutOfRange,
                    Cause::LoopBudget => FaultCause::LoopBudget,
                    Cause::Panic(text) => FaultCause::Panic(text.into()),
                };
                Self::Failed(Fault::at(cause, file, line))
            }
            Kind::Panicked(text) => Self::Panicked(text),
            Kind::Cycle(text) => Self::Cycle(text),
            Kind::Activation(text) => Self::Activation(text),
            Kind::Rejected(text) => Self::Rejected(text),
            Kind::Deactivation(text) => Self::Deactivation(text),
            Kind::NotStored(text) => Self::NotStored(text),
            Kind::MaybeStored(text) => Self::MaybeStored(text),
            Kind::Abandoned(time) => Self::Abandoned(time),
            Kind::Withdrawn => Self::Withdrawn,
            Kind::TooManyActivations(limit) => Self::TooManyActivations { limit },
            Kind::Timeout(time) => Self::Timeout(time),
            Kind::ReceiverFull => Self::Overloaded(Overload::Receiver),
            Kind::Storm => Self::Overloaded(Overload::Storm),
            Kind::TooManyWaiting => Self::Overloaded(Overload::Waiting),
            Kind::TableFull(capacity) => Self::TableFull { capacity: capacity as usize },
            Kind::Unregistered => Self::Unregistered,
            Kind::Unsubscribed => Self::Unsubscribed,
            Kind::Unanswered => Self::Unanswered,
            Kind::ShutDown => Self::ShutDown,
            Kind::DeviceLost(text) => Self::DeviceLost(text),
            Kind::Unreachable(text) => Self::Unreachable(text),
            Kind::Mismatch(text) => Self::Mismatch(text),
            Kind::CannotCross(text) => Self::CannotCross(text),
            Kind::SameGrain => Self::SameGrain,
            Kind::IdTaken => Self::IdTaken,
            Kind::Unsupported(text) => Self::Unsupported(text),
            Kind::BehindUnsaved => Self::BehindUnsaved,
            Kind::RequestTooLarge(size, limit) => {
                Self::RequestTooLarge { size: size as usize, limit: limit as usize }
            }
            Kind::Unstorable(text) => Self::Unstorable(text),
            Kind::TooManyDeadLetters => Self::Overloaded(Overload::DeadLetters),
            Kind::StepFull => Self::Overloaded(Overload::Step),
            Kind::TooManyUnstored => Self::Overloaded(Overload::Unstored),
        }
    }
}

impl Serialize for CallError {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let ran = match self.outcome() {
            Outcome::DidNotRun => Some(false),
            Outcome::Ran => Some(true),
            Outcome::MayHaveRun => None,
        };
        (Kind::from(self.kind().clone()), ran, self.target()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for CallError {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (kind, ran, target) = <(Kind, Option<bool>, String)>::deserialize(deserializer)?;
        let outcome = match ran {
            Some(false) => Outcome::DidNotRun,
            Some(true) => Outcome::Ran,
            None => Outcome::MayHaveRun,
        };
        Ok(Self::new(kind.into(), outcome, target))
    }
}
