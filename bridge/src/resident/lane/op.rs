//! An operation: one or many messages of one shape from one sender, and what became of them.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;
use std::time::{Duration, Instant};

use smallvec::SmallVec;
use warpgrain_kernels::runtime::cell::{self, CELL_WORDS, Cell, Header, cells_for};

use crate::resident::memory::home::new_sender;
use crate::resident::part::Part;
use crate::{CallError, CallErrorKind};

/// How far the future of an operation waits. What comes after that has no caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Until {
    /// Its messages are in the lane.
    Written,
    /// The device has run them, or handed them to the host.
    Read,
    /// They have had their turns. If they are all in the lane, a deadline ends the wait well.
    Ran,
    Answered,
}

/// What the messages of an operation share.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub header: Header,
    /// The words of each message.
    pub words: usize,
    /// The words of each reply that are kept.
    pub reply_words: usize,
    /// Messages with the same number keep their order.
    pub sender: u64,
    /// `None` for the runtime's own requests, which end when the device answers or fails.
    pub timeout: Option<Duration>,
    /// Whether `header.generation` is inherited from a cause, and not to be the current one.
    pub inherits_generation: bool,
    pub until: Until,
    /// The version of the routing that the device must have before it sees the messages.
    pub routing: u64,
}

impl Request {
    /// A request of the runtime's own.
    #[inline]
    pub(crate) fn new(kind: u32, target: u32, words: usize, reply: usize) -> Self {
        let cells = cells_for(words.max(reply));
        Self {
            header: Header { kind, target, cells, ..Header::default() },
            words,
            reply_words: reply,
            sender: 0,
            timeout: None,
            inherits_generation: false,
            until: Until::Answered,
            routing: 0,
        }
    }

    /// The request as part of earlier work, from a sender of its own.
    pub(crate) fn in_generation(mut self, generation: usize, flags: u32) -> Self {
        (self.header.generation, self.header.flags, self.inherits_generation) =
            (generation, flags, true);
        Self { sender: new_sender(), ..self }
    }

    /// Whether `settle` waits for it. A probe is how `settle` looks.
    #[inline]
    pub(crate) fn counts(&self) -> bool {
        self.header.kind != cell::PROBE
    }

    /// Whether packing the replies to several of these saves room.
    #[inline]
    pub(crate) fn is_packable(&self) -> bool {
        let is_users_call = self.header.kind == cell::CALL && self.is_from_user();
        is_users_call
            && self.until == Until::Answered
            && self.reply_words < self.header.cells * CELL_WORDS
    }

    /// The cells that each message fills. Any others are padding.
    #[inline]
    pub(crate) fn filled_cells(&self) -> usize {
        cells_for(self.words)
    }

    #[inline]
    pub(crate) fn is_from_user(&self) -> bool {
        self.timeout.is_some()
    }
}

/// The outcome of a message that is not just a reply in its cells.
#[derive(Clone, Debug)]
pub(crate) enum Exception {
    /// What its receivers said, and how many it had.
    Parts(Vec<Part>, u32),
    /// A replay still cannot run.
    Refused,
    /// The operation ended while the message waited on the host.
    Unanswered,
}

/// Why an operation ended before all its messages were answered.
#[derive(Clone, Debug)]
pub(crate) struct End {
    pub kind: CallErrorKind,
    /// The messages from this one on never reached the lane.
    pub written: usize,
}

/// What became of an operation's messages.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outcomes {
    /// The replies, of which the first `answered` have come. A whole cell may be written at the place of any.
    pub words: SmallVec<Cell>,
    /// The words of each.
    pub stride: usize,
    pub answered: usize,
    /// The last snapshot that had started when the last of them was answered.
    pub after_snapshot: u64,
    pub exceptions: BTreeMap<usize, Exception>,
    pub end: Option<Box<End>>,
}

impl Outcomes {
    /// With room for so many replies.
    #[inline]
    pub(crate) fn with_room(total: usize, stride: usize) -> Self {
        let words = if total == 1 {
            stride.next_multiple_of(CELL_WORDS)
        } else {
            total * stride + CELL_WORDS
        };
        Self { words: SmallVec::from_elem(0, words), stride, ..Self::default() }
    }

    #[inline]
    pub(crate) fn reply(&self, message: usize) -> &[u32] {
        &self.words[message * self.stride..][..self.stride]
    }

