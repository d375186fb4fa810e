//! A batch grain's intake, which callers reach from their own threads, and the task that empties it.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::channel::oneshot;
use futures::{StreamExt, stream};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::timeout;
use warpgrain_bridge::{Bridge, Pipeline};

use super::BatchError;
use super::requests::Requests;

/// Four times as many as can wait in the grain's turns, and a few megabytes of small requests.
const MAX_WAITING: usize = 65_536;

/// One batch fills while these run. More would make each smaller, and gain nothing.
const BATCHES_AT_ONCE: usize = 2;

/// How often a thread looks at the intake's lock before it sleeps: some tens of microseconds.
const SPINS: usize = 1000;

/// Puts requests straight into the open batch of a [`BatchGrain`](super::BatchGrain), from any
/// thread. That saves a turn for each request, which costs more than its share of a launch.
///
/// It works until the grain leaves memory. A shutdown answers the requests that it has taken, but
/// [`Silo::settle`](crate::Silo::settle) does not wait for them.
pub struct Batcher<I, O>(Arc<Intake<I, O>>);

struct Intake<I, O> {
    state: Mutex<State<I, O>>,
    changed: Notify,
    max_size: usize,
    max_wait: Duration,
}

struct State<I, O> {
    open: Option<Requests<I, O>>,
    /// Full or flushed, and older than the open one.
    closed: VecDeque<Requests<I, O>>,
    waiting: usize,
    /// The size of the last batch. The next starts with that room, so it seldom grows under the lock.
    last_size: usize,
    stopped: bool,
}

impl<I, O> Batcher<I, O> {
    /// Adds a request at once, and gives the future of its result. Past 65,536 requests that wait
    /// for the pipeline, it is refused.
    pub fn submit(&self, request: I) -> impl Future<Output = Result<O, BatchError>> + use<I, O> {
        let added = self.add(request);
        async { added?.await.unwrap_or(Err(BatchError::Stopped)) }
    }

    pub(super) fn new(max_size: usize, max_wait: Duration) -> Self {
        let state =
            State { open: None, closed: VecDeque::new(), waiting: 0, last_size: 0, stopped: false };
        Self(Arc::new(Intake { state: state.into(), changed: Notify::new(), max_size, max_wait }))
    }

    pub(super) fn flush(&self) {
        self.0.state.lock().close();
        self.0.changed.notify_one();
    }

    /// Refuses later requests. Those that are here still run.
    pub(super) fn stop(&self) {
        self.0.state.lock().stopped = true;
        self.flush();
    }

    /// Runs batches until it has been stopped, and every caller has an answer.
    pub(super) async fn serve(self, pipeline: Pipeline<I, O>, bridge: Bridge)
    where
        I: Clone,
        O: Send + 'static,
    {
        let run = async |mut batch: Requests<I, O>| {
            let limit = bridge.compute_timeout();
            let late = batch.since.elapsed().saturating_sub(self.0.max_wait);
            if late >= limit || timeout(limit - late, batch.run(&pipeline)).await.is_err() {
                batch.fail(batch.len(), BatchError::TimedOut(limit));
            }
        };
        let batches = stream::unfold((), async |()| Some((self.next().await?, ())));
        batches.for_each_concurrent(BATCHES_AT_ONCE, run).await;
    }

    fn add(&self, request: I) -> Result<oneshot::Receiver<Result<O, BatchError>>, BatchError> {
        let (caller, result) = oneshot::channel();
        let mut state = self.0.enter();
        if state.stopped {
            return Err(BatchError::Stopped);
        }
        if state.waiting >= MAX_WAITING {
            return Err(BatchError::Full { limit: MAX_WAITING });
        }
        state.waiting += 1;
        let room = state.last_size;
        let open = state.open.get_or_insert_with(|| Requests::with_capacity(room));
        open.push(request, caller);
        let (is_first, is_full) = (open.len() == 1, open.len() >= self.0.max_size);
        if is_full {
            state.close();
        }
        drop(state);
        if is_first || is_full {
            self.0.changed.notify_one();
        }
        Ok(result)
    }

    async fn next(&self) -> Option<Requests<I, O>> {
        loop {
            let wait = {
                let mut state = self.0.enter();
                let left = |since: Instant| self.0.max_wait.saturating_sub(since.elapsed());
                let wait = state.open.as_ref().map(|open| left(open.since));
                if wait == Some(Duration::ZERO) && state.closed.is_empty() {
                    state.close();
                }
                if let Some(batch) = state.closed.pop_front() {
                    state.waiting -= batch.len();
                    return Some(batch);
                }
                if state.stopped && state.open.is_none() {
                    return None;
                }
                wait
            };
            match wait {
                Some(wait) => _ = timeout(wait, self.0.changed.notified()).await,
                None => self.0.changed.notified().await,
            }
        }
    }
}

impl<I, O> Intake<I, O> {
    /// A batch's callers all come back at once, and each holds the lock for two pushes. Sleeping
    /// on it would cost a hundred times that, and its holder a system call.
    fn enter(&self) -> MutexGuard<'_, State<I, O>> {
        let look = |_| {
            let guard = self.state.try_lock();
            if guard.is_none() {
                std::hint::spin_loop();
            }
            guard
        };
        (0..SPINS).find_map(look).unwrap_or_else(|| self.state.lock())
    }
}

impl<I, O> State<I, O> {
    fn close(&mut self) {
        if let Some(batch) = self.open.take() {
            self.last_size = batch.len();
            self.closed.push_back(batch);
        }
    }
}

impl<I, O> Clone for Batcher<I, O> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<I, O> fmt::Debug for Batcher<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batcher").field("waiting", &self.0.state.lock().waiting).finish()
    }
}
