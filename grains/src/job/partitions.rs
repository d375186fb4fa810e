//! Reads each partition of a source one chunk ahead, and opens it again after a failure that may pass.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::limits::RETRY_PAUSE;
use super::{Chunk, ConnectorError, JobError, Source};

/// A chunk, or none at the end.
pub(super) type Read<R> = Result<Option<Chunk<R>>, JobError>;

pub(super) struct Reader<R> {
    /// Each with whether it has more than a new position.
    reads: mpsc::Receiver<(Read<R>, bool)>,
    state: Arc<Mutex<State>>,
    task: JoinHandle<()>,
}

struct State {
    is_open: bool,
    /// How many such chunks are still to be taken.
    unread: usize,
    /// When it was opened, or the last of them was taken.
    since: Instant,
}

impl<R: Send + 'static> Reader<R> {
    pub fn start(source: Arc<dyn Source<R>>, name: String, mut position: Option<Vec<u8>>) -> Self {
        let (sender, reads) = mpsc::channel(1);
        let state =
            Arc::new(Mutex::new(State { is_open: false, unread: 0, since: Instant::now() }));
        let own = state.clone();
        let task = tokio::spawn(async move {
            let mut watermark = 0;
            let end = loop {
                let read_on = async {
                    let mut partition = source.open(&name, position.as_deref()).await?;
                    own.lock().since = Instant::now();
                    own.lock().is_open = true;
                    while let Some(chunk) = partition.read().await? {
                        // A source that polls may give nothing again and again, and is idle then.
                        let has_news = !chunk.records.is_empty()
                            || !chunk.unreadable.is_empty()
                            || chunk.watermark > watermark;
                        watermark = watermark.max(chunk.watermark);
                        own.lock().unread += usize::from(has_news);
                        if position.replace(chunk.position.clone()) != position || has_news {
                            _ = sender.send((Ok(Some(chunk)), has_news)).await;
                        }
                        tokio::task::yield_now().await;
                    }
                    Ok(None)
                };
                let ended = read_on.await;
                own.lock().is_open = false;
                let Err(ConnectorError::Unavailable(why)) = ended else { break ended };
                warpgrain_bridge::throttled!(warn, "a job's source has to wait: {why}");
                tokio::time::sleep(RETRY_PAUSE).await;
            };
            _ = sender.send((end.map_err(JobError::from), false)).await;
        });
        Self { reads, state, task }
    }

    pub fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<Read<R>> {
        let (read, has_news) =
            std::task::ready!(self.reads.poll_recv(cx)).unwrap_or((Err(JobError::Panicked), false));
        if has_news {
            let mut state = self.state.lock();
            (state.unread, state.since) = (state.unread - 1, Instant::now());
        }
        Poll::Ready(read)
    }

    /// Whether it has had no record for so long. One that cannot be reached may have many.
    pub fn is_idle(&self, after: Duration) -> bool {
        let state = self.state.lock();
        state.is_open && state.unread == 0 && state.since.elapsed() > after
    }
}

impl<R> Drop for Reader<R> {
    fn drop(&mut self) {
        self.task.abort();
    }
}
