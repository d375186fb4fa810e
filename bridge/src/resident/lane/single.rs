//! A user's one message of one cell, which is most of what awaited calls send.
//!
//! It needs far less bookkeeping than an [`Op`], and becomes one as soon as anything but a plain
//! reply is to happen to it.

use std::ops::{Index, IndexMut};
use std::task::Waker;
use std::time::{Duration, Instant};

use warpgrain_kernels::runtime::cell::{self, Cell, Header};

use super::Rings;
use super::op::{Op, Request, Until};
use super::traffic::{Run, Ticket, Traffic};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Phase {
    /// It is in the lane, and has a future.
    #[default]
    Awaited,
    /// It is in the lane, and has none.
    Unheard,
    Answered,
    /// It has become this operation, and its future has not looked since.
    Moved(u32),
}

#[derive(Default)]
pub(super) struct Single {
    pub phase: Phase,
    tags: [u32; 2],
    timeout: Duration,
    /// As [`Op::deadline`].
    deadline: Option<Instant>,
    /// `None` unless it is awaited.
    pub waker: Option<Waker>,
    reply: Cell,
    /// The last cut that had started when the reply was taken.
    cut: u64,
}

/// Singles by number. Unlike a slab, it neither moves nor drops one whose number is given back.
#[derive(Default)]
pub(super) struct Singles {
    all: Vec<Single>,
    free: Vec<u32>,
}

impl Singles {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.all.len() - self.free.len()
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        self.all.push(Single::default());
        self.all.len() as u32 - 1
    }

    /// Ends a single that has its reply, and gives that and its cut.
    #[inline(always)]
    pub(super) fn take_reply(&mut self, id: u32) -> Option<(Cell, u64)> {
        let Single { phase: Phase::Answered, reply, cut, .. } = self[id] else { return None };
        self.free.push(id);
        Some((reply, cut))
    }
}

impl Index<u32> for Singles {
    type Output = Single;

    #[inline]
    fn index(&self, id: u32) -> &Single {
        &self.all[id as usize]
    }
}

impl IndexMut<u32> for Singles {
    #[inline]
    fn index_mut(&mut self, id: u32) -> &mut Single {
        &mut self.all[id as usize]
    }
}

impl Traffic {
    /// Whether a sender may write a cell at once.
    #[inline]
    pub(super) fn takes_single(&self, sender: u64) -> bool {
        self.free_cells() > 0 && self.backlog.lets_pass(sender)
    }

    /// Keeps track of a message that has been written at the tail.
    #[inline(always)]
    pub(super) fn add_single(&mut self, tags: [u32; 2], timeout: Duration, phase: Phase) -> u32 {
        self.tail += 1;
        self.counts.started[Header::from_tags(tags).epoch] += 1;
        let id = self.singles.free.pop().unwrap_or_else(|| self.singles.grow());
        let single = &mut self.singles[id];
        (single.phase, single.tags, single.timeout, single.deadline) = (phase, tags, timeout, None);
        self.runs.push_back(Run { ticket: Ticket::Single(id), count: 1 });
        id
    }

    /// Takes the replies of the singles that come first. Returns false if one is not there yet.
    pub(super) fn reap_singles(&mut self, rings: &Rings) -> bool {
        let (ring, mut taken, mut kind) = (rings.replies.view(), 0, Some(cell::DONE));
        let (first, cut, poller) = (self.reaped as u32, self.cut, self.poller);
        for run in self.runs.as_slices().0 {
            let Ticket::Single(id) = run.ticket else { break };
            let reply = ring.reply(first.wrapping_add(taken), 1);
            let Some((cell::DONE, reply)) = reply else {
                kind = reply.map(|(kind, _)| kind);
                break;
            };
            let single = &mut self.singles[id];
            self.counts.finished[Header::from_tags(single.tags).epoch] += 1;
            if single.phase == Phase::Unheard {
                self.singles.free.push(id);
            } else {
                (single.phase, single.reply, single.cut) = (Phase::Answered, reply, cut);
                if single.waker.is_some() {
                    self.effects.wakers.extend(single.waker.take());
                }
                if poller == Some(run.ticket) {
                    self.poller = None;
                }
            }
            taken += 1;
        }
        self.runs.drain(..taken as usize);
        self.reaped += u64::from(taken);
        if kind.is_some_and(|kind| kind != cell::DONE) {
            self.promote(0);
        }
        kind.is_some()
    }

    /// Lets a future learn that its single has become an operation.
    #[inline]
    pub(super) fn follow(&mut self, ticket: &mut Ticket) {
        if let Ticket::Single(id) = *ticket
            && let Phase::Moved(op) = self.singles[id].phase
        {
            self.singles.free.push(id);
            *ticket = Ticket::Op(op);
        }
    }

    /// Makes operations of the singles that are past their deadline, or of all without a time.
    pub(super) fn promote_overdue(&mut self, now: Option<Instant>) {
        for run in 0..self.runs.len() {
            let Ticket::Single(id) = self.runs[run].ticket else { continue };
            let Single { timeout, deadline, .. } = &mut self.singles[id];
            if now.is_none_or(|now| {
                *deadline = deadline.or_else(|| now.checked_add(*timeout));
                deadline.is_some_and(|deadline| deadline <= now)
            }) {
                self.promote(run);
            }
        }
    }

    /// Makes an operation of the single that is this run.
    #[cold]
    fn promote(&mut self, run: usize) {
        let ticket = self.runs[run].ticket;
        let Ticket::Single(id) = ticket else { return };
        let single = &mut self.singles[id];
        let (awaited, deadline) = (single.phase == Phase::Awaited, single.deadline);
        let request = Request {
            header: Header::from_tags(single.tags),
            timeout: Some(single.timeout),
            until: if awaited { Until::Answered } else { Until::Written },
            ..Request::new(cell::CALL, 0, 0, cell::CELL_WORDS)
        };
        let waker = single.waker.take();
        let op = Op { written: 1, deadline, waker, awaited, ..Op::new(request, 1) };
        let op = self.ops.insert(op) as u32;
        single.phase = Phase::Moved(op);
        if !awaited {
            self.singles.free.push(id);
        }
        self.runs[run].ticket = Ticket::Op(op);
        if self.poller == Some(ticket) {
            self.poller = Some(Ticket::Op(op));
        }
    }
}
