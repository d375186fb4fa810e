//! All that one lane has in flight or waiting. It does no I/O beyond the rings that it is handed,
//! takes no lock, and is handed the time.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::task::Waker;
use std::time::Instant;

use slab::Slab;
use smallvec::SmallVec;
use warpgrain_kernels::runtime::cell::{self, CELL_WORDS, Cell, Header};
use warpgrain_kernels::runtime::limits::{FIRST_POSITION, LANE_CELLS};

use super::Rings;
use super::backlog::Backlog;
use super::op::{Exception, Op, Outcomes, Part, Request};
use crate::resident::limits::{LATE_WINDOW, MAX_WAITING};
use crate::resident::settle::Counts;
use crate::{CallError, CallErrorKind, Overload};

/// Messages of one operation that lie one after the other in the lane.
struct Run {
    op: usize,
    count: usize,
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
    pub ops: Slab<Op>,
    runs: VecDeque<Run>,
    backlog: Backlog,
    late: HashMap<u64, Late>,
    pub counts: Counts,
    /// The last cut that has started.
    pub cut: u64,
    /// The operation whose future looks for everybody's replies.
    pub poller: Option<usize>,
    pub effects: Effects,
}

impl Traffic {
    pub(super) fn new() -> Self {
        Self {
            tail: FIRST_POSITION.into(),
            reaped: FIRST_POSITION.into(),
            ops: Slab::new(),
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
        let (header, words) = (request.header, request.words);
        let may_write = self.backlog.lets_pass(request.sender);
        let now = if may_write { self.room(header).min(total) } else { 0 };
        if now < total && request.is_from_user() && self.ops.len() >= MAX_WAITING {
            return Err(CallErrorKind::Overloaded(Overload::Waiting));
        }

        if header.cells == 1 {
            let tags = header.tags();
            for message in 0..now {
                let mut cell = Cell::default();
                encode(message, bytemuck::cast_slice_mut(&mut cell));
                rings.requests.write((self.tail as u32).wrapping_add(message as u32), tags, &cell);
            }
        } else {
            let mut scratch = SmallVec::<[u32; 4 * CELL_WORDS]>::from_elem(0, words);
            for message in 0..now {
                encode(message, bytemuck::cast_slice_mut(&mut scratch));
                let position = self.tail + (message * header.cells) as u64;
                rings.requests.write_message(position as u32, header, &scratch);
            }
        }

        let mut op = Op::new(request, total);
        if now < total {
            op.unsent = vec![0; (total - now) * words];
            for (message, room) in (now..).zip(op.unsent.chunks_exact_mut(words.max(1))) {
                encode(message, bytemuck::cast_slice_mut(room));
            }
        }
        self.counts.started[header.epoch] += u64::from(request.counts());
        let id = self.ops.insert(op);
        self.advance(id, now);
        if now < total {
            self.backlog.push(request.sender, id);
        }
        Ok(id)
    }

    #[inline]
    fn room(&self, header: Header) -> usize {
        let cells = LANE_CELLS - (self.tail - self.reaped) as usize;
        if header.cells == 1 { cells } else { cells / header.cells }
    }

    #[inline]
    fn advance(&mut self, id: usize, count: usize) {
        if count > 0 {
            let op = &mut self.ops[id];
            op.written += count;
            self.tail += (count * op.request.header.cells) as u64;
            self.runs.push_back(Run { op: id, count });
        }
    }

    /// Gives the lane's free room to the senders that wait, in turn.
    #[inline]
    pub(super) fn refill(&mut self, rings: &Rings) {
        while let Some(id) = self.backlog.next() {
            let op = &self.ops[id];
            if op.late.len() >= LATE_WINDOW {
                self.backlog.pause();
                continue;
            }
            let (header, words, left) =
                (op.request.header, op.request.words, op.total - op.written);
            let share = left.min(LANE_CELLS / 8 / header.cells);
            if self.room(header) < share {
                return;
            }
            let unsent = &op.unsent[op.unsent.len() - left * words..];
            for message in 0..share {
                let position = self.tail + (message * header.cells) as u64;
                let words = &unsent[message * words..][..words];
                match <&Cell>::try_from(words) {
                    Ok(cell) if header.cells == 1 => {
                        rings.requests.write(position as u32, header.tags(), cell);
                    }
                    _ => rings.requests.write_message(position as u32, header, words),
                }
            }
            self.advance(id, share);
            self.backlog.served(share == left);
            if share == left {
                self.ops[id].unsent = Vec::new();
                self.update(id);
            }
        }
    }

    /// Takes the replies that have arrived, in order. Returns whether there were any.
    #[inline]
    pub(super) fn reap(&mut self, rings: &Rings) -> bool {
        let before = self.reaped;
        while let Some(&Run { op: id, count }) = self.runs.front() {
            let reaped = self.reap_run(rings, id, count);
            if reaped < count {
                self.runs[0].count -= reaped;
                break;
            }
            self.runs.pop_front();
            self.update(id);
        }
        self.reaped != before
    }

    #[inline]
    fn reap_run(&mut self, rings: &Rings, id: usize, count: usize) -> usize {
        let mut done = 0;
        while done < count {
            let op = &mut self.ops[id];
            let (cells, heard) = (op.request.header.cells, op.is_heard());
            let kept = if heard { op.request.reply_cells } else { 0 };
            let (first, mut position, mut exception) = (done, self.reaped, None);
            while done < count && exception.is_none() {
                let Some((tags, words)) = rings.replies.read(position as u32) else { break };
                if cells > 1 {
                    let rest =
                        || (1..cells as u64).map(|n| rings.replies.read((position + n) as u32));
                    if rest().any(|cell| cell.is_none()) {
                        break;
                    }
                    op.outcomes.cells.extend(
                        [words].into_iter().chain(rest().flatten().map(|it| it.1)).take(kept),
                    );
                } else if kept > 0 {
                    op.outcomes.cells.push(words);
                }
                let status = Header::from_tags(tags).kind;
                if status != cell::DONE {
                    exception = Some((status, position, words));
                }
                position += cells as u64;
                done += 1;
            }
            self.reaped = position;
            op.reaped += done - first;
            if heard {
                op.outcomes.answered = op.reaped;
            }
            let Some((status, position, words)) = exception else { break };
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
        self.poller.take_if(|poller| *poller == id);
        if op.is_drained() {
            if !std::mem::replace(&mut op.counted, true) {
                self.counts.finished[op.request.header.epoch] += 1;
            }
            if !op.awaited {
                self.ops.remove(id);
            }
        }
    }

    /// Ends the wait of an operation's future, and gives up what is not in the lane yet.
    #[inline]
    pub(super) fn take(&mut self, id: usize) -> Outcomes {
        let op = &mut self.ops[id];
        if op.written < op.total {
            op.cut();
            self.backlog.remove(op.request.sender, id);
        }
        (op.awaited, op.waker) = (false, None);
        let outcomes = std::mem::take(&mut op.outcomes);
        self.update(id);
        self.poller.take_if(|poller| *poller == id);
        outcomes
    }

    /// Wakes the future whose reply will come last, so that it does the polling until then.
    #[inline]
    pub(super) fn appoint_poller(&mut self) {
        if let (None, Some(run)) = (self.poller, self.runs.back())
            && let Some(waker) = self.ops[run.op].waker.take()
        {
            self.poller = Some(run.op);
            self.effects.wakers.push(waker);
        }
    }

    /// Ends the operations that are past their deadline.
    pub(super) fn expire(&mut self, now: Instant) {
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
    pub(super) fn close(&mut self, kind: &CallErrorKind) {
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
        self.ops.iter().any(|(_, op)| op.request.timeout.is_some() && !op.is_ready())
    }
}
