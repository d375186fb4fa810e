//! A user's one message of one cell, which is most of what awaited calls send.
//!
//! It has a [slot](super::slots) and a share in a run, which is far less than an [`Op`]. It becomes
//! one as soon as anything but a plain reply is to happen to it.

use std::task::Waker;
use std::time::{Duration, Instant};

use warpgrain_kernels::runtime::cell::{self, Header};

use super::Rings;
use super::op::{Op, Request, Until};
use super::slots::{Phase, SLOTS};
use super::ticket::Ticket;
use super::traffic::{Run, Traffic};

/// Singles that lie one after the other in the lane.
#[derive(Clone, Copy)]
pub(crate) struct Singles {
    pub count: usize,
    generation: usize,
    timeout: Duration,
    /// As [`Op::deadline`]. No single joins once it is set.
    deadline: Option<Instant>,
}

impl Traffic {
    /// Keeps track of a single that has been written at the tail.
    #[inline(always)]
    pub(crate) fn add_single(&mut self, generation: usize, timeout: Duration) {
        self.tail += 1;
        self.counts.started[generation & 1] += 1;
        match self.runs.back_mut() {
            Some(Run::Singles(run @ Singles { deadline: None, .. }))
                if (run.generation, run.timeout) == (generation, timeout) =>
            {
                run.count += 1;
            }
            _ => self.runs.push_back(Run::Singles(Singles {
                count: 1,
                generation,
                timeout,
                deadline: None,
            })),
        }
    }

    /// Takes the replies of the first run, which is this one. Returns false if one is not there yet.
    pub(crate) fn reap_singles(&mut self, rings: &Rings, run: Singles) -> bool {
        let (ring, first, snapshot) = (rings.replies.view(), self.reaped, self.snapshot);
        let (slots, mut position) = (&rings.slots, first);
        for reply in ring.plain_replies(first as u32, 1, run.count) {
            let slot = slots.at(position);
            if slot.is(Phase::Awaited) {
                slot.answer(reply, snapshot);
            } else if slot.is(Phase::Unheard) {
                slot.set(Phase::Free);
            } else {
                slot.answer(reply, snapshot);
                let waker = self.single_waker(position).take();
                self.effects.wakers.extend(waker);
                self.poller.take_if(|poller| *poller == Ticket::Single(position));
            }
            position += 1;
        }
        self.reaped = position;
        self.counts.finished[run.generation] += position - first;
        let left = run.count - (position - first) as usize;
        if left == 0 {
            self.runs.pop_front();
            return true;
        }
        self.runs[0] = Run::Singles(Singles { count: left, ..run });
        let Some((kind, _)) = ring.reply(position as u32, 1) else { return false };
        if kind != cell::DONE {
            self.runs[0] = Run::Singles(Singles { count: left - 1, ..run });
            let op = self.promote(rings, position, run);
            self.runs.pop_front_if(|_| left == 1);
            self.runs.push_front(op);
        }
        true
    }

    /// Where the future of the single at `position` leaves its waker.
    pub(crate) fn single_waker(&mut self, position: u64) -> &mut Option<Waker> {
        self.single_wakers.resize(SLOTS, None);
        &mut self.single_wakers[position as usize % SLOTS]
    }

    /// Makes operations of the singles that are past their deadline.
    pub(crate) fn promote_overdue(&mut self, rings: &Rings, now: Instant) {
        self.promote_where(rings, |run| {
            run.deadline = run.deadline.or_else(|| now.checked_add(run.timeout));
            run.deadline.is_some_and(|deadline| deadline <= now)
        });
    }

    /// Makes operations of the singles whose generation and deadline `picks`.
    pub(crate) fn promote_picked(&mut self, rings: &Rings, picks: impl Fn(&Request) -> bool) {
        let call = Request::new(cell::CALL, 0, 0, 0);
        self.promote_where(rings, |run| {
            let header = Header { generation: run.generation, ..call.header };
            picks(&Request { header, timeout: Some(run.timeout), ..call })
        });
    }

    fn promote_where(&mut self, rings: &Rings, picks: impl Fn(&mut Singles) -> bool) {
        let mut position = self.reaped;
        for _ in 0..self.runs.len() {
            match self.runs.pop_front() {
                Some(Run::Singles(mut run)) => {
                    if picks(&mut run) {
                        for position in (position..).take(run.count) {
                            let op = self.promote(rings, position, run);
                            self.runs.push_back(op);
                        }
                    } else {
                        self.runs.push_back(Run::Singles(run));
                    }
                    position += run.count as u64;
                }
                Some(run @ Run::Op { id, count }) => {
                    position += (count * self.ops[id].request.header.cells) as u64;
                    self.runs.push_back(run);
                }
                None => {}
            }
        }
    }

    /// Makes an operation of the single at `position`, and gives the run that takes its place.
    #[cold]
    fn promote(&mut self, rings: &Rings, position: u64, run: Singles) -> Run {
        let slot = rings.slots.at(position);
        let awaited = !slot.is(Phase::Unheard);
        let request = rings.requests.view().read(position as u32);
        let (tags, _) = request.expect("a request stays in its cell until its reply is taken");
        let request = Request {
            header: Header::from_tags(tags),
            timeout: Some(run.timeout),
            until: if awaited { Until::Answered } else { Until::Written },
            ..Request::new(cell::CALL, 0, 0, cell::CELL_WORDS)
        };
        let waker = slot.is(Phase::Watched).then(|| self.single_waker(position).take()).flatten();
        let op = Op { written: 1, deadline: run.deadline, waker, awaited, ..Op::new(request, 1) };
        let id = self.ops.insert(op);
        if awaited {
            slot.move_to(id);
        } else {
            slot.set(Phase::Free);
        }
        if self.poller == Some(Ticket::Single(position)) {
            self.poller = Some(Ticket::Op(id));
        }
        Run::Op { id, count: 1 }
    }
}
