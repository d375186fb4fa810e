//! All that one lane has in flight or waiting, and how its operations end.
//!
//! It does no I/O beyond the rings that it is handed, takes no lock, and is handed the time.
//! [`writing`](super::writing), [`reaping`](super::reaping), [`ticket`](super::ticket) and
//! [`single`](super::single) have its other methods.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::task::Waker;
use std::time::Instant;

use slab::Slab;
use warpgrain_kernels::runtime::cell::Cell;
use warpgrain_kernels::runtime::limits::FIRST_POSITION;

use super::Rings;
use super::backlog::Backlog;
use super::op::Op;
use super::reaping::Late;
use super::single::Singles;
use super::ticket::Ticket;
use crate::resident::generations::Counts;
use crate::{CallError, CallErrorKind};

/// Messages that lie one after the other in the lane.
#[derive(Clone, Copy)]
pub(crate) enum Run {
    Op { id: usize, count: usize },
    Singles(Singles),
}

/// What is left to do once the lane's lock is released.
#[derive(Default)]
pub(crate) struct Effects {
    pub wakers: Vec<Waker>,
    pub failures: Vec<CallError>,
}

pub(crate) struct Traffic {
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
    /// Whether the last run of packable calls was odd.
    pub was_odd: bool,
    /// By position.
    pub late: HashMap<u64, Late>,
    pub counts: Counts,
    /// The last snapshot that has started.
    pub snapshot: u64,
    /// The future that looks for everybody's replies.
    pub poller: Option<Ticket>,
    pub effects: Effects,
}

impl Traffic {
    pub(crate) fn new() -> Self {
        Self {
            tail: FIRST_POSITION.into(),
            reaped: FIRST_POSITION.into(),
            due: FIRST_POSITION.into(),
            ops: Slab::new(),
            single_wakers: Vec::new(),
            spare: Vec::new(),
            runs: VecDeque::new(),
            backlog: Backlog::default(),
            was_odd: false,
            late: HashMap::new(),
            counts: Counts::default(),
            snapshot: 0,
            poller: None,
            effects: Effects::default(),
        }
    }

    /// Wakes, counts or forgets an operation, as far as it has come.
    #[inline]
    pub(crate) fn update(&mut self, id: usize) {
        let op = &mut self.ops[id];
        if !op.is_ready() {
            return;
        }
        op.outcomes.after_snapshot = self.snapshot;
        self.effects.wakers.extend(op.waker.take());
        self.poller.take_if(|poller| *poller == Ticket::Op(id));
        if op.is_drained() {
            op.watchers.clear();
            if !std::mem::replace(&mut op.counted, true) {
                self.counts.finished[op.request.header.generation] += 1;
            }
            if !op.awaited {
                self.ops.remove(id);
            }
        }
    }

    /// Ends the operations that are past their deadline.
    pub(crate) fn expire(&mut self, rings: &Rings, now: Instant) {
        self.promote_overdue(rings, now);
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
    pub(crate) fn close(&mut self, rings: &Rings, kind: &CallErrorKind) {
        self.promote_picked(rings, |_| true);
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
    pub(crate) fn has_deadlines(&self) -> bool {
        self.runs.iter().any(|run| matches!(run, Run::Singles(_)))
            || self.ops.iter().any(|(_, op)| op.request.timeout.is_some() && !op.is_ready())
    }
}
