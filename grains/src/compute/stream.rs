//! A grain that takes a stream of batches through a pipeline.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::{JoinHandle, coop};
use warpgrain_bridge::ComputeError;

use super::recipe::{Recipe, constructors};
use crate::limits::LARGEST_COUNT;
use crate::{Context, grain};

/// One batch going up, one in a kernel, one coming down, and one to fill the gaps.
const DEFAULT_DEPTH: usize = 4;

/// A grain that takes a stream of batches through a [`Pipeline`](crate::Pipeline).
///
/// A batch starts when it is pushed, so the upload of one overlaps the kernels and the download of
/// others. Results are pulled in the order of the pushes. Once a few batches have been pushed and
/// not pulled, a push waits. Each key is a stream of its own.
///
/// ```
/// use warpgrain::{Bridge, Device, Pipeline, Silo, StreamGrain};
///
/// type Lengths = StreamGrain<String, usize>;
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let bridge = Bridge::new(Device::Auto)?;
/// let pipeline = Pipeline::builder(&bridge)
///     .host("measure", |words: Vec<String>| Ok(words.iter().map(String::len).collect()))
///     .build()?;
/// let lengths = move |_: &String| Lengths::new(pipeline.clone());
/// let silo = Silo::builder().bridge(bridge).grain_with(lengths).start().await?;
///
/// let stream = silo.grain::<Lengths>("book");
/// stream.push(vec!["call".into(), "me".into()]).await??;
/// stream.close().await??;
/// assert_eq!(stream.pull().await??, Some(vec![4, 2]));
/// assert_eq!(stream.pull().await??, None);
/// # Ok(())
/// # }
/// ```
pub struct StreamGrain<I, O> {
    recipe: Recipe<I, O>,
    /// A permit for each batch that may be pushed and not pulled, which bounds the channel.
    room: Arc<Semaphore>,
    /// Both locks are fair, so waiting turns keep their order.
    intake: Mutex<Option<mpsc::UnboundedSender<Running<O>>>>,
    outlet: Mutex<Outlet<O>>,
}

/// Why a [`StreamGrain`] took or gave no batch.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StreamError {
    /// This batch failed. Later ones are not affected.
    #[error(transparent)]
    Pipeline(#[from] ComputeError),
    /// This batch was dropped, as when its thread stops.
    #[error("the batch was dropped before it had results: {0}")]
    Dropped(String),
    /// There was no room before the call's deadline, and the call changed nothing.
    #[error("the stream stayed full until the call's deadline; pull its results, and try again")]
    Full,
    /// There was no result before the call's deadline, and the call changed nothing.
    #[error("the stream had no result before the call's deadline; pull again")]
    NotReady,
    /// The batch came after `close`.
    #[error("the stream is closed; reset it, or use another key")]
    Closed,
}

struct Running<O> {
    result: JoinHandle<Result<Vec<O>, ComputeError>>,
    _room: OwnedSemaphorePermit,
}

struct Outlet<O> {
    batches: mpsc::UnboundedReceiver<Running<O>>,
    /// The batch that a pull is waiting for, which outlives a pull that gives up.
    first: Option<Running<O>>,
}

impl<I, O> StreamGrain<I, O> {
    constructors!();

    /// How many batches may be pushed and not yet pulled: 4, and 1 at least.
    #[must_use]
    pub fn depth(self, batches: usize) -> Self {
        Self { room: Arc::new(Semaphore::new(batches.clamp(1, LARGEST_COUNT))), ..self }
    }

    fn of(recipe: Recipe<I, O>) -> Self {
        let (intake, batches) = mpsc::unbounded_channel();
        Self {
            recipe,
            room: Arc::new(Semaphore::new(DEFAULT_DEPTH)),
            intake: Mutex::new(Some(intake)),
            outlet: Mutex::new(Outlet { batches, first: None }),
        }
    }
}

#[grain(key = String, reentrant, resettable)]
impl<I: Send + 'static, O: Send + 'static> StreamGrain<I, O> {
    async fn on_activate(&mut self, cx: &Context<Self>) -> Result<(), ComputeError> {
        self.recipe.prepare(cx.silo()).await
    }

    /// Starts a batch, once there is room for it.
    pub async fn push(&self, batch: Vec<I>, cx: &Context<Self>) -> Result<(), StreamError> {
        in_time(cx.deadline(), StreamError::Full, async {
            let intake = self.intake.lock().await;
            let intake = intake.as_ref().ok_or(StreamError::Closed)?;
            let _room = self.room.clone().acquire_owned().await.map_err(|_| StreamError::Closed)?;
            let result = actix::spawn(self.recipe.pipeline().run(batch));
            intake.send(Running { result, _room }).map_err(|_| StreamError::Closed)
        })
        .await
    }

    /// Waits for the result of the oldest batch. After the last of a closed stream, it gives `None`.
    ///
    /// A pull whose future is dropped still takes a result.
    pub async fn pull(&self, cx: &Context<Self>) -> Result<Option<Vec<O>>, StreamError> {
        in_time(cx.deadline(), StreamError::NotReady, async {
            let Outlet { batches, first } = &mut *self.outlet.lock().await;
            if first.is_none() {
                *first = batches.recv().await;
            }
            let Some(running) = first else { return Ok(None) };
            let result = (&mut running.result).await;
            *first = None;
            Ok(Some(result.map_err(|error| StreamError::Dropped(error.to_string()))??))
        })
        .await
    }

    /// Ends the stream after the batches that were pushed before this.
    pub async fn close(&self, cx: &Context<Self>) -> Result<(), StreamError> {
        in_time(cx.deadline(), StreamError::Full, async {
            *self.intake.lock().await = None;
            Ok(())
        })
        .await
    }

    /// Discards the results that were not pulled, and drops the grain from memory. Its next message
    /// starts a new stream.
    pub fn reset(&mut self, cx: &Context<Self>) {
        cx.deactivate();
    }
}

/// Gives up a little before the caller does, so that no batch is taken or handed out unbeknown to it.
async fn in_time<T>(
    deadline: Option<Instant>,
    too_late: StreamError,
    work: impl Future<Output = Result<T, StreamError>>,
) -> Result<T, StreamError> {
    // A turn that tokio made yield before it had its place at a lock could be overtaken.
    let work = coop::unconstrained(work);
    let Some(deadline) = deadline else { return work.await };
    let left = deadline.saturating_duration_since(Instant::now());
    tokio::time::timeout(left - left / 4, work).await.unwrap_or(Err(too_late))
}

impl<I, O> fmt::Debug for StreamGrain<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StreamGrain").field("room", &self.room.available_permits()).finish()
    }
}
