//! Waiting for replies.
//!
//! A reply from a GPU comes in microseconds, and waking a thread takes longer. So a caller spins
//! for its reply if it is alone, or if it has sent its next calls already. Among many, one polls
//! for all, yielding to its runtime in between, and wakes the others in batches. If replies are
//! slow, the executor takes over. On the CPU, a caller that finds the executor asleep serves the
//! lane itself.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tokio::task::coop;

use super::Port;
use crate::CallErrorKind;
use crate::resident::hub::Hub;
use crate::resident::lane::ticket::Ticket;
use crate::resident::lane::{Outcomes, STREAK, State};

/// How long a caller spins.
const SPIN: Duration = Duration::from_micros(30);
/// How long a future polls for its lane without seeing a reply.
const POLL: Duration = Duration::from_micros(300);

/// An operation in flight. A drop gives up the messages that are not in the lane yet.
pub(crate) struct Pending {
    port: Arc<Port>,
    stage: Stage,
}

enum Stage {
    Sent(Wait),
    /// Nothing was sent, and the future ends at once.
    Refused(Box<CallErrorKind>),
    /// It is in the lane, and that is all that its future waits for.
    Written,
    Over,
}

struct Wait {
    ticket: Ticket,
    /// The lane's tail after it was sent.
    end: u64,
    polls_until: Option<Instant>,
    may_poll: bool,
    may_spin: bool,
}

/// What a future does after a look at its lane.
enum Next {
    Finish(Outcomes),
    /// Until its last cell is answered.
    Spin,
    Serve,
    Yield,
    Sleep,
}

impl Pending {
    #[inline]
    pub(super) fn sent(port: Arc<Port>, ticket: Ticket, end: u64) -> Self {
        let wait = Wait { ticket, end, polls_until: None, may_poll: true, may_spin: true };
        Self { port, stage: Stage::Sent(wait) }
    }

    #[inline]
    pub(crate) fn written(port: Arc<Port>) -> Self {
        Self { port, stage: Stage::Written }
    }

    pub(super) fn refused(port: Arc<Port>, kind: CallErrorKind) -> Self {
        Self { port, stage: Stage::Refused(Box::new(kind)) }
    }

    #[inline]
    pub(crate) fn hub(&self) -> &Arc<Hub> {
        &self.port.hub
    }
}

impl Wait {
    fn look(&mut self, port: &Port, state: &mut State, cx: &Context<'_>) -> Next {
        let (hub, lane, traffic) = (&port.hub, port.lane(), &mut state.traffic);
        let (rings, may_spin) = (lane.rings(), std::mem::take(&mut self.may_spin));
        let mut is_ready = traffic.is_ready(rings, &mut self.ticket);
        let is_free = traffic.poller.is_none_or(|poller| poller == self.ticket);
        let mut progressed = false;
        if is_free && !is_ready {
            traffic.take_waker(rings, self.ticket);
            progressed = traffic.reap(rings);
            is_ready = traffic.is_ready(rings, &mut self.ticket);
        }
        if is_ready {
            let outcomes = traffic.take(rings, self.ticket);
            if hub.callers_poll {
                traffic.appoint_poller(rings);
            }
            return Next::Finish(outcomes);
        }
        if !state.awake && traffic.reaped < self.end {
            state.awake = true;
            return Next::Serve;
        }

        let mut next = Next::Sleep;
        if hub.callers_poll && self.may_poll && is_free && traffic.reaped != traffic.tail {
            let (is_one, own) = match self.ticket {
                Ticket::Op(op) => (traffic.ops[op].total == 1, 1),
                Ticket::Single(_) => (true, 0),
            };
            let is_last = self.end == traffic.tail;
            let is_alone = is_last && !traffic.is_in_company(rings, self.end - 1, own);
            if may_spin && is_one && (is_alone || !is_last && state.streak.1 >= STREAK) {
                return Next::Spin;
            }
            let now = Instant::now();
            if progressed {
                self.polls_until = None;
            }
            self.may_poll = now < *self.polls_until.get_or_insert(now + POLL);
            if self.may_poll {
                next = Next::Yield;
            }
        }
        if matches!(next, Next::Yield) {
            traffic.poller = Some(self.ticket);
        } else {
            traffic.poller.take_if(|poller| *poller == self.ticket);
            lane.unattended.store(true, Ordering::Relaxed);
        }
        traffic.due = traffic.due.max(self.end);
        traffic.set_waker(rings, self.ticket, cx.waker());
        next
    }

    fn spin(&self, port: &Port) {
        let (replies, last) = (port.lane().rings().replies.view(), (self.end - 1) as u32);
        let arrived = || (0..128).any(|_| replies.read(last).is_some());
        let until = Instant::now() + SPIN;
        while !arrived() && Instant::now() < until {}
    }
}

impl Future for Pending {
    type Output = Outcomes;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Outcomes> {
        // A caller whose replies are always there must still let other tasks run.
        let budget = ready!(coop::poll_proceed(cx));
        let Self { port, stage } = &mut *self;
        let outcomes = match stage {
            Stage::Sent(wait) => loop {
                match port.lane().with(&port.hub, |state| wait.look(port, state, cx)) {
                    Next::Finish(outcomes) => break outcomes,
                    Next::Spin => wait.spin(port),
                    Next::Serve => port.hub.executor().wake(&port.hub, port.index, true),
                    // Unlike a task that wakes itself, this wakes no other thread to steal it.
                    Next::Yield if pin!(tokio::task::yield_now()).poll(cx).is_ready() => {}
                    Next::Yield | Next::Sleep => return Poll::Pending,
                }
            },
            Stage::Refused(kind) => Outcomes::refused((**kind).clone()),
            Stage::Written => Outcomes::default(),
            Stage::Over => return Poll::Pending,
        };
        budget.made_progress();
        *stage = Stage::Over;
        Poll::Ready(outcomes)
    }
}

impl Drop for Pending {
    #[inline]
    fn drop(&mut self) {
        if let Stage::Sent(Wait { ticket, .. }) = self.stage {
            give_up(&self.port, ticket);
        }
    }
}

fn give_up(port: &Port, ticket: Ticket) {
    port.lane().with(&port.hub, |state| {
        let failures = state.traffic.take(port.lane().rings(), ticket).into_failures();
        state.traffic.effects.failures.extend(failures);
    });
}
