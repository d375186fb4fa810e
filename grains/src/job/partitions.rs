//! Reads each partition of a source one chunk ahead, and opens it again after a failure that may pass.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::limits::RETRY_PAUSE;
use super::{Chunk, ConnectorError, JobError, Source};

/// A chunk, or none at the end.
pub(super) type Read<R> = Result<Option<Chunk<R>>, JobError>;

pub(super) struct Reader<R> {
    pub name: String,
    pub has_ended: bool,
    reads: mpsc::Receiver<Read<R>>,
    is_open: Arc<AtomicBool>,
    /// Since when it has been open, and has had nothing.
    quiet_since: Instant,
    task: JoinHandle<()>,
}

impl<R: Send + 'static> Reader<R> {
    pub fn start(source: Arc<dyn Source<R>>, name: String, mut position: Option<Vec<u8>>) -> Self {
        let ((sender, reads), is_open) = (mpsc::channel(1), Arc::new(AtomicBool::new(false)));
        let (own_name, own_is_open) = (name.clone(), is_open.clone());
        let task = tokio::spawn(async move {
            let mut watermark = 0;
            loop {
                let read_on = async {
                    let mut partition = source.open(&own_name, position.as_deref()).await?;
                    own_is_open.store(true, Relaxed);
                    while let Some(chunk) = partition.read().await? {
                        position = Some(chunk.position.clone());
                        // A source that polls may give nothing again and again, and is idle then.
                        if chunk.records.is_empty()
                            && chunk.unreadable.is_empty()
                            && chunk.watermark <= watermark
                        {
                            tokio::task::yield_now().await;
                            continue;
                        }
                        watermark = watermark.max(chunk.watermark);
                        _ = sender.send(Ok(Some(chunk))).await;
                    }
                    Ok(None)
                };
                match read_on.await {
                    Err(ConnectorError::Unavailable(why)) => {
                        own_is_open.store(false, Relaxed);
                        warpgrain_bridge::throttled!(warn, "a job's source has to wait: {why}");
                        tokio::time::sleep(RETRY_PAUSE).await;
                    }
                    end => return drop(sender.send(end.map_err(JobError::from)).await),
                }
            }
        });
        Self { name, has_ended: false, reads, is_open, quiet_since: Instant::now(), task }
    }

    pub fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<Read<R>> {
        let read = std::task::ready!(self.reads.poll_recv(cx)).unwrap_or(Err(JobError::Panicked));
        (self.quiet_since, self.has_ended) = (Instant::now(), matches!(read, Ok(None)));
        Poll::Ready(read)
    }

    /// Whether it has had no record for so long. One that cannot be reached may have many.
    pub fn is_idle(&mut self, after: Duration) -> bool {
        if !(self.reads.is_empty() && self.is_open.load(Relaxed)) {
            self.quiet_since = Instant::now();
        }
        self.quiet_since.elapsed() > after
    }
}

impl<R> Drop for Reader<R> {
    fn drop(&mut self) {
        self.task.abort();
    }
}
