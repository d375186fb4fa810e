//! Lists the partitions of a source, reads and routes each one chunk ahead, and tries again after a failure that may pass.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::{JoinHandle, block_in_place};

use super::limits::{LISTING_PERIOD, LONGEST_POSITION, MOST_PARTITIONS, RETRY_PAUSE};
use super::route::{Routed, Router};
use super::{ConnectorError, JobError, Source};

/// A chunk, or none at the end.
pub(super) type Read<R> = Result<Option<Routed<R>>, JobError>;

pub(super) type Listing = JoinHandle<Result<Vec<String>, JobError>>;

/// The threads on which a job's partitions are read.
pub(super) struct Threads {
    runtime: Option<Runtime>,
    /// One for each chunk that may be routed at once.
    cores: Arc<Semaphore>,
}

impl Threads {
    pub fn start() -> Result<Self, JobError> {
        let runtime =
            Builder::new_multi_thread().thread_name("warpgrain-source").enable_all().build();
        let runtime =
            runtime.map_err(|error| JobError::Refused(format!("it got no thread: {error}")))?;
        let cores = Semaphore::new(runtime.metrics().num_workers()).into();
        Ok(Self { runtime: Some(runtime), cores })
    }

    fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.runtime.as_ref().expect("it ends with the drop").spawn(task)
    }

    /// Lists a source's partitions, a period from now.
    pub fn list_later<R: 'static>(&self, source: Arc<dyn Source<R>>) -> Listing {
        self.spawn(async move {
            tokio::time::sleep(LISTING_PERIOD).await;
            partitions_of(&*source).await
        })
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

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
    /// Records before this are late, since the partition has been idle.
    floor: u64,
}

impl<R: Send + 'static> Reader<R> {
    /// Goes on from a position, at which the partition has the watermark `floor`.
    pub fn start(
        threads: &Threads,
        (source, name): (Arc<dyn Source<R>>, String),
        router: Router<R>,
        (mut position, floor): (Option<Vec<u8>>, u64),
    ) -> Self {
        let (sender, reads) = mpsc::channel(1);
        let state =
            Arc::new(Mutex::new(State { is_open: false, unread: 0, since: Instant::now(), floor }));
        let (own, cores) = (state.clone(), threads.cores.clone());
        let task = threads.spawn(async move {
            let (mut given, mut watermark) = (0, floor);
            let end = loop {
                let read_on = async {
                    let mut partition = source.open(&name, position.as_deref()).await?;
                    own.lock().since = Instant::now();
                    own.lock().is_open = true;
                    while let Some(chunk) = partition.read().await? {
                        // A source that polls may give nothing again and again, and is idle then.
                        let has_news = !chunk.records.is_empty()
                            || !chunk.unreadable.is_empty()
                            || chunk.watermark > given;
                        given = given.max(chunk.watermark);
                        own.lock().unread += usize::from(has_news);
                        if position.replace(chunk.position.clone()) != position || has_news {
                            watermark = watermark.max(own.lock().floor);
                            // A reader that routing kept from its thread would look idle.
                            let core = cores.acquire().await;
                            let routed = block_in_place(|| router.route(chunk, watermark));
                            drop(core);
                            watermark = routed.as_ref().map_or(watermark, |it| it.watermark);
                            _ = sender.send((routed.map(Some), has_news)).await;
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

    /// Makes its later records late if they are before a time, unless some have come. Returns whether it has.
    pub fn pass(&self, time: u64) -> bool {
        let mut state = self.state.lock();
        let is_idle = state.unread == 0;
        state.floor = state.floor.max(if is_idle { time } else { 0 });
        is_idle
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

pub(super) async fn partitions_of<R: 'static>(
    source: &dyn Source<R>,
) -> Result<Vec<String>, JobError> {
    let mut names = loop {
        match source.partitions().await {
            Err(ConnectorError::Unavailable(why)) => {
                warpgrain_bridge::throttled!(warn, "a job's source has to wait: {why}")
            }
            names => break names?,
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    };
    // New ones are ranked in this order.
    names.sort();
    if names.len() > MOST_PARTITIONS
        || names.iter().any(|name| name.len() > LONGEST_POSITION)
        || names.windows(2).any(|it| it[0] == it[1])
    {
        let why = format!(
            "a source has up to {MOST_PARTITIONS} partitions, with different names of up to {LONGEST_POSITION} bytes"
        );
        return Err(JobError::Refused(why));
    }
    Ok(names)
}
