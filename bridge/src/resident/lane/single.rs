//! A user's one message of one cell, which is most of what awaited calls send.
//!
//! It needs far less bookkeeping than an [`Op`], and becomes one as soon as anything but a plain
//! reply is to happen to it.

use std::task::Waker;
use std::time::{Duration, Instant};

use warpgrain_kernels::runtime::cell::{self, Cell, Header};

use super::Rings;
use super::op::{Op, Request, Until};
use super::traffic::{Run, Ticket, Traffic};

pub(super) enum Single {
    /// It has a run.
    InLane {
        tags: [u32; 2],
        timeout: Duration,
        /// As [`Op::deadline`].
        deadline: Option<Instant>,
        waker: Option<Waker>,
        awaited: bool,
    },
    /// The reply, and the last cut that had started when it was taken.
    Answered(Cell, u64),
    /// It has become this operation, and its future has not looked since.
    Moved(u32),
}

impl Traffic {
    /// Whether a sender may write a cell at once.
    #[inline]
    pub(super) fn takes_single(&self, sender: u64) -> bool {
        self.free_cells() > 0 && self.backlog.lets_pass(sender)
    }

    /// Writes a message, for which [`Self::takes_single`] has found room.
    #[inline]
    pub(super) fn submit_single(
        &mut self,
        rings: &Rings,
        (header, timeout, awaited): (Header, Duration, bool),
        words: &Cell,
    ) -> u32 {
        let tags = header.tags();
        rings.requests.view().write(self.tail as u32, tags, words);
        self.tail += 1;
        self.counts.started[header.epoch & 1] += 1;
        let single = Single::InLane { tags, timeout, deadline: None, waker: None, awaited };
        let id = self.singles.insert(single) as u32;
        self.runs.push_back(Run { ticket: Ticket::Single(id), count: 1 });
        id
    }

    /// Takes the reply of the first run, if it is there. Returns whether to go on.
    #[inline]
    pub(super) fn reap_single(&mut self, rings: &Rings, id: u32) -> bool {
        let Some((kind, reply)) = rings.replies.view().reply(self.reaped as u32, 1) else {
            return false;
        };
        let single = &mut self.singles[id as usize];
        let (cell::DONE, Single::InLane { tags, waker, awaited, .. }) = (kind, &mut *single) else {
            self.promote(0);
            return true;
        };
        self.counts.finished[Header::from_tags(*tags).epoch] += 1;
        if let Some(waker) = waker.take() {
            self.effects.wakers.push(waker);
        }
        if *awaited {
            *single = Single::Answered(reply, self.cut);
        } else {
            self.singles.remove(id as usize);
        }
        self.poller.take_if(|poller| *poller == Ticket::Single(id));
        self.runs.pop_front();
        self.reaped += 1;
        true
    }

    /// Ends a single that has its reply, and gives that and its cut.
    #[inline]
    pub(super) fn take_reply(&mut self, id: u32) -> Option<(Cell, u64)> {
        let Single::Answered(reply, cut) = self.singles[id as usize] else { return None };
        self.singles.remove(id as usize);
        Some((reply, cut))
    }

    /// Lets a future learn that its single has become an operation.
    #[inline]
    pub(super) fn follow(&mut self, ticket: &mut Ticket) {
        if let Ticket::Single(id) = *ticket
            && let Single::Moved(op) = self.singles[id as usize]
        {
            self.singles.remove(id as usize);
            *ticket = Ticket::Op(op);
        }
    }

    /// Makes operations of the singles that are past their deadline, or of all without a time.
    pub(super) fn promote_overdue(&mut self, now: Option<Instant>) {
        for run in 0..self.runs.len() {
            if let Ticket::Single(id) = self.runs[run].ticket
                && let Single::InLane { timeout, deadline, .. } = &mut self.singles[id as usize]
                && now.is_none_or(|now| {
                    *deadline = deadline.or_else(|| now.checked_add(*timeout));
                    deadline.is_some_and(|deadline| deadline <= now)
                })
            {
                self.promote(run);
            }
        }
    }

    /// Makes an operation of the single that is this run.
    #[cold]
    fn promote(&mut self, run: usize) {
        let ticket = self.runs[run].ticket;
        let Ticket::Single(id) = ticket else { return };
        let moved = self.ops.vacant_key() as u32;
        let single = std::mem::replace(&mut self.singles[id as usize], Single::Moved(moved));
        let Single::InLane { tags, timeout, deadline, waker, awaited } = single else {
            unreachable!("only a single in the lane has a run")
        };
        let request = Request {
            header: Header::from_tags(tags),
            timeout: Some(timeout),
            until: if awaited { Until::Answered } else { Until::Written },
            ..Request::new(cell::CALL, 0, 0, cell::CELL_WORDS)
        };
        self.ops.insert(Op { written: 1, deadline, waker, awaited, ..Op::new(request, 1) });
        if !awaited {
            self.singles.remove(id as usize);
        }
        self.runs[run].ticket = Ticket::Op(moved);
        if self.poller == Some(ticket) {
            self.poller = Some(Ticket::Op(moved));
        }
    }
}
