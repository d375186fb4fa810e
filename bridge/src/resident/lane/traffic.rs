//! All that one lane has in flight or waiting. It does no I/O beyond the rings that it is handed,
//! takes no lock, and is handed the time.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::task::Waker;
use std::time::Instant;

use slab::Slab;
use smallvec::SmallVec;
use warpgrain_kernels::runtime::cell::{self, Cell, Header};
use warpgrain_kernels::runtime::limits::{FIRST_POSITION, LANE_CELLS};

use super::Rings;
use super::backlog::Backlog;
use super::op::{Exception, Op, Outcomes, Part, Request};
use super::single::Singles;
use super::slots::Phase;
use crate::resident::limits::{LATE_WINDOW, MAX_WAITING};
use crate::resident::settle::Counts;
use crate::{CallError, CallErrorKind, Overload};

/// The cells that are encoded before they are written, if a message has several.
const SCRATCH_CELLS: usize = 32;

/// How many buffers for unsent messages a busy lane keeps, and of which sizes.
const SPARES: usize = 4;
const SPARE_CELLS: std::ops::Range<usize> = 1 << 12..1 << 19;

/// What a future knows its messages by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ticket {
    Op(usize),
    /// By its position.
    Single(u64),
}

/// Messages that lie one after the other in the lane.
#[derive(Clone, Copy)]
pub(super) enum Run {
    Op { id: usize, count: usize },
    Singles(Singles),
}

/// A message whose outcome comes by events, which may be seen before or after its reply.
#[derive(Default)]
struct Late {
    /// From the reply: the operation, the message, its receivers and its number of events.
    reply: Option<(usize, usize, u32, u32)>,
    events: u32,
    parts: Vec<Part>,
}

/// What is left to do once the lane's lock is released.
#[derive(Default)]
pub(super) struct Effects {
    pub wakers: Vec<Waker>,
    pub failures: Vec<CallError>,
}

pub(super) struct Traffic {
    /// Positions do not wrap here; the rings use their low 32 bits.
    pub tail: u64,
    pub reaped: u64,
    /// Up to here the executor must serve by itself. What follows is left to its callers' polls.
    pub due: u64,
    pub ops: Slab<Op>,
    /// By slot. Empty until the first is needed.
    pub single_wakers: Vec<Option<Waker>>,
    /// Emptied room for unsent messages. New pages for each large call would cost more than its
    /// messages.
    pub spare: Vec<Vec<Cell>>,
    pub runs: VecDeque<Run>,
    pub backlog: Backlog,
    late: HashMap<u64, Late>,
    pub counts: Counts,
    /// The last cut that has started.
    pub cut: u64,
    /// The future that looks for everybody's replies.
    pub poller: Option<Ticket>,
    pub effects: Effects,
}

impl Traffic {
    pub(super) fn new() -> Self {
        Self {
            tail: FIRST_POSITION.into(),
            reaped: FIRST_POSITION.into(),
            due: FIRST_POSITION.into(),
            ops: Slab::new(),
            single_wakers: Vec::new(),
            spare: Vec::new(),
            runs: VecDeque::new(),
            backlog: Backlog::default(),
            late: HashMap::new(),
            counts: Counts::default(),
            cut: 0,
            poller: None,
            effects: Effects::default(),
        }
    }

