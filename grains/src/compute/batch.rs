//! A grain that merges many callers' requests into one launch.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use futures::channel::oneshot;
use tokio::sync::Semaphore;
use warpgrain_bridge::{ComputeError, Pipeline};

use super::recipe::Recipe;
use crate::{Context, Silo, Timer, grain};

/// A launch costs about as much as taking in a few dozen requests, so this many hide it.
const DEFAULT_SIZE: usize = 256;

/// The resolution of a grain's timers.
const DEFAULT_WAIT: Duration = Duration::from_millis(1);

/// More batches at once would take device memory, and gain nothing.
const BATCHES_AT_ONCE: usize = 4;

/// A grain that merges many callers' requests into one run of a [`Pipeline`], and gives each caller
/// its own result. The pipeline must make one result from each request, in their order.
///
/// A batch leaves when it is full, or when its first request has waited long enough. If a request
/// makes a kernel fault or a stage fail, the batch is halved and run again until that request fails
/// alone, so stages should have no side effects. Each key is a batcher of its own.
///
/// ```
/// use warpgrain::{BatchGrain, ComputeKernel, Pipeline, Silo, kernel};
///
/// #[kernel]
/// fn square(index: usize, x: &[u64], out: &mut u64) {
///     *out = x[index] * x[index];
/// }
///
/// type Squares = BatchGrain<u64, u64>;
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let squares = |_: &String| {
///     Squares::on_activation(async |silo| {
///         let kernel = ComputeKernel::new(silo.bridge(), square::KERNEL).await?;
///         Pipeline::builder(silo.bridge()).kernel("square", kernel).build()
///     })
/// };
/// let silo = Silo::builder().grain_with(squares).start().await?;
///
/// let grain = silo.grain::<Squares>("default");
/// let (nine, sixteen) = (grain.submit(3), grain.submit(4));
/// assert_eq!((nine.await??, sixteen.await??), (9, 16));
/// # Ok(())
/// # }
/// ```
pub struct BatchGrain<I, O> {
    recipe: Recipe<I, O>,
    max_size: usize,
    max_wait: Duration,
    open: RefCell<Batch<I, O>>,
    timer: RefCell<Option<Timer>>,
    running: Rc<Semaphore>,
}

/// Why a request to a [`BatchGrain`] has no result.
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
    /// The batch was dropped, as when a stage on the device panics.
    #[error("the batch was dropped before it had results; see the log for a stage's panic")]
    Dropped,
}

struct Batch<I, O> {
    requests: Vec<I>,
    callers: Vec<oneshot::Sender<Result<O, BatchError>>>,
}

impl<I, O> BatchGrain<I, O> {
    /// A grain over a pipeline that exists.
    pub fn new(pipeline: Pipeline<I, O>) -> Self {
        Self::of(Recipe::ready(pipeline))
    }

    /// A grain that builds its pipeline when it activates, with the silo's bridge and grains.
    pub fn on_activation(
        build: impl AsyncFnOnce(Silo) -> Result<Pipeline<I, O>, ComputeError> + 'static,
    ) -> Self {
        Self::of(Recipe::later(build))
    }

    /// How many requests fill a batch: 256, and 1 at least.
    #[must_use]
    pub fn max_size(self, requests: usize) -> Self {
        Self { max_size: requests, ..self }
    }

    /// How long a request waits for others: a millisecond.
    #[must_use]
    pub fn max_wait(self, wait: Duration) -> Self {
        Self { max_wait: wait, ..self }
    }

    fn of(recipe: Recipe<I, O>) -> Self {
        Self {
            recipe,
            max_size: DEFAULT_SIZE,
            max_wait: DEFAULT_WAIT,
            open: RefCell::new(Batch::with_capacity(0)),
            timer: RefCell::default(),
            running: Rc::new(Semaphore::new(BATCHES_AT_ONCE)),
        }
    }
}

#[grain(key = String, reentrant)]
impl<I: Clone + Send + 'static, O: Send + 'static> BatchGrain<I, O> {
    async fn on_activate(&mut self, cx: &Context<Self>) -> Result<(), ComputeError> {
        self.recipe.prepare(cx.silo()).await
    }

    /// Adds a request to the open batch, and gives its result.
    pub async fn submit(&self, request: I, cx: &Context<Self>) -> Result<O, BatchError> {
        let (caller, result) = oneshot::channel();
        let size = self.open.borrow_mut().push(request, caller);
        if size >= self.max_size {
            self.flush();
        } else if size == 1 {
            self.timer.replace(Some(cx.after(self.max_wait, Self::FLUSH, ())));
        }
        result.await.unwrap_or(Err(BatchError::Dropped))
    }

    /// Sends the open batch off now.
    pub fn flush(&self) {
        self.timer.take().inspect(Timer::cancel);
        let batch = self.open.replace_with(|full| Batch::with_capacity(full.requests.len()));
        if !batch.requests.is_empty() {
            let (pipeline, running) = (self.recipe.pipeline().clone(), self.running.clone());
            actix::spawn(async move {
                let _permit = running.acquire().await;
                batch.run(&pipeline).await;
            });
        }
    }
}

impl<I, O> Batch<I, O> {
    fn with_capacity(size: usize) -> Self {
        Self { requests: Vec::with_capacity(size), callers: Vec::with_capacity(size) }
    }

    fn push(&mut self, request: I, caller: oneshot::Sender<Result<O, BatchError>>) -> usize {
        self.requests.push(request);
        self.callers.push(caller);
        self.requests.len()
    }

    /// Answers every caller.
    async fn run(self, pipeline: &Pipeline<I, O>)
    where
        I: Clone,
    {
        let mut parts = vec![self];
        while let Some(Self { mut requests, mut callers }) = parts.pop() {
            let size = requests.len();
            let error = match pipeline.run(requests.clone()).await {
                Ok(results) if results.len() == size => {
                    callers
                        .into_iter()
                        .zip(results)
                        .for_each(|(to, result)| _ = to.send(Ok(result)));
                    continue;
                }
                Ok(results) => BatchError::Unmatched { requests: size, results: results.len() },
                Err(error) if size > 1 && may_be_one_request(&error) => {
                    let half = size / 2;
                    parts.push(Self {
                        requests: requests.split_off(half),
                        callers: callers.split_off(half),
                    });
                    parts.push(Self { requests, callers });
                    continue;
                }
                Err(error) => error.into(),
            };
            callers.into_iter().for_each(|to| _ = to.send(Err(error.clone())));
        }
    }
}

/// Whether the data caused the failure, as opposed to the device or the way that it is used.
fn may_be_one_request(error: &ComputeError) -> bool {
    match error {
        ComputeError::Stage { cause, .. } if cause.is::<crate::CallError>() => false,
        ComputeError::Stage { cause, .. } => cause.downcast_ref().is_none_or(may_be_one_request),
        other => matches!(other, ComputeError::Fault { .. } | ComputeError::Panicked { .. }),
    }
}

impl<I, O> fmt::Debug for BatchGrain<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("BatchGrain");
        fields.field("max_size", &self.max_size).field("max_wait", &self.max_wait).finish()
    }
}
