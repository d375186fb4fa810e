//! What went wrong or was lost where no caller could be told.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::Stream;
use parking_lot::Mutex;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::broadcast::{self};

use super::limits::MAX_FAILURES_KEPT;
use crate::resident::part::Part;
use crate::{CallError, CallErrorKind, Overload};

/// How far a watcher may fall behind before it misses losses.
const WATCH_CAPACITY: usize = 1024;

/// A message that did not have its turn, or whose turn failed, with no caller to tell.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Loss {
    /// A full subscriber dropped a message of this topic, as it had chosen to.
    Dropped(Arc<str>),
    /// A message of this topic came for a host subscriber that had gone.
    Undeliverable(Arc<str>),
    /// A turn failed.
    Failed(CallError),
    /// So many losses are not shown, since the watcher fell behind or a storm had too many. They are
    /// still counted.
    Missed(u64),
}

/// Counts since a runtime started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// See [`Loss::Dropped`].
    pub dropped: u64,
    /// See [`Loss::Undeliverable`].
    pub undeliverable: u64,
    /// See [`Loss::Failed`].
    pub failed: u64,
    /// Publishes, from the host or from turns, to a topic that had no subscriber.
    pub unheard: u64,
}

pub(crate) struct Failures {
    /// The failures since the last `settle`: how many, and the first of them.
    unreported: Mutex<(u64, Vec<CallError>)>,
    failed: AtomicU64,
    dropped: AtomicU64,
    undeliverable: AtomicU64,
    /// The device counts these. This is what it last said.
    pub unheard: AtomicU64,
    /// The unheard publishes that the device has not counted.
    unheard_on_host: AtomicU64,
    watchers: broadcast::Sender<Loss>,
}

impl Failures {
    pub(crate) fn new() -> Self {
        Self {
            unreported: Mutex::default(),
            failed: AtomicU64::new(0),
            dropped: AtomicU64::new(0),
            undeliverable: AtomicU64::new(0),
            unheard: AtomicU64::new(0),
            unheard_on_host: AtomicU64::new(0),
            watchers: broadcast::Sender::new(WATCH_CAPACITY),
        }
    }

    pub(crate) fn record(&self, error: CallError) {
        self.record_many(error, 1);
    }

    /// Records so many failures, for which one error stands.
    pub(crate) fn record_many(&self, error: CallError, count: u64) {
        let mut unreported = self.unreported.lock();
        unreported.0 += count;
        if unreported.1.len() < MAX_FAILURES_KEPT {
            tracing::debug!("a message without a caller failed: {error}");
            unreported.1.push(error.clone());
        }
        drop(unreported);
        self.failed.fetch_add(count, Ordering::Relaxed);
        self.show(Loss::Failed(error), 1, count);
    }

    #[inline]
    pub(crate) fn count_unheard(&self, count: u64) {
        self.unheard_on_host.fetch_add(count, Ordering::Relaxed);
    }

    /// Records those of the parts that are failures.
    pub(crate) fn record_all(&self, parts: Vec<Part>) {
        parts.into_iter().filter_map(|part| part.reply.err()).for_each(|error| self.record(error));
    }

    /// Counts so many messages as dropped or undeliverable.
    pub(crate) fn lose(&self, loss: Loss, count: u64) {
        let total =
            if matches!(loss, Loss::Dropped(_)) { &self.dropped } else { &self.undeliverable };
        total.fetch_add(count, Ordering::Relaxed);
        self.show(loss, count.min(WATCH_CAPACITY as u64), count);
    }

    /// Shows the watchers some of `count` losses, and how many others there are.
    fn show(&self, loss: Loss, shown: u64, count: u64) {
        let missed = (count > shown).then_some(Loss::Missed(count - shown));
        // An error says only that nobody watches.
        let mut all = std::iter::repeat_n(loss, shown as usize).chain(missed);
        all.try_for_each(|loss| self.watchers.send(loss).map(drop)).ok();
    }

    /// Why `settle` has failed. If its time ran out after a storm began, that is the likelier cause.
    pub(crate) fn explain(&self, kind: CallErrorKind) -> CallErrorKind {
        let storm = CallErrorKind::Overloaded(Overload::Storm);
        let storms = self.unreported.lock().1.iter().any(|error| *error.kind() == storm);
        if storms && matches!(kind, CallErrorKind::Timeout(_)) { storm } else { kind }
    }

    pub(crate) fn take_unreported(&self) -> (u64, Vec<CallError>) {
        std::mem::take(&mut self.unreported.lock())
    }

    pub(crate) fn stats(&self, unheard: u64) -> Stats {
        Stats {
            dropped: self.dropped.load(Ordering::Relaxed),
            undeliverable: self.undeliverable.load(Ordering::Relaxed),
            failed: self.failed.load(Ordering::Relaxed),
            unheard: unheard + self.unheard_on_host.load(Ordering::Relaxed),
        }
    }

    pub(crate) fn watch(&self) -> impl Stream<Item = Loss> + Send + Unpin + use<> {
        Box::pin(futures::stream::unfold(self.watchers.subscribe(), |mut losses| async {
            match losses.recv().await {
                Ok(loss) => Some((loss, losses)),
                Err(RecvError::Lagged(missed)) => Some((Loss::Missed(missed), losses)),
                Err(RecvError::Closed) => None,
            }
        }))
    }
}
