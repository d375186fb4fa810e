//! The progress of one message to a host grain, shared by its sender and its grain.
//!
//! A ticket only moves forward: waiting for room, queued, running, over. Every move is made under
//! its lock, so of a sender that gives up and a grain that starts the turn exactly one wins, and
//! an error that says "did not run" stays true.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};

use futures::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};
use tracing::Span;
use warpgrain_bridge::resident::Cause;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome, Overload};

use super::mailbox::Mailbox;
use super::meter::Metered;
use super::outgoing::Outgoing;
use super::tickets::Tickets;
use crate::durable::outbox::{MethodInfo, Origin, Rider};
use crate::envelope::RequestContext;
use crate::time::Deadline;
use crate::value::Payload;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    Waiting,
    Queued,
    Running,
    Over,
}

/// What the sender waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Wants {
    /// The reply, until a deadline that the turn's own calls inherit.
    Reply(Deadline),
    /// Room in the mailbox, until a deadline. After that the message does not expire.
    Room(Deadline),
    /// No outcome, and there is no deadline: a timer or a hook.
    End,
}

pub(super) struct Ticket {
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) method: MethodInfo,
    pub(super) wants: Wants,
    pub(super) filtered: bool,
    #[cfg(feature = "cluster")]
    pub(super) passage: Option<crate::durable::outbox::Passage>,
    pub(super) span: Span,
    pub(super) recovered: bool,
    pub(super) outgoing: Outgoing,
    /// Whether `state` has anything that the sender is to wait for.
    owes: AtomicBool,
    metered: Option<Metered>,
    /// Written under `state`'s lock, and read without it.
    stage: AtomicU8,
    /// Whether the sender still waits. Written under `state`'s lock, and read without it.
    awaited: AtomicBool,
    /// Whether a caller on another node has gone. Its node still waits for the outcome.
    has_lost_caller: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waker: Option<Waker>,
    result: Option<Result<Payload, CallError>>,
    /// Until the message is over, and its failure has been reported.
    origin: Origin,
    /// The turn that waits for this message.
    waiter: Weak<Ticket>,
    /// The messages that this turn waits for.
    awaits: Tickets,
    /// Room for what this message has caused, which its sender waits for.
    owed: Vec<BoxFuture<'static, ()>>,
}

impl Ticket {
    pub(super) fn new(
        mailbox: Arc<Mailbox>,
        method: MethodInfo,
        wants: Wants,
        mut origin: Origin,
    ) -> Arc<Self> {
        origin.cause.get_or_insert_with(|| mailbox.site.runtime.cause());
        let span = tracing::debug_span!(
            "turn",
            grain = %mailbox.owner,
            method = method.name,
            traceparent = origin.request.get("traceparent"),
        );
        Arc::new(Self {
            metered: Metered::begin(&mailbox.site.meters, &mailbox.owner, method),
            mailbox,
            method,
            wants,
            filtered: origin.filtered,
            #[cfg(feature = "cluster")]
            passage: origin.passage,
            span,
            recovered: origin.recovered,

            outgoing: Outgoing::default(),
            owes: AtomicBool::new(false),
            stage: AtomicU8::new(Stage::Waiting as u8),
            awaited: AtomicBool::new(wants != Wants::End),
            has_lost_caller: AtomicBool::new(false),
            state: Mutex::new(State { origin, ..State::default() }),
        })
    }

    pub(super) fn stage(&self) -> Stage {
        const STAGES: [Stage; 4] = [Stage::Waiting, Stage::Queued, Stage::Running, Stage::Over];
        STAGES[usize::from(self.stage.load(Ordering::Acquire))]
    }

    fn move_to(&self, stage: Stage, _locked: &mut State) {
        self.stage.store(stage as u8, Ordering::Release);
        self.metered.iter().for_each(|metered| metered.reach(stage));
    }

    /// The deadline that calls made by this turn inherit.
    pub(super) fn deadline(&self) -> Option<Deadline> {
        match self.wants {
            Wants::Reply(deadline) => Some(deadline),
            Wants::Room(_) | Wants::End => None,
        }
    }