    /// Writes what fits, and keeps the rest in the sender's place in line. `encode` writes a
    /// message into zeroed bytes.
    #[inline]
    pub(super) fn submit(
        &mut self,
        rings: &Rings,
        request: Request,
        total: usize,
        encode: impl Fn(usize, &mut [u8]),
    ) -> Result<usize, CallErrorKind> {
        let (header, filled) = (request.header, request.filled_cells());
        let may_write = self.backlog.lets_pass(request.sender);
        let now = if may_write { self.room(header).min(total) } else { 0 };
        if now < total && request.is_from_user() && self.ops.len() >= MAX_WAITING {
            return Err(CallErrorKind::Overloaded(Overload::Waiting));
        }

        let (ring, tags, tail) = (rings.requests.view(), header.tags(), self.tail as u32);
        if header.cells == 1 {
            ring.write_each(tail, tags, now, |message| {
                let mut cell = Cell::default();
                encode(message, bytemuck::cast_slice_mut(&mut cell));
                cell
            });
        } else {
            // Several at a time, since a load right behind stores of other widths waits for them.
            let group = now.clamp(1, (SCRATCH_CELLS / filled).max(1));
            let mut scratch =
                SmallVec::<[Cell; SCRATCH_CELLS]>::from_elem(Cell::default(), group * filled);
            for first in (0..now).step_by(group) {
                for (message, room) in (first..now).zip(scratch.chunks_exact_mut(filled)) {
                    encode(message, bytemuck::cast_slice_mut(room));
                }
                for (message, words) in (first..now).zip(scratch.chunks_exact(filled)) {
                    let position = tail.wrapping_add((message * header.cells) as u32);
                    ring.write_message(position, tags, header.cells, words);
                }
            }
        }

        let mut unsent =
            self.spare.pop_if(|_| (total - now) * filled >= SPARE_CELLS.start).unwrap_or_default();
        unsent.resize((total - now) * filled, Cell::default());
        for (message, room) in (now..).zip(unsent.chunks_exact_mut(filled)) {
            encode(message, bytemuck::cast_slice_mut(room));
        }
        Ok(self.begin(request, now, total, unsent))
    }

    fn begin(
        &mut self,
        request: Request,
        written: usize,
        total: usize,
        unsent: Vec<Cell>,
    ) -> usize {
        self.counts.started[request.header.epoch] += u64::from(request.counts());
        let id = self.ops.insert(Op { unsent, ..Op::new(request, total) });
        self.advance(id, written);
        if written < total {
            self.due = self.tail;
            self.backlog.push(request.sender, id);
        }
        id
    }

    #[inline]
    pub(super) fn free_cells(&self) -> usize {
        LANE_CELLS - (self.tail - self.reaped) as usize
    }

    #[inline]
    fn room(&self, header: Header) -> usize {
        self.free_cells() / header.cells
    }

    fn advance(&mut self, id: usize, count: usize) {
        if count > 0 {
            let op = &mut self.ops[id];
            op.written += count;
            self.tail += (count * op.request.header.cells) as u64;
            self.due = self.tail;
            self.runs.push_back(Run::Op { id, count });
        }
    }

    /// Gives the lane's free room to the senders that wait, in turn.
    pub(super) fn refill(&mut self, rings: &Rings) {
        while let Some(id) = self.backlog.next() {
            let op = &self.ops[id];
            if op.late.len() >= LATE_WINDOW {
                self.backlog.pause();
                continue;
            }
            let (header, filled, left) =
                (op.request.header, op.request.filled_cells(), op.total - op.written);
            let share = left.min(LANE_CELLS / 8 / header.cells);
            if self.room(header) < share {
                self.due = self.tail;
                return;
            }
            let (ring, tags, tail) = (rings.requests.view(), header.tags(), self.tail as u32);
            let unsent = op.unsent[op.unsent.len() - left * filled..].chunks_exact(filled);
            for (message, words) in unsent.take(share).enumerate() {
                let position = tail.wrapping_add((message * header.cells) as u32);
                ring.write_message(position, tags, header.cells, words);
            }
            self.advance(id, share);
            self.backlog.served(share == left);
            if share == left {
                let mut unsent = std::mem::take(&mut self.ops[id].unsent);
                if self.spare.len() < SPARES && SPARE_CELLS.contains(&unsent.capacity()) {
                    unsent.clear();
                    self.spare.push(unsent);
                }
                self.update(id);
            }
        }
    }

    /// Takes the replies that have arrived, in order. Returns whether there were any.
    pub(super) fn reap(&mut self, rings: &Rings) -> bool {
        let before = self.reaped;
        while let Some(&run) = self.runs.front() {
            let (id, count) = match run {
                Run::Singles(run) if self.reap_singles(rings, run) => continue,
                Run::Singles(_) => break,
                Run::Op { id, count } => (id, count),
            };
            let reaped = self.reap_run(rings, id, count);
            if reaped < count {
                self.runs[0] = Run::Op { id, count: count - reaped };
                break;
            }
            self.runs.pop_front();
            self.update(id);
        }
        self.reaped != before
    }

