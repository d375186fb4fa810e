//! Sending into a lane, and waiting for the replies.
//!
//! A reply from a GPU comes in microseconds, and waking a thread takes longer. So a lone caller
//! spins for its reply. Among many, one polls for all, yielding to its runtime in between, and
//! wakes the others in batches. If replies are slow, the executor takes over.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tokio::task::coop;
use warpgrain_kernels::runtime::cell;

use super::{Lane, Outcomes, Request};
use crate::CallErrorKind;
use crate::resident::hub::{Hub, Owner};

/// How long a lone caller spins.
const SPIN: Duration = Duration::from_micros(30);
/// How long a future polls for its lane without seeing a reply.
const POLL: Duration = Duration::from_micros(300);

/// A way into one lane. Each lane has its own, so threads do not share a reference count.
#[repr(align(128))]
pub(in crate::resident) struct Port {
    pub hub: Arc<Hub>,
    pub index: usize,
    /// Keeps the runtime running for a user's handle.
    pub _owner: Option<Arc<Owner>>,
}

impl Port {
    #[inline]
    fn lane(&self) -> &Lane {
        &self.hub.lanes[self.index]
    }

    /// Sends `total` messages, each of which `encode` writes into zeroed bytes.
    #[inline]
    pub(in crate::resident) fn submit(
        self: &Arc<Self>,
        mut request: Request,
        total: usize,
        encode: impl Fn(usize, &mut [u8]),
    ) -> Pending {
        let (hub, lane) = (&self.hub, self.lane());
        let inline = total == 1 && request.header.kind == cell::CALL && request.is_from_user();
        hub.tell_time();
        let submitted = lane.with(hub, inline, |state| {
            if let Some(kind) = &state.closed {
                return Err(kind.clone());
            }
            if state.refuses_users && request.is_from_user() {
                return Err(CallErrorKind::ShutDown);
            }
            if !request.inherits_epoch {
                request.header.epoch = hub.epochs.current();
            }
            if !std::mem::replace(&mut state.watched, true) {
                hub.deadlines.notify_one();
            }
            state.routing = state.routing.max(request.routing);
            if total > 1 {
                state.traffic.reap(lane.rings());
                state.traffic.refill(lane.rings());
            }
            state.traffic.submit(lane.rings(), request, total, encode)
        });
        let stage = match submitted {
            Ok(op) => Stage::Sent { op, polls_until: None, may_poll: hub.callers_poll },
            Err(kind) => Stage::Refused(Box::new(kind)),
        };
        Pending { port: self.clone(), stage }
    }

    /// Sends messages of the runtime's own, which are in words already.
    pub(in crate::resident) fn submit_each<'a>(
        self: &Arc<Self>,
        request: Request,
        total: usize,
        message: impl Fn(usize) -> &'a [u32],
    ) -> Pending {
        self.submit(request, total, |index, room| {
            let bytes: &[u8] = bytemuck::cast_slice(message(index));
            room[..bytes.len()].copy_from_slice(bytes);
        })
    }

    pub(in crate::resident) fn submit_words(
        self: &Arc<Self>,
        request: Request,
        words: &[u32],
    ) -> Pending {
        self.submit_each(request, 1, |_| words)
    }

    /// An operation that ends at once, with nothing sent.
    pub(in crate::resident) fn refuse(self: &Arc<Self>, kind: CallErrorKind) -> Pending {
        Pending { port: self.clone(), stage: Stage::Refused(Box::new(kind)) }
    }
}

/// An operation in flight. A drop gives up the messages that are not in the lane yet.
pub(in crate::resident) struct Pending {
    port: Arc<Port>,
    stage: Stage,
}

enum Stage {
    Sent { op: usize, polls_until: Option<Instant>, may_poll: bool },
    Refused(Box<CallErrorKind>),
    Over,
}

/// What a future does after a look at its lane.
enum Next {
    Finish(Outcomes),
    /// Until the cell at this position is answered.
    Spin(u32),
    Yield,
    Sleep,
}

impl Pending {
    pub(in crate::resident) fn hub(&self) -> &Arc<Hub> {
        &self.port.hub
    }

    #[inline]
    fn look(&mut self, cx: &Context<'_>, may_spin: bool) -> Next {
        let (op, polls_until, may_poll) = match &mut self.stage {
            Stage::Sent { op, polls_until, may_poll } => (*op, polls_until, may_poll),
            Stage::Refused(kind) => return Next::Finish(Outcomes::refused((**kind).clone())),
            Stage::Over => return Next::Sleep,
        };
        let (hub, lane) = (&self.port.hub, self.port.lane());
        lane.with(hub, false, |state| {
            let traffic = &mut state.traffic;
            let mut progressed = false;
            if !traffic.ops[op].is_ready() && traffic.poller.is_none_or(|poller| poller == op) {
                traffic.ops[op].waker = None;
                progressed = traffic.reap(lane.rings());
            }
            if traffic.ops[op].is_ready() {
                let outcomes = traffic.take(op);
                if hub.callers_poll {
                    traffic.appoint_poller();
                }
                return Next::Finish(outcomes);
            }

            let in_flight = traffic.reaped != traffic.tail;
            if *may_poll && in_flight && traffic.poller.is_none_or(|poller| poller == op) {
                if may_spin && traffic.ops.len() == 1 && traffic.ops[op].total == 1 {
                    return Next::Spin((traffic.tail - 1) as u32);
                }
                let now = Instant::now();
                if progressed {
                    *polls_until = None;
                }
                *may_poll = now < *polls_until.get_or_insert(now + POLL);
                if *may_poll {
                    traffic.poller = Some(op);
                    return Next::Yield;
                }
            }
            traffic.poller.take_if(|poller| *poller == op);
            lane.unattended.store(true, Ordering::Relaxed);
            match &mut traffic.ops[op].waker {
                Some(waker) => waker.clone_from(cx.waker()),
                none => *none = Some(cx.waker().clone()),
            }
            Next::Sleep
        })
    }

    #[inline]
    fn spin(&self, position: u32) {
        let replies = &self.port.lane().rings().replies;
        let arrived = || (0..32).any(|_| replies.read(position).is_some());
        let until = Instant::now() + SPIN;
        while !arrived() && Instant::now() < until {}
    }
}

impl Future for Pending {
    type Output = Outcomes;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Outcomes> {
        // A caller whose replies are always there must still let other tasks run.
        let budget = ready!(coop::poll_proceed(cx));
        let mut may_spin = matches!(self.stage, Stage::Sent { polls_until: None, .. });
        loop {
            match self.look(cx, std::mem::take(&mut may_spin)) {
                Next::Finish(outcomes) => {
                    budget.made_progress();
                    self.stage = Stage::Over;
                    return Poll::Ready(outcomes);
                }
                Next::Spin(position) => self.spin(position),
                Next::Yield => {
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                Next::Sleep => return Poll::Pending,
            }
        }
    }
}

impl Drop for Pending {
    #[inline]
    fn drop(&mut self) {
        if let Stage::Sent { op, .. } = self.stage {
            self.port.lane().with(&self.port.hub, false, |state| {
                let failures = state.traffic.take(op).into_failures();
                state.traffic.effects.failures.extend(failures);
            });
        }
    }
}
