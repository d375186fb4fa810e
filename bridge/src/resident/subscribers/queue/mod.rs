//! One subscriber's queue and credit.

mod intake;
mod reading;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::task::Waker;

use futures::FutureExt;
use parking_lot::{Condvar, Mutex, MutexGuard};
use smallvec::SmallVec;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use warpgrain_kernels::runtime::cell::{self, cells_for, words_for};
use warpgrain_kernels::runtime::limits::EVENT_CELLS;

use super::topic_batch::{Publisher, TopicBatches};
use super::{Feed, Overflow, QueueOptions, TopicBatch};
use crate::resident::budget::{Account, Budget, Charge};
use crate::resident::commits::Commits;
use crate::resident::failures::{Failures, Loss};
use crate::resident::generations::Generations;
use crate::resident::limits::UNSTORED_BYTES;
use crate::resident::memory::Shared;
use crate::resident::outputs::Outputs;
use crate::resident::plan::Plan;
use crate::resident::topic_names::TopicNames;
use crate::{CallErrorKind, Overload};

const FULL: CallErrorKind = CallErrorKind::Overloaded(Overload::Receiver);

/// The bytes of each key and message, unless they vary. Then each has a batch of its own, whose first
/// two words are those sizes.
pub(crate) type Sizes = Option<(usize, usize)>;

/// What all queues of a runtime share.
pub(crate) struct QueueContext {
    pub budget: Arc<Budget>,
    pub failures: Arc<Failures>,
    pub generations: Arc<Generations>,
    pub commits: Arc<Commits>,
    pub outputs: Arc<Outputs>,
    pub names: Arc<TopicNames>,
    pub plan: Arc<Plan>,
    pub tasks: Handle,
    /// The most that a queue holds unless its capacity is chosen.
    pub most_bytes: usize,
}

pub(crate) struct Queue {
    id: u32,
    options: QueueOptions,
    sizes: Sizes,
    /// For messages that vary in size.
    most_bytes: usize,
    feed: Option<Feed>,
    /// None if no route can lead to it.
    credit: Option<Shared>,
    received: Arc<AtomicU32>,
    /// Whether its last subscription has ended, so that it takes no new one.
    retired: AtomicBool,
    state: Mutex<State>,
    half_empty: Condvar,
    context: Arc<QueueContext>,
}

struct State {
    batches: TopicBatches,
    /// How many messages take its room as outputs.
    lent: usize,
    /// Those that wait for a commit, and the last stored snapshot that the queue has seen.
    unstored: TopicBatches,
    stored: u64,
    /// Publishes from the host that wait for room, which there is none of while this holds any.
    waiting: VecDeque<TopicBatch>,
    /// Those who wait until so many messages have left, or else for a stall if they say so.
    watchers: Vec<(u64, bool, oneshot::Sender<()>)>,
    waker: Option<Waker>,
    /// For the messages beyond its capacity.
    charge: Charge,
    /// How many messages have left it, and how many of them were dropped.
    left: u64,
    dropped: u64,
    /// Whether its reader takes batches and has kept up. Stashing turns would cost far more than
    /// such a reader needs to catch up, so the credit is ample and the executor
    /// [waits](Queue::pace).
    brisk: bool,
    /// Whether it has been full and untouched for too long.
    stalled: bool,
    timed: bool,
    closed: bool,
}

impl State {
    /// How much of its room is taken.
    fn load(&self) -> usize {
        self.batches.len() + self.lent
    }
}

/// What is left to do once the queue's lock is released.
#[derive(Default)]
struct Effects {
    released: SmallVec<[Publisher; 1]>,
    dropped: Vec<TopicBatch>,
}

impl Queue {
    pub(crate) fn new(
        context: &Arc<QueueContext>,
        id: u32,
        (options, sizes, feed): (QueueOptions, Sizes, Option<Feed>),
        credit: Option<Shared>,
        received: Arc<AtomicU32>,
    ) -> Arc<Self> {
        let state = Mutex::new(State {
            batches: TopicBatches::default(),
            lent: 0,
            unstored: TopicBatches::default(),
            stored: 0,
            waiting: VecDeque::new(),
            watchers: Vec::new(),
            waker: None,
            charge: context
                .budget
                .charge(if feed.is_some() { Account::Turns } else { Account::Reader }, 0),
            left: 0,
            dropped: 0,
            brisk: false,
            stalled: false,
            timed: false,
            closed: false,
        });
        let (retired, half_empty) = Default::default();
        let most_bytes = if sizes.is_some() { usize::MAX } else { context.most_bytes };
        let queue = Self {
            id,
            options,
            sizes,
            most_bytes,
            feed,
            credit,
            received,
            retired,
            state,
            half_empty,
            context: context.clone(),
        };
        queue.update_credit();
        Arc::new(queue)
    }

