//! Taking a queue's messages, one at a time or in batches.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use super::{Effects, Queue, State};
use crate::resident::subscribers::TopicBatch;

/// The least capacity of a queue that can be brisk, and how long its reader may take to empty half
/// of it before it is not.
const BRISK_CAPACITY: usize = 4096;
const BRISK_PATIENCE: Duration = Duration::from_millis(20);

impl Queue {
    /// Blocks briefly, until the reader of a brisk queue has caught up.
    pub(crate) fn pace(&self) {
        let mut state = self.state.lock();
        let is_behind = |state: &mut State| state.brisk && state.load() > self.options.capacity / 2;
        if self.half_empty.wait_while_for(&mut state, is_behind, BRISK_PATIENCE).timed_out() {
            state.brisk = false;
            self.write_credit(&state);
        }
    }

    /// Gives true once it holds a message, and false once it has ended.
    pub(crate) fn poll_ready(&self, cx: &mut Context<'_>) -> Poll<bool> {
        Self::readiness(&mut self.state.lock(), cx)
    }

    fn readiness(state: &mut State, cx: &mut Context<'_>) -> Poll<bool> {
        if state.batches.len() > 0 || state.closed && state.unstored.len() == 0 {
            return Poll::Ready(state.batches.len() > 0);
        }
        state.waker = Some(cx.waker().clone());
        Poll::Pending
    }

    /// Gives the next message, or none once it has ended.
    pub(crate) fn poll_next(self: &Arc<Self>, cx: &mut Context<'_>) -> Poll<Option<TopicBatch>> {
        let (mut state, mut effects) = (self.state.lock(), Effects::default());
        let Some(batch) = state.batches.pop_front(1) else {
            return Self::readiness(&mut state, cx).map(|_| None);
        };
        self.note_taken(&mut state, 1, &mut effects);
        self.unlock(state, effects);
        Poll::Ready(Some(batch))
    }

    /// Takes up to `most` messages. A feed takes no more than the queue's capacity.
    pub(crate) fn take(self: &Arc<Self>, most: usize) -> Vec<TopicBatch> {
        let (mut state, mut effects) = (self.state.lock(), Effects::default());
        let mut left = if self.feed.is_some() { most.min(self.options.capacity) } else { most };
        let mut batches = Vec::new();
        while let Some(batch) = state.batches.pop_front(left) {
            left -= batch.count;
            self.note_taken(&mut state, batch.count, &mut effects);
            batches.push(batch);
        }
        state.brisk |= state.load() == 0
            && self.options.capacity >= BRISK_CAPACITY
            && self.waits()
            && self.feed.is_none()
            && self.options.stored_from.is_none();
        self.unlock(state, effects);
        batches
    }
}
