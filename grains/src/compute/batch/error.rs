//! Why a request has no result.

use std::time::Duration;

use warpgrain_bridge::ComputeError;

/// Why a request to a [`BatchGrain`](super::BatchGrain) has no result.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BatchError {
    /// The pipeline failed.
    #[error(transparent)]
    Pipeline(#[from] ComputeError),
    /// The pipeline's results cannot be matched to the requests.
    #[error("the pipeline made {results} results from {requests} requests; make one from each")]
    #[non_exhaustive]
    Unmatched {
        /// The size of the batch.
        requests: usize,
        /// How many results came of it.
        results: usize,
    },
    /// The batch had no results within the bridge's compute timeout of the time when it was due.
    #[error("the batch had no results within {0:?}; allow more with Bridge::set_compute_timeout")]
    TimedOut(Duration),
    /// Too many requests are waiting. This one did not run.
    #[error("{limit} requests are waiting already; await some results before submitting more")]
    #[non_exhaustive]
    Full {
        /// The most that may wait.
        limit: usize,
    },
    /// The grain has left memory. The request did not run.
    #[error("the batch grain has stopped; if its silo still runs, ask it for a new batcher")]
    Stopped,
}