    pub(crate) fn id(&self) -> u32 {
        self.id
    }

    pub(crate) fn sizes(&self) -> Sizes {
        self.sizes
    }

    /// The words of a key and a message.
    pub(crate) fn stride(&self) -> usize {
        self.sizes.map_or(0, |(key, message)| words_for(key) + words_for(message))
    }

    /// The resident grains that take its messages, if it is not a stream's.
    pub(crate) fn feed(&self) -> Option<&Feed> {
        self.feed.as_ref()
    }

    /// Whether a silo has opened it. That hands it the host's publishes, and ends it.
    pub(crate) fn is_outside(&self) -> bool {
        self.options.is_outside
    }

    fn is_full(&self, state: &State) -> bool {
        state.load() >= self.options.capacity || state.batches.bytes() >= self.most_bytes
    }

    fn waits(&self) -> bool {
        self.options.overflow == Overflow::Wait
    }

    pub(crate) fn retire(&self) {
        self.retired.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.retired.load(Ordering::Relaxed)
    }

    pub(crate) fn depth(&self) -> usize {
        let state = self.state.lock();
        state.load() + state.waiting.len()
    }

    pub(crate) fn dropped(&self) -> u64 {
        self.state.lock().dropped
    }

    pub(crate) fn show_from_grains(&self, show: impl FnMut(&[u32])) {
        let state = self.state.lock();
        let all = state.batches.iter().chain(state.unstored.iter());
        all.filter(|it| it.flags & cell::FROM != 0).flat_map(|it| it.run().iter()).for_each(show);
    }

    fn admit(&self, state: &mut State, mut batch: TopicBatch, effects: &mut Effects) {
        batch.cause.take_if(|_| !self.options.until_handled);
        effects.released.extend(batch.publisher.take_if(|_| !batch.asked && self.feed.is_none()));
        state.batches.push(batch);
    }

    /// Takes back the room of outputs.
    pub(crate) fn give_back(self: &Arc<Self>, messages: usize) {
        let (mut state, mut effects) = (self.state.lock(), Effects::default());
        state.lent -= messages;
        self.note_taken(&mut state, messages, &mut effects);
        self.unlock(state, effects);
    }

    fn note_taken(&self, state: &mut State, messages: usize, effects: &mut Effects) {
        state.left += messages as u64;
        state.stalled &= messages == 0;
        // A waiting publish gets each place that is freed, even if turns have overfilled the queue.
        // One that varies in size gets only the room that there is, since many may have left for it.
        let places = if self.sizes.is_some() { messages } else { usize::MAX };
        for _ in 0..places.min(state.waiting.len()) {
            if self.sizes.is_none() && self.is_full(state) {
                break;
            }
            let next = state.waiting.pop_front().expect("so many wait");
            self.admit(state, next, effects);
        }
    }

    /// Does all that follows from a change, and releases the lock.
    fn unlock(self: &Arc<Self>, mut guard: MutexGuard<'_, State>, mut effects: Effects) {
        let (state, capacity) = (&mut *guard, self.options.capacity);
        let excess = |all: &TopicBatches| match all.len() {
            2.. if all.bytes() > self.most_bytes => 1,
            count => count.saturating_sub(capacity),
        };
        while let excess @ 1.. = excess(&state.batches)
            && let Some(dropped) = match self.options.overflow {
                Overflow::DropOldest => state.batches.pop_front(excess),
                Overflow::DropNewest => state.batches.pop_back(excess),
                Overflow::Wait | Overflow::Refuse => None,
            }
        {
            state.dropped += dropped.count as u64;
            effects.dropped.push(dropped);
        }
        let load = state.load();
        let excess = (load + state.unstored.len()).saturating_sub(capacity);
        state.charge.set(excess * 4 * self.stride().max(1));
        self.write_credit(state);
        if self.waits() && self.is_full(state) && !(state.stalled || state.closed || state.timed) {
            state.timed = true;
            self.context.tasks.spawn(self.clone().time_stall(state.left));
        }
        if state.brisk && load <= capacity / 2 {
            self.half_empty.notify_all();
        }
        let State { left, stalled, closed, .. } = *state;
        state.watchers.retain(|&(until, ends_at_stall, _)| {
            !(left >= until || closed || stalled && ends_at_stall)
        });
        let waker = state.waker.take_if(|_| closed || state.batches.len() > 0);
        drop(guard);

        if let Some(waker) = waker {
            waker.wake();
        }
        effects
            .dropped
            .into_iter()
            .for_each(|batch| batch.lose(&self.context.failures, Loss::Dropped, FULL));
    }

