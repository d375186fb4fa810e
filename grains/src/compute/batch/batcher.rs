//! The handle by which callers reach a batch grain's intake, and the task that empties it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::oneshot;
use futures::{StreamExt, stream};
use tokio::time::timeout;
use warpgrain_bridge::{Bridge, Pipeline};

use super::BatchError;
use super::intake::{Gathered, Intake};
use super::requests::Requests;

/// One batch fills while these run. More would make each smaller, and gain nothing.
const BATCHES_AT_ONCE: usize = 2;

/// Puts requests straight into the open batch of a [`BatchGrain`](super::BatchGrain), from any
/// thread. That saves a turn for each request, which costs more than its share of a launch.
///
/// It works until the grain leaves memory. A shutdown answers the requests that it has taken, but
/// [`Silo::settle`](crate::Silo::settle) does not wait for them.
pub struct Batcher<I, O>(Arc<Intake<I, O>>);

impl<I, O> Batcher<I, O> {
    /// Adds a request at once, and gives the future of its result. Past 65,536 requests that wait
    /// for the pipeline, it is refused.
    pub fn submit(&self, request: I) -> impl Future<Output = Result<O, BatchError>> + use<I, O> {
        let (caller, result) = oneshot::channel();
        let added = self.0.add(request, caller).map(|()| result);
        async { added?.await.unwrap_or(Err(BatchError::Stopped)) }
    }

    pub(super) fn new(max_size: usize, max_wait: Duration) -> Self {
        Self(Arc::new(Intake::new(max_size, max_wait)))
    }

    pub(super) fn flush(&self) {
        self.0.flush();
    }

    pub(super) fn stop(&self) {
        self.0.stop();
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
        let next = async |mut gathered| Some((self.0.next(&mut gathered).await?, gathered));
        stream::unfold(Gathered::new(), next).for_each_concurrent(BATCHES_AT_ONCE, run).await;
    }
}

impl<I, O> Clone for Batcher<I, O> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<I, O> fmt::Debug for Batcher<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batcher").field("waiting", &self.0.waiting()).finish()
    }
}
