//! A stage of a stream that runs on all cores.

use std::panic::resume_unwind;
use std::sync::Arc;

use futures::{Stream, StreamExt};

/// More items than this would only wait for the one thread that writes.
const MOST_AT_ONCE: usize = 16;

/// Does `work` on each item, several at once, and keeps their order, that of an error too. The
/// number at once bounds the memory.
pub fn in_parallel<T: Send + 'static, U: Send + 'static, E>(
    items: impl Stream<Item = Result<T, E>>,
    work: impl Fn(T) -> U + Send + Sync + 'static,
) -> impl Stream<Item = Result<U, E>> {
    let work = Arc::new(work);
    let start = move |item: Result<T, E>| {
        let work = work.clone();
        let task = item.map(|item| tokio::task::spawn_blocking(move || work(item)));
        async { Ok(task?.await.unwrap_or_else(|error| resume_unwind(error.into_panic()))) }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    items.map(start).buffered(cores.clamp(2, MOST_AT_ONCE))
}
