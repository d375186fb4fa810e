//! The ways into a queue: from turns, at once or after their commit, and from the host.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Effects, FULL, Queue, State};
use crate::CallErrorKind;
use crate::resident::batch::Run;
use crate::resident::failures::Loss;
use crate::resident::limits::MAX_STASHED;
use crate::resident::outputs::Lender;
use crate::resident::subscribers::Subscribers;
use crate::resident::subscribers::topic_batch::{TopicBatch, TopicBatches};
use crate::resident::{Durability, Overflow};

impl Queue {
    /// Takes what grains have published, or passes it on as outputs. With `debited`, the device has
    /// counted it against the credit.
    pub(crate) fn offer(
        self: &Arc<Self>,
        all: &Subscribers,
        topic: u32,
        run: Run<'_>,
        debited: bool,
    ) {
        let from = Durability::of_flags(run.flags);
        let feed = self.feed.as_ref().filter(|_| self.waits());
        let token = self.options.stored_from.filter(|&(least, _)| self.waits() && from >= least);
        let mut state = self.state.lock();
        self.received.fetch_add(if debited { run.count as u32 } else { 0 }, Ordering::Relaxed);
        let mut effects = Effects::default();
        let cause = || Some(self.context.generations.cause_in(run.generation));
        if state.closed {
            drop(state);
            return self
                .context
                .failures
                .lose(Loss::Undeliverable(self.context.names.of(topic)), run.count as u64);
        } else if let Some((_, token)) = token {
            state.lent += run.count;
            self.context.outputs.send_for(&(self.clone() as Arc<dyn Lender>), (token, topic), run);
        } else if let Some(feed) = feed {
            if !feed.exports(&self.context.plan, &self.context.outputs, run) {
                state.batches.append(&self.context.names, (topic, 0), run, cause);
            }
        } else {
            let snapshot = self.context.commits.needed_by(from);
            if snapshot > state.stored || state.unstored.len() > 0 {
                if state.unstored.len() == 0 {
                    all.note_unstored(self);
                }
                self.take_stored(&mut state, &mut effects);
            }
            if snapshot > state.stored {
                state.unstored.append(&self.context.names, (topic, snapshot), run, cause);
                self.context.commits.want_snapshot(snapshot);
            } else {
                state.batches.append(&self.context.names, (topic, 0), run, || {
                    self.options.until_handled.then(cause)?
                });
            }
        }
        if state.brisk && state.load() >= self.options.capacity {
            all.note_crowded(self);
        }
        self.unlock(state, effects);
    }

    /// Takes messages that have been accepted, and so cannot wait. Returns whether it did not refuse them.
    pub(crate) fn take_in(self: &Arc<Self>, batch: TopicBatch, is_of_step: bool) -> bool {
        let (mut state, mut effects) = (self.state.lock(), Effects::default());
        if state.closed {
            drop(state);
            batch.lose(&self.context.failures, Loss::Undeliverable, CallErrorKind::Unsubscribed);
            return true;
        }
        if self.options.overflow == Overflow::Refuse && self.is_full(&state) && !is_of_step {
            return false;
        }
        // What waits may be the same sender's.
        while let Some(earlier) = state.waiting.pop_front() {
            self.admit(&mut state, earlier, &mut effects);
        }
        self.admit(&mut state, batch, &mut effects);
        self.unlock(state, effects);
        true
    }

    /// How many more messages of one size it takes without a wait or a refusal.
    pub(crate) fn room(&self) -> usize {
        let state = self.state.lock();
        if state.waiting.is_empty() {
            self.options.capacity.saturating_sub(state.load())
        } else {
            0
        }
    }

    /// Takes a publish from the host in, makes it wait, drops it or refuses it.
    pub(crate) fn receive(self: &Arc<Self>, batch: TopicBatch) {
        let (mut state, mut effects) = (self.state.lock(), Effects::default());
        match self.options.overflow {
            _ if state.closed => {
                drop(state);
                return batch.lose(
                    &self.context.failures,
                    Loss::Undeliverable,
                    CallErrorKind::Unsubscribed,
                );
            }
            Overflow::Wait | Overflow::Refuse
                if self.is_full(&state) || !state.waiting.is_empty() =>
            {
                if !self.waits() || state.stalled || state.waiting.len() >= MAX_STASHED {
                    drop(state);
                    return batch.fail(FULL);
                }
                state.waiting.push_back(batch);
            }
            _ => self.admit(&mut state, batch, &mut effects),
        }
        self.unlock(state, effects);
    }

    /// Lets in what has waited for the snapshots that are stored.
    fn take_stored(&self, state: &mut State, effects: &mut Effects) {
        let stored = self.context.commits.stored();
        if std::mem::replace(&mut state.stored, stored) < stored {
            for batch in state.unstored.take_through(stored) {
                self.admit(state, batch, effects);
            }
        }
    }

    /// As [`Self::take_stored`]. With `forgets`, all that still waits is dropped unseen.
    pub(crate) fn release(self: &Arc<Self>, all: &Subscribers, forgets: bool) {
        let (mut state, mut effects) = (self.state.lock(), Effects::default());
        if !forgets && state.unstored.len() > 0 {
            all.note_unstored(self);
        }
        self.take_stored(&mut state, &mut effects);
        if forgets {
            state.unstored = TopicBatches::default();
        }
        self.unlock(state, effects);
    }
}

impl Lender for Queue {
    fn id(&self) -> u32 {
        self.id
    }

    fn sizes(&self) -> (usize, usize) {
        self.sizes.expect("turns publish device data")
    }

    fn give_back(self: Arc<Self>, messages: usize) {
        Queue::give_back(&self, messages);
    }
}
