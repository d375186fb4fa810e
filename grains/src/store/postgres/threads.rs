//! The store's own threads, so that no busy caller holds up a connection or a lease.

use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinError, JoinHandle};

use super::limits::THREADS;
use crate::store::StoreError;

/// Taken on drop.
pub struct Threads(Option<Runtime>);

/// A task that ends when this is dropped.
pub struct Task<T>(JoinHandle<T>);

impl Threads {
    pub fn start() -> Result<Self, StoreError> {
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(THREADS).thread_name("warpgrain-postgres");
        let runtime = runtime.enable_all().build();
        Ok(Self(Some(runtime.map_err(|error| StoreError::Unavailable(error.to_string()))?)))
    }

    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Task<T> {
        Task(self.0.as_ref().expect("the runtime is taken only on drop").spawn(work))
    }

    /// `lost` is the error if the work ends without a result.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, StoreError>> + Send + 'static,
        lost: fn(String) -> StoreError,
    ) -> Result<T, StoreError> {
        self.spawn(work).await.map_err(|error| lost(error.to_string()))?
    }
}

impl Drop for Threads {
    /// Does not wait, since this may be dropped in a task.
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl<T: Send + 'static> Task<T> {
    /// For use on the store's threads.
    pub(super) fn spawn(work: impl Future<Output = T> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(cx)
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
