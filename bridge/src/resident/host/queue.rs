//! One subscriber's queue and gate.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use warpgrain_kernels::runtime::cell;

use super::{Feed, Overflow, Parcel, QueueOptions};
use crate::resident::event::Answer;
use crate::resident::failures::Loss;
use crate::resident::hub::Hub;
use crate::resident::limits::MAX_HELD;
use crate::resident::memory::Shared;
use crate::{CallErrorKind, Overload};

pub(in crate::resident) struct Queue {
    id: u32,
    options: QueueOptions,
    feed: Option<Feed>,
    gate: Shared,
    received: Arc<AtomicU32>,
    /// Whether its last subscription has ended, so that it takes no new one.
    retired: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    parcels: VecDeque<Parcel>,
    /// Those that wait for room, which there is none of while this holds any.
    waiting: VecDeque<Parcel>,
    waker: Option<Waker>,
    taken: u64,
    dropped: u64,
    /// Whether it has been full and untouched for too long.
    stalled: bool,
    timed: bool,
    closed: bool,
}

const FULL: CallErrorKind = CallErrorKind::Overloaded(Overload::Receiver);

impl Queue {
    pub(super) fn new(
        id: u32,
        options: QueueOptions,
        feed: Option<Feed>,
        gate: Shared,
        received: Arc<AtomicU32>,
    ) -> Arc<Self> {
        let (retired, state) = Default::default();
        let queue = Arc::new(Self { id, options, feed, gate, received, retired, state });
        queue.update_gate();
        queue
    }

    pub(in crate::resident) fn id(&self) -> u32 {
        self.id
    }

    /// The resident grains that take its messages, if it is not a stream's.
    pub(in crate::resident) fn feed(&self) -> Option<&Feed> {
        self.feed.as_ref()
    }