    #[inline(never)]
    fn reap_run(&mut self, rings: &Rings, id: usize, count: usize) -> usize {
        let (ring, mut done) = (rings.replies.view(), 0);
        while done < count {
            let op = &mut self.ops[id];
            let (cells, heard) = (op.request.header.cells, op.is_heard());
            let kept = if heard { op.request.reply_cells } else { 0 };
            let (position, replies) = (self.reaped, &mut op.outcomes.cells);
            let (at, before) = (position as u32, replies.len());
            let mut taken = match (kept, cells) {
                (0, _) => ring.plain_replies(at, cells, count - done).count(),
                (1, 1) => {
                    replies.extend(ring.plain_replies(at, 1, count - done));
                    replies.len() - before
                }
                (1, _) => {
                    replies.extend(ring.plain_replies(at, cells, count - done));
                    replies.len() - before
                }
                _ => 0,
            };
            let mut exception = None;
            if taken == 0 {
                let Some((status, words)) = ring.reply(at, cells) else { break };
                let all = (0..kept as u32).filter_map(|offset| ring.read(at.wrapping_add(offset)));
                replies.extend(all.map(|(_, words)| words));
                (taken, exception) = (1, (status != cell::DONE).then_some((status, words)));
            }
            done += taken;
            self.reaped += (taken * cells) as u64;
            op.reaped += taken;
            if heard {
                op.outcomes.answered = op.reaped;
            }
            let Some((status, words)) = exception else { continue };
            let message = op.reaped - 1;
            if status == cell::REFUSED {
                op.outcomes.exceptions.insert(message, Exception::Refused);
            } else {
                op.late.insert(message);
                self.late.entry(position).or_default().reply =
                    Some((id, message, words[0], words[1]));
                self.join(position);
            }
        }
        done
    }

    /// Notes that one event of the message at `position` has come to its end.
    pub(super) fn resolve(&mut self, position: u64, parts: Vec<Part>) {
        let late = self.late.entry(position).or_default();
        late.events += 1;
        late.parts.extend(parts);
        if let Some(id) = self.join(position) {
            self.update(id);
        }
    }

    /// Hands a late message to its operation, once its reply and all its events are in.
    fn join(&mut self, position: u64) -> Option<usize> {
        let late = self.late.get(&position)?;
        let (id, message, receivers, _) = late.reply.filter(|reply| reply.3 == late.events)?;
        let parts = self.late.remove(&position)?.parts;
        let op = &mut self.ops[id];
        op.late.remove(&message);
        if op.is_heard() {
            op.record(message, parts, receivers);
        } else {
            self.effects.failures.extend(parts.into_iter().filter_map(|part| part.reply.err()));
        }
        if op.written < op.total && op.late.len() < LATE_WINDOW / 2 {
            self.backlog.resume(op.request.sender);
        }
        Some(id)
    }

    /// Wakes, counts or forgets an operation, as far as it has come.
    #[inline]
    fn update(&mut self, id: usize) {
        let op = &mut self.ops[id];
        if !op.is_ready() {
            return;
        }
        op.outcomes.after_cut = self.cut;
        self.effects.wakers.extend(op.waker.take());
        self.poller.take_if(|poller| *poller == Ticket::Op(id));
        if op.is_drained() {
            if !std::mem::replace(&mut op.counted, true) {
                self.counts.finished[op.request.header.epoch] += 1;
            }
            if !op.awaited {
                self.ops.remove(id);
            }
        }
    }

    /// Whether a future can end. It learns here if its single has become an operation.
    #[inline]
    pub(super) fn is_ready(&self, rings: &Rings, ticket: &mut Ticket) -> bool {
        if let Ticket::Single(position) = *ticket {
            *ticket = rings.slots.at(position).take_op().map_or(*ticket, Ticket::Op);
        }
        match *ticket {
            Ticket::Op(id) => self.ops[id].is_ready(),
            Ticket::Single(position) => rings.slots.at(position).is(Phase::Answered),
        }
    }

    /// Leaves the waker of a future that cannot end yet.
    pub(super) fn set_waker(&mut self, rings: &Rings, ticket: Ticket, new: &Waker) {
        let waker = match ticket {
            Ticket::Op(id) => &mut self.ops[id].waker,
            Ticket::Single(position) => {
                rings.slots.at(position).set(Phase::Watched);
                self.single_waker(position)
            }
        };
        match waker {
            Some(waker) => waker.clone_from(new),
            none => *none = Some(new.clone()),
        }
    }

