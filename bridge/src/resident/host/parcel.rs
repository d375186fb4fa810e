//! A message in a queue on the host, and the ways in which it can end.

use std::sync::Arc;

use smallvec::SmallVec;
use warpgrain_kernels::runtime::cell;

use crate::resident::event::Answer;
use crate::resident::failures::Loss;
use crate::resident::hub::Hub;
use crate::resident::lane::Part;
use crate::resident::settle::Cause;
use crate::{CallError, CallErrorKind, Outcome};

/// A message on its way to a subscriber that has a queue.
pub(in crate::resident) struct Parcel {
    pub topic: u32,
    /// The key and the message.
    pub words: SmallVec<[u32; 9]>,
    /// Its publisher on the host, until that need wait no longer.
    pub answer: Option<Answer>,
    pub asked: bool,
    pub cause: Option<Cause>,
    /// Whether it has passed the gate, and so must be taken.
    pub from_turn: bool,
    /// Whether a grain published it, by itself or through the host.
    pub from_grain: bool,
}

impl Parcel {
    /// `caller` is there if it came by a lane, with its event's flags.
    pub(in crate::resident) fn new(
        topic: u32,
        words: &[u32],
        cause: Cause,
        caller: Option<(Answer, u32)>,
    ) -> Self {
        let has = |flag| caller.as_ref().is_some_and(|it| it.1 & flag != 0);
        let (from_turn, asked) = (caller.is_none(), has(cell::ASKED));
        let from_grain = from_turn || has(cell::RELAYED);
        let (answer, cause) = (caller.map(|it| it.0), Some(cause));
        Self { topic, words: words.into(), answer, asked, cause, from_turn, from_grain }
    }

    pub(super) fn epoch(&self) -> usize {
        self.cause.as_ref().map_or(0, Cause::epoch)
    }

    /// Tells its publisher what became of it, or else `settle` of the failures.
    pub(super) fn finish(self, hub: &Hub, parts: Vec<Part>) {
        match self.answer {
            Some(answer) => answer.give(parts),
            None => hub.failures.record_all(parts),
        }
    }

    pub(in crate::resident) fn fail(self, hub: &Hub, kind: CallErrorKind) {
        let error = CallError::new(kind, Outcome::DidNotRun, &*hub.routing.name_of(self.topic));
        self.finish(hub, vec![Part::failure(error)]);
    }

    /// Counts it as lost. One who asked is told too.
    pub(super) fn lose(self, hub: &Hub, loss: fn(Arc<str>) -> Loss, kind: CallErrorKind) {
        hub.failures.lose(loss(hub.routing.name_of(self.topic)));
        if self.asked {
            self.fail(hub, kind);
        }
    }
}