    pub(in crate::resident) fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
    }

    pub(in crate::resident) fn is_retired(&self) -> bool {
        self.retired.load(Ordering::Relaxed)
    }

    pub(in crate::resident) fn label(&self) -> Option<&'static str> {
        self.options.label
    }

    pub(in crate::resident) fn depth(&self) -> usize {
        let state = self.state.lock();
        state.parcels.len() + state.waiting.len()
    }

    pub(super) fn dropped(&self) -> u64 {
        self.state.lock().dropped
    }

    pub(in crate::resident) fn has_waiting(&self) -> bool {
        !self.state.lock().waiting.is_empty()
    }

    pub(super) fn show_from_grains(&self, show: impl FnMut(&Parcel)) {
        let state = self.state.lock();
        state.parcels.iter().chain(&state.waiting).filter(|it| it.from_grain).for_each(show);
    }

    /// Gives true once it holds a message, and false once it has ended.
    pub(super) fn poll_ready(&self, cx: &mut Context<'_>) -> Poll<bool> {
        let mut state = self.state.lock();
        state.waker = Some(cx.waker().clone());
        let has_any = !state.parcels.is_empty();
        if has_any || state.closed { Poll::Ready(has_any) } else { Poll::Pending }
    }

    pub(in crate::resident) fn update_gate(&self) {
        self.write_gate(&self.state.lock());
    }

    fn write_gate(&self, state: &State) {
        let mode = match self.options.overflow {
            _ if state.closed => return,
            Overflow::Wait if !state.stalled => cell::GATE_WAITS,
            Overflow::Wait | Overflow::Refuse => cell::GATE_REFUSES,
            Overflow::DropOldest | Overflow::DropNewest => cell::GATE_OPEN,
        };
        let room = self.options.capacity.saturating_sub(state.parcels.len()) as u32;
        let allowed = self.received.load(Ordering::Relaxed).wrapping_add(room);
        self.gate[0].store(u64::from(mode) << 32 | u64::from(allowed), Ordering::Relaxed);
    }

    /// Gives it a message, at once or when the step that it may tell of is stored.
    pub(in crate::resident) fn offer(self: &Arc<Self>, hub: &Arc<Hub>, parcel: Parcel) {
        let embargo = &hub.relay.embargo;
        if !(embargo.is_on() && parcel.from_grain && self.feed.is_none()) {
            let passed_gate = parcel.from_turn;
            return self.receive(hub, parcel, passed_gate);
        }
        self.received.fetch_add(parcel.from_turn.into(), Ordering::Relaxed);
        if let Some(parcel) = embargo.hold(hub, self, parcel) {
            self.take_in(hub, parcel);
        }
    }

    /// Gives it a message that its gate has counted already.
    pub(in crate::resident) fn take_in(self: &Arc<Self>, hub: &Arc<Hub>, parcel: Parcel) {
        self.receive(hub, parcel, false);
    }

    /// Takes a message in, makes it wait, drops it or refuses it.
    fn receive(self: &Arc<Self>, hub: &Arc<Hub>, parcel: Parcel, counts: bool) {
        let mut state = self.state.lock();
        self.received.fetch_add(counts.into(), Ordering::Relaxed);
        if state.closed {
            drop(state);
            return parcel.lose(hub, Loss::Undeliverable, CallErrorKind::Unsubscribed);
        }
        let (mut dropped, mut refused, mut released) = (None, None, None);
        match self.options.overflow {
            _ if state.parcels.len() < self.options.capacity => {
                released = self.admit(&mut state, parcel);
            }
            Overflow::DropNewest => dropped = Some(parcel),
            Overflow::DropOldest => {
                dropped = state.parcels.pop_front();
                released = self.admit(&mut state, parcel);
            }
            _ if parcel.from_turn => released = self.admit(&mut state, parcel),
            Overflow::Wait if !state.stalled && state.waiting.len() < MAX_HELD => {
                state.waiting.push_back(parcel);
            }
            Overflow::Wait | Overflow::Refuse => refused = Some(parcel),
        }
        state.dropped += u64::from(dropped.is_some());
        self.after_change(hub, &mut state);
        let waker = state.waker.take();
        drop(state);

        waker.into_iter().for_each(Waker::wake);
        dropped.into_iter().for_each(|parcel| parcel.lose(hub, Loss::Dropped, FULL));
        refused.into_iter().for_each(|parcel| parcel.fail(hub, FULL));
        drop(released);
    }

    /// Returns the publisher if it need wait no longer, to be let go outside the lock.
    fn admit(&self, state: &mut State, mut parcel: Parcel) -> Option<Answer> {
        parcel.cause.take_if(|_| !self.options.until_handled);
        let released = parcel.answer.take_if(|_| !parcel.asked && self.feed.is_none());
        state.parcels.push_back(parcel);
        released
    }

    fn after_change(self: &Arc<Self>, hub: &Arc<Hub>, state: &mut State) {
        self.write_gate(state);
        let waits = self.options.overflow == Overflow::Wait && !state.stalled && !state.closed;
        if waits && !state.timed && state.parcels.len() >= self.options.capacity {
            state.timed = true;
            hub.tasks.spawn(self.clone().time_stall(hub.clone(), state.taken));
        }
    }

    async fn time_stall(self: Arc<Self>, hub: Arc<Hub>, mut taken: u64) {
        loop {
            tokio::time::sleep(hub.limits.stall_timeout).await;
            let mut state = self.state.lock();
            let full = state.parcels.len() >= self.options.capacity && !state.closed;
            if full && std::mem::replace(&mut taken, state.taken) != state.taken {
                continue;
            }
            (state.stalled, state.timed) = (full, false);
            self.write_gate(&state);
            let waiting = std::mem::take(&mut state.waiting);
            drop(state);
            return waiting.into_iter().for_each(|parcel| parcel.fail(&hub, FULL));
        }
    }

    pub(in crate::resident) fn poll_next(
        self: &Arc<Self>,
        hub: &Arc<Hub>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Parcel>> {
        let mut state = self.state.lock();
        let Some((parcel, released)) = self.pop(&mut state) else {
            state.waker = Some(cx.waker().clone());
            return if state.closed { Poll::Ready(None) } else { Poll::Pending };
        };
        self.after_change(hub, &mut state);
        drop(state);
        drop(released);
        Poll::Ready(Some(parcel))
    }

    /// Takes up to `most` messages, and no more than its capacity.
    pub(super) fn take(self: &Arc<Self>, hub: &Arc<Hub>, most: usize) -> Vec<Parcel> {
        let mut state = self.state.lock();
        let taken = std::iter::from_fn(|| self.pop(&mut state));
        let (parcels, _released): (_, Vec<_>) = taken.take(most.min(self.options.capacity)).unzip();
        self.after_change(hub, &mut state);
        drop(state);
        parcels
    }

    /// Gives the next message, and a publisher to be let go outside the lock.
    fn pop(&self, state: &mut State) -> Option<(Parcel, Option<Answer>)> {
        let parcel = state.parcels.pop_front()?;
        (state.taken, state.stalled) = (state.taken + 1, false);
        // A waiting publish gets each place that is freed, even if turns have overfilled the queue.
        Some((parcel, state.waiting.pop_front().and_then(|next| self.admit(state, next))))
    }

    /// Forgets what it holds, and stays open.
    pub(super) fn clear(&self) {
        let mut state = self.state.lock();
        let _forgotten = [std::mem::take(&mut state.parcels), std::mem::take(&mut state.waiting)];
        state.stalled = false;
        self.write_gate(&state);
        drop(state);
    }

    /// Takes no more. What it holds can still be read, unless it is to be discarded.
    pub(super) fn close(&self, hub: &Hub, discard: bool) {
        self.retire();
        let mut state = self.state.lock();
        state.closed = true;
        let mut lost = std::mem::take(&mut state.waiting);
        let mut released = Vec::new();
        if discard {
            lost.append(&mut state.parcels);
        } else {
            released.extend(lost.drain(..).map(|parcel| self.admit(&mut state, parcel)));
        }
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
        for parcel in lost {
            parcel.lose(hub, Loss::Undeliverable, CallErrorKind::Unsubscribed);
        }
    }
}