    pub(crate) fn update_credit(&self) {
        self.write_credit(&self.state.lock());
    }

    fn write_credit(&self, state: &State) {
        let Some(credit) = &self.credit else { return };
        let (mode, beyond) = match self.options.overflow {
            _ if state.closed => return,
            Overflow::Wait => {
                let stalled = if state.stalled { cell::CREDIT_STALLED } else { 0 };
                let feeds = if self.feed.is_some() { cell::CREDIT_FEEDS } else { 0 };
                // All that a GPU can have on its way when it is made to wait.
                let slack =
                    if state.brisk { 2 * EVENT_CELLS / cells_for(self.stride()) } else { 0 };
                let unstored = state.unstored.len().min(UNSTORED_BYTES / 4 / self.stride().max(1));
                (cell::CREDIT_WAITS | stalled | feeds, slack + unstored)
            }
            Overflow::Refuse => (cell::CREDIT_REFUSES, 0),
            Overflow::DropOldest | Overflow::DropNewest => (cell::CREDIT_UNLIMITED, 0),
        };
        let room =
            (self.options.capacity + beyond).saturating_sub(state.load() + state.unstored.len());
        let allowed = self.received.load(Ordering::Relaxed).wrapping_add(room as u32);
        credit[0].store(u64::from(mode) << 32 | u64::from(allowed), Ordering::Relaxed);
    }

    async fn time_stall(self: Arc<Self>, mut left: u64) {
        loop {
            tokio::time::sleep(self.context.plan.limits.stall_timeout).await;
            let mut state = self.state.lock();
            let full = self.is_full(&state) && !state.closed;
            if full && std::mem::replace(&mut left, state.left) != state.left {
                continue;
            }
            (state.stalled, state.timed) = (full, false);
            let waiting = std::mem::take(&mut state.waiting);
            self.unlock(state, Effects::default());
            return waiting.into_iter().for_each(|batch| batch.fail(FULL));
        }
    }

    /// Ends when all that the queue holds now is within its capacity, or it has closed.
    pub(crate) fn until_room(&self, ends_at_stall: bool) -> impl Future<Output = ()> + use<> {
        let (mut state, (watcher, ended)) = (self.state.lock(), oneshot::channel());
        let excess = match state.batches.bytes() > self.most_bytes {
            true => state.load() / 2,
            false => state.load().saturating_sub(self.options.capacity),
        };
        if excess > 0 && self.waits() && !(state.closed || state.stalled && ends_at_stall) {
            let until = state.left + excess as u64;
            state.watchers.push((until, ends_at_stall, watcher));
        }
        ended.map(drop)
    }

    /// Forgets what it holds, and stays open.
    pub(crate) fn clear(self: &Arc<Self>, why: &CallErrorKind) {
        let mut state = self.state.lock();
        state.left += state.batches.len() as u64;
        let mut forgotten = state.batches.take_through(u64::MAX);
        forgotten.append(&mut state.waiting);
        state.stalled = false;
        self.unlock(state, Effects::default());
        forgotten.into_iter().for_each(|batch| batch.fail(why.clone()));
    }

    /// Takes no more. What it holds can still be read, unless it is to be discarded.
    pub(crate) fn close(self: &Arc<Self>, discard: bool) {
        self.retire();
        let (mut state, mut effects) = (self.state.lock(), Effects::default());
        (state.closed, state.brisk) = (true, false);
        let mut lost = std::mem::take(&mut state.waiting);
        if discard {
            lost.append(&mut state.batches.take_through(u64::MAX));
            lost.append(&mut state.unstored.take_through(u64::MAX));
        } else {
            lost.drain(..).for_each(|batch| self.admit(&mut state, batch, &mut effects));
        }
        self.half_empty.notify_all();
        self.unlock(state, effects);
        for batch in lost {
            batch.lose(&self.context.failures, Loss::Undeliverable, CallErrorKind::Unsubscribed);
        }
    }
}