    /// Takes the waker that a future has left, if it has.
    #[inline]
    pub(super) fn take_waker(&mut self, rings: &Rings, ticket: Ticket) -> Option<Waker> {
        match ticket {
            Ticket::Op(id) => self.ops[id].waker.take(),
            Ticket::Single(position) if rings.slots.at(position).is(Phase::Watched) => {
                self.single_waker(position).take()
            }
            Ticket::Single(_) => None,
        }
    }

    /// Ends a future's wait, and gives up what is not in the lane yet.
    pub(super) fn take(&mut self, rings: &Rings, mut ticket: Ticket) -> Outcomes {
        self.is_ready(rings, &mut ticket);
        self.poller.take_if(|poller| *poller == ticket);
        let id = match ticket {
            Ticket::Op(id) => id,
            Ticket::Single(position) => {
                if let Some((reply, after_cut)) = rings.slots.at(position).take_reply() {
                    let cells = SmallVec::from_buf([reply]);
                    return Outcomes { cells, answered: 1, after_cut, ..Outcomes::default() };
                }
                self.take_waker(rings, ticket);
                rings.slots.at(position).set(Phase::Unheard);
                self.due = self.tail;
                return Outcomes::default();
            }
        };
        let op = &mut self.ops[id];
        if op.written < op.total {
            op.cut();
            self.backlog.remove(op.request.sender, id);
        }
        (op.awaited, op.waker) = (false, None);
        let outcomes = std::mem::take(&mut op.outcomes);
        self.update(id);
        outcomes
    }

    /// Wakes the future whose reply will come last, so that it does the polling until then.
    #[inline]
    pub(super) fn appoint_poller(&mut self, rings: &Rings) {
        let ticket = match (self.poller, self.runs.back()) {
            (None, Some(&Run::Op { id, .. })) => Ticket::Op(id),
            (None, Some(Run::Singles(_))) => Ticket::Single(self.tail - 1),
            _ => return,
        };
        if let Some(waker) = self.take_waker(rings, ticket) {
            self.poller = Some(ticket);
            self.effects.wakers.push(waker);
        }
    }

    /// Whether some future had not ended yet when the message at `position` was sent, as far as
    /// that is quickly seen. `own` is how many operations that message accounts for.
    #[inline(always)]
    pub(super) fn is_in_company(&self, rings: &Rings, position: u64, own: usize) -> bool {
        !rings.slots.at(position - 1).is(Phase::Free) || self.ops.len() > own
    }

    /// Ends the operations that are past their deadline.
    pub(super) fn expire(&mut self, rings: &Rings, now: Instant) {
        self.promote_overdue(rings, Some(now));
        let mut expired = Vec::new();
        for (id, op) in &mut self.ops {
            let Some(timeout) = op.request.timeout.filter(|_| !op.is_ready()) else { continue };
            op.deadline = op.deadline.or_else(|| now.checked_add(timeout));
            if op.deadline.is_some_and(|deadline| deadline <= now) {
                expired.push((id, timeout));
            }
        }
        for (id, timeout) in expired {
            self.end(id, CallErrorKind::Timeout(timeout));
        }
    }

    /// Ends every operation. No reply or event is looked at afterwards.
    pub(super) fn close(&mut self, rings: &Rings, kind: &CallErrorKind) {
        self.promote_overdue(rings, None);
        let ids: Vec<usize> = self.ops.iter().map(|(id, _)| id).collect();
        for id in ids {
            self.end(id, kind.clone());
            if let Some(op) = self.ops.get_mut(id) {
                (op.reaped, op.late) = (op.total, BTreeSet::new());
                self.update(id);
            }
        }
        self.runs.clear();
        self.late.clear();
        self.reaped = self.tail;
    }

    fn end(&mut self, id: usize, kind: CallErrorKind) {
        let op = &mut self.ops[id];
        if op.written < op.total {
            self.backlog.remove(op.request.sender, id);
        }
        op.end(kind);
        self.update(id);
    }

    /// Whether any operation still has a deadline to meet.
    pub(super) fn has_deadlines(&self) -> bool {
        self.runs.iter().any(|run| matches!(run, Run::Singles(_)))
            || self.ops.iter().any(|(_, op)| op.request.timeout.is_some() && !op.is_ready())
    }
}