    /// The timeout of a call whose deadline has passed, and whose turn must not start.
    pub(super) fn overdue(&self) -> Option<CallErrorKind> {
        self.deadline().filter(|it| it.has_passed()).map(|it| CallErrorKind::Timeout(it.allowed))
    }

    /// See [`Context::caller_has_gone`](super::Context::caller_has_gone).
    pub(super) fn caller_has_gone(&self) -> bool {
        let has_dropped =
            !self.awaited.load(Ordering::Acquire) || self.has_lost_caller.load(Ordering::Acquire);
        self.deadline().is_some_and(|it| has_dropped || it.has_passed())
    }

    #[cfg(feature = "cluster")]
    pub(super) fn note_caller_gone(&self) {
        self.has_lost_caller.store(true, Ordering::Release);
    }

    /// The message's cause, until it is over.
    pub(super) fn cause(&self) -> Option<Cause> {
        self.state.lock().origin.cause.clone()
    }

    pub(super) fn request(&self) -> RequestContext {
        self.state.lock().origin.request.clone()
    }

    pub(super) fn set_request(&self, request: RequestContext) {
        self.state.lock().origin.request = request;
    }

    pub(super) fn take_from_request(&self, name: &str) -> Option<String> {
        self.state.lock().origin.request.remove(name)
    }

    pub(super) fn stored_request(&self) -> Option<Vec<(String, String)>> {
        self.state.lock().origin.stored_request()
    }

    /// Whether no caller will hear of its turn.
    #[inline]
    pub(super) fn is_one_way(&self) -> bool {
        matches!(self.wants, Wants::Room(_))
    }

    pub(super) fn with_origin<T>(&self, read: impl FnOnce(&Origin) -> T) -> T {
        read(&self.state.lock().origin)
    }

    pub(super) fn with_rider<T>(&self, read: impl FnOnce(Option<&Rider>) -> T) -> T {
        self.with_origin(|origin| read(origin.rider.as_deref()))
    }

    pub(super) fn take_rider(&self) -> Option<Rider> {
        self.state.lock().origin.rider.take().map(|rider| *rider)
    }

    pub(super) fn set_rider(&self, rider: Option<Rider>) {
        self.state.lock().origin.rider = rider.map(Box::new);
    }

    /// Ends a one-way message here without a word, and gives its origin for a ticket that takes its place.
    /// A sender that was waiting for room is told that it has some.
    pub(super) fn hand_back(&self) -> Origin {
        let mut state = self.state.lock();
        self.move_to(Stage::Over, &mut state);
        let origin = Origin { is_accepted: true, ..std::mem::take(&mut state.origin) };
        self.release_sender(state);
        origin
    }

    /// Lets the sender of a one-way message that waits for room go on, if the backlog can take it.
    pub(super) fn spill(&self) -> bool {
        self.spill_within(self.mailbox.site.outbox.backlog.limit(), |_| Some(0))
    }

    /// The same for a topic's message. Those take so little of the backlog that they alone make nobody
    /// else wait.
    pub(super) fn release_publisher(&self) {
        self.spill_within(self.mailbox.site.outbox.backlog.limit() / 4, |origin| origin.published);
    }

    fn spill_within(&self, limit: usize, bytes: fn(&Origin) -> Option<usize>) -> bool {
        let (backlog, mut state) = (&self.mailbox.site.outbox.backlog, self.state.lock());
        let spills = self.is_one_way() && self.stage() == Stage::Waiting && backlog.bytes() < limit;
        let Some(bytes) = bytes(&state.origin).filter(|_| spills) else { return false };
        state.origin.is_accepted = true;
        state.origin.weight.get_or_insert_with(|| backlog.add(bytes));
        self.release_sender(state);
        true
    }

    fn release_sender(&self, mut state: MutexGuard<'_, State>) {
        if self.awaited.swap(false, Ordering::Release) {
            state.result = Some(Ok(Box::new(())));
        }
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }

    /// Makes a sender that is no turn wait for `rooms` too, within its deadline. That slows it down, and
    /// holds up no grain.
    pub(super) fn owe(&self, rooms: Vec<BoxFuture<'static, ()>>) {
        let mut state = self.state.lock();
        if self.awaited.load(Ordering::Relaxed) || state.result.is_some() {
            state.owed.extend(rooms);
            self.owes.store(true, Ordering::Release);
        }
    }

    #[inline]
    pub(super) fn poll_owed(&self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        if !self.owes.load(Ordering::Acquire) {
            return Poll::Ready(());
        }
        let mut owed = std::mem::take(&mut self.state.lock().owed);
        while owed.pop_if(|room| room.as_mut().poll(cx).is_ready()).is_some() {}
        let is_paid = owed.is_empty();
        self.state.lock().owed.append(&mut owed);
        if is_paid { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Whether the sender is held up by this message.
    pub(super) fn holds_sender(&self) -> bool {
        self.awaited.load(Ordering::Acquire) && self.stage() != Stage::Over
    }

    /// Gives the message its place in the mailbox. Returns a one-way sender to wake.
    pub(super) fn admit(&self) -> Option<Waker> {
        let mut state = self.state.lock();
        if self.stage() != Stage::Waiting {
            return None;
        }
        self.move_to(Stage::Queued, &mut state);
        if !matches!(self.wants, Wants::Room(_)) {
            return None;
        }
        self.awaited.store(false, Ordering::Release);
        state.result = Some(Ok(Box::new(())));
        state.waker.take()
    }

    /// Starts the turn, unless the message was refused first.
    pub(super) fn start(&self) -> bool {
        let mut state = self.state.lock();
        let starts = self.stage() < Stage::Running;
        if starts {
            self.move_to(Stage::Running, &mut state);
        }
        starts
    }

    /// As [`start`](Self::start), for a turn that another node takes and counts. A one-way message
    /// has its place then.
    #[cfg(feature = "cluster")]
    pub(super) fn start_elsewhere(&self) -> bool {
        self.admit().into_iter().for_each(Waker::wake);
        self.claim()
    }

    /// Keeps the message from being refused, unless it has been. It counts no turn.
    pub(super) fn claim(&self) -> bool {
        let _state = self.state.lock();
        self.stage.fetch_max(Stage::Running as u8, Ordering::AcqRel) < Stage::Running as u8
    }

    /// Ends the message with its reply or its failure, unless it is over already.
    pub(super) fn finish(&self, result: Result<Payload, CallErrorKind>) {
        self.outgoing.end();
        let state = self.state.lock();
        if self.stage() != Stage::Over {
            self.end(state, result);
        }
    }

    /// Fails the message if its turn has not started, so that it never will.
    pub(super) fn refuse(&self, failure: CallErrorKind) {
        let state = self.state.lock();
        if self.stage() < Stage::Running {
            self.end(state, Err(failure));
        }
    }

    /// Gives the sender a filter's error in the place of the reply. The turn may go on.
    pub(super) fn reject(&self, kind: CallErrorKind, outcome: Outcome) {
        let error = CallError::new(kind, outcome, self.to_string());
        let mut state = self.state.lock();
        if !self.awaited.swap(false, Ordering::Release) {
            drop(state);
            return self.mailbox.site.report(error);
        }
        state.result = Some(Err(error));
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }

    /// Ends a message that has not started, and tells nobody.
    pub(super) fn cancel(&self) {
        let state = self.state.lock();
        if self.stage() < Stage::Running {
            self.end(state, Ok(Box::new(())));
        }
    }

    fn end(&self, mut state: MutexGuard<'_, State>, result: Result<Payload, CallErrorKind>) {
        let started = self.stage() == Stage::Running;
        let is_through = started && result.is_ok();
        let result = result.map_err(|failure| self.error(failure, started));
        self.move_to(Stage::Over, &mut state);
        // Dropped outside the lock, as is an unheard reply: either may run the user's code.
        let _awaits = std::mem::take(&mut state.awaits);
        let Origin { cause: _cause, rider, weight: _weight, .. } =
            std::mem::take(&mut state.origin);
        let waker = state.waker.take();
        let unheard = if self.awaited.load(Ordering::Relaxed) {
            state.result.replace(result)
        } else {
            Some(result)
        };
        drop(state);
        waker.into_iter().for_each(super::waking::wake);
        if let Some(Rider::Record(receipt)) = rider.map(|rider| *rider) {
            // A stored message that has not had its turn stays in the store, so nothing has failed.
            if is_through {
                self.mailbox.site.outbox.acknowledge(receipt);
            }
            return;
        }
        if let Some(Err(error)) = unheard {
            self.mailbox.site.report(error);
        }
    }

    fn error(&self, failure: CallErrorKind, started: bool) -> CallError {
        self.metered.iter().for_each(Metered::fail);
        let outcome = match failure {
            _ if !started => Outcome::DidNotRun,
            CallErrorKind::Panicked(_)
            | CallErrorKind::Deactivation(_)
            | CallErrorKind::NotStored(_) => Outcome::Ran,
            _ => Outcome::MayHaveRun,
        };
        CallError::new(failure, outcome, self.to_string())
    }

    /// The outcome, for the sender.
    pub(super) fn poll(&self, waker: &Waker) -> Poll<Result<Payload, CallError>> {
        let mut state = self.state.lock();
        if let Some(result) = state.result.take() {
            return Poll::Ready(result);
        }
        state.waker = Some(waker.clone());
        Poll::Pending
    }

    /// The end of the turn, for a timer.
    pub(super) fn poll_end(&self, waker: &Waker) -> Poll<()> {
        let mut state = self.state.lock();
        state.waker = Some(waker.clone());
        if self.stage() == Stage::Over { Poll::Ready(()) } else { Poll::Pending }
    }

    /// The outcome, for a sender whose deadline has come. A turn that has started goes on.
    pub(super) fn expire(&self, deadline: Deadline) -> Result<Payload, CallError> {
        let mut state = self.state.lock();
        if let Some(result) = state.result.take() {
            return result;
        }
        self.awaited.store(false, Ordering::Release);
        let stage = self.stage();
        if stage < Stage::Running {
            self.move_to(Stage::Over, &mut state);
            state.origin.cause = None;
        }
        drop(state);
        let failure = match stage {
            Stage::Waiting => CallErrorKind::Overloaded(Overload::Receiver),
            _ => CallErrorKind::Timeout(deadline.allowed),
        };
        Err(self.error(failure, stage == Stage::Running))
    }

    /// Notes that the sender has gone. A message with a place in the mailbox still runs.
    pub(super) fn forget(&self) {
        let mut state = self.state.lock();
        self.awaited.store(false, Ordering::Release);
        if self.stage() == Stage::Waiting && !state.origin.is_accepted {
            return self.end(state, Err(CallErrorKind::Withdrawn));
        }
        let (unheard, _owed) = (state.result.take(), std::mem::take(&mut state.owed));
        drop(state);
        if let Some(Err(error)) = unheard {
            self.mailbox.site.report(error);
        }
    }

    /// Notes that the turn `self` waits for `message`. Returns false if that was known.
    pub(super) fn wait_for(self: &Arc<Self>, message: &Arc<Self>) -> bool {
        let known = std::mem::replace(&mut message.state.lock().waiter, Arc::downgrade(self));
        let new = !std::ptr::eq(known.as_ptr(), Arc::as_ptr(self));
        if new {
            self.state.lock().awaits.push(message.clone(), Self::holds_sender);
        }
        new
    }

    /// The turn that this message holds up.
    pub(super) fn waiter(&self) -> Option<Arc<Self>> {
        self.state.lock().waiter.upgrade().filter(|_| self.holds_sender())
    }

    /// Up to `limit` of the messages that hold up this turn, newest first.
    pub(super) fn awaits(&self, limit: usize) -> Vec<Arc<Self>> {
        self.state.lock().awaits.newest(limit, Self::holds_sender)
    }
}

impl std::fmt::Display for Ticket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.mailbox.owner, self.method.name)
    }
}