    #[inline]
    pub(crate) fn reply_mut(&mut self, message: usize) -> &mut [u32] {
        &mut self.words[message * self.stride..][..self.stride]
    }

    pub(crate) fn refused(kind: CallErrorKind) -> Self {
        Self { end: Some(Box::new(End { kind, written: 0 })), ..Self::default() }
    }

    pub(crate) fn into_parts(self) -> impl Iterator<Item = Part> {
        self.exceptions.into_values().flat_map(|exception| match exception {
            Exception::Parts(parts, _) => parts,
            Exception::Refused | Exception::Unanswered => Vec::new(),
        })
    }

    pub(crate) fn into_failures(self) -> impl Iterator<Item = CallError> {
        self.into_parts().filter_map(|part| part.reply.err())
    }
}

/// Its receiver ends once all clones are dropped.
pub(crate) type Watcher = tokio::sync::mpsc::Sender<()>;

pub(crate) struct Op {
    pub request: Request,
    /// How many messages there are; only `written` if the rest is given up.
    pub total: usize,
    pub written: usize,
    pub reaped: usize,
    /// The cells of the last messages, which did not fit the lane at once.
    pub unsent: Vec<Cell>,
    /// The messages whose outcome is still to come by events.
    pub late: BTreeSet<usize>,
    pub outcomes: Outcomes,
    pub waker: Option<Waker>,
    /// Set when the deadlines are next checked, so that a call need not read the clock.
    pub deadline: Option<Instant>,
    /// Whether a future will take the outcomes.
    pub awaited: bool,
    /// Whether `settle` has been told that it is over.
    pub counted: bool,
    /// Dropped when it is over.
    pub watchers: Vec<Watcher>,
}

impl Op {
    #[inline]
    pub(crate) fn new(request: Request, total: usize) -> Self {
        let outcomes = match request.until {
            Until::Answered => Outcomes::with_room(total, request.reply_words),
            _ => Outcomes::default(),
        };
        Self {
            request,
            total,
            written: 0,
            reaped: 0,
            unsent: Vec::new(),
            late: BTreeSet::new(),
            outcomes,
            waker: None,
            deadline: None,
            awaited: true,
            counted: !request.counts(),
            watchers: Vec::new(),
        }
    }

    /// Whether nothing of it is left in the lane, on the device or stashed on the host.
    #[inline]
    pub(crate) fn is_drained(&self) -> bool {
        self.reaped == self.total && self.late.is_empty()
    }

    /// Whether its future can end.
    #[inline]
    pub(crate) fn is_ready(&self) -> bool {
        self.outcomes.end.is_some()
            || match self.request.until {
                Until::Written => self.written == self.total,
                Until::Read => self.reaped == self.total,
                Until::Ran | Until::Answered => self.is_drained(),
            }
    }

    /// Whether anybody will see what becomes of its messages from now on.
    #[inline]
    pub(crate) fn is_heard(&self) -> bool {
        self.awaited && self.request.until == Until::Answered && self.outcomes.end.is_none()
    }

    /// Gives up the messages that are not in the lane yet.
    pub(crate) fn give_up_rest(&mut self) {
        (self.total, self.unsent) = (self.written, Vec::new());
    }

    pub(crate) fn end(&mut self, kind: CallErrorKind) {
        if self.request.until == Until::Ran {
            self.request.until = Until::Written;
        }
        if !self.is_ready() {
            let unanswered = self.late.iter().map(|&message| (message, Exception::Unanswered));
            self.outcomes.exceptions.extend(unanswered);
            self.outcomes.end = Some(Box::new(End { kind, written: self.written }));
            self.give_up_rest();
        }
    }

    /// Records the parts of a late message, for a caller that still listens.
    pub(crate) fn record(&mut self, message: usize, mut parts: Vec<Part>, receivers: u32) {
        let kind = self.request.header.kind;
        if let (cell::CALL | cell::REPLAY, [Part { reply: Ok(words), .. }]) = (kind, &parts[..]) {
            self.outcomes
                .reply_mut(message)
                .iter_mut()
                .zip(words)
                .for_each(|(own, &word)| *own = word);
            return;
        }
        if kind == cell::PUBLISH {
            parts.retain(|part| part.reply.is_err());
        }
        if kind == cell::ASK || !parts.is_empty() {
            parts.sort_by_key(|part| part.item);
            self.outcomes.exceptions.insert(message, Exception::Parts(parts, receivers));
        }
    }
}
