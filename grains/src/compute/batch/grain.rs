//! A grain that merges many callers' requests into one launch.

use std::fmt;
use std::time::Duration;

use tokio::task::JoinHandle;
use warpgrain_bridge::ComputeError;

use super::{BatchError, Batcher};
use crate::compute::recipe::{Recipe, constructors};
use crate::{Context, grain};

/// Enough that a launch costs less than taking the requests in.
const DEFAULT_SIZE: usize = 1024;

/// A grain that merges many callers' requests into one run of a [`Pipeline`](crate::Pipeline), and
/// gives each caller its own result. The pipeline must make one result from each request, in their
/// order.
///
/// A batch is due when it is full, or when its first request has waited long enough, and goes on
/// filling until the pipeline is free. If a request makes a kernel fault or a stage fail, the batch
/// is halved and run again until that request fails alone, so stages should have no side effects.
/// Each key has batches of its own.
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
///
/// let batcher = grain.batcher().await?;
/// assert_eq!(batcher.submit(5).await?, 25);
/// # Ok(())
/// # }
/// ```
pub struct BatchGrain<I, O> {
    recipe: Recipe<I, O>,
    max_size: usize,
    max_wait: Duration,
    serving: Option<Serving<I, O>>,
}

struct Serving<I, O> {
    batcher: Batcher<I, O>,
    task: JoinHandle<()>,
}

impl<I, O> BatchGrain<I, O> {
    constructors!();

    /// How many requests fill a batch: 1,024, and 1 at least.
    #[must_use]
    pub fn max_size(self, requests: usize) -> Self {
        Self { max_size: requests, ..self }
    }

    /// How long a request waits for others while the pipeline is free, rounded up to a millisecond.
    /// By default it does not wait, so batches grow only with the load.
    #[must_use]
    pub fn max_wait(self, wait: Duration) -> Self {
        Self { max_wait: wait, ..self }
    }

    fn of(recipe: Recipe<I, O>) -> Self {
        Self { recipe, max_size: DEFAULT_SIZE, max_wait: Duration::ZERO, serving: None }
    }

    fn intake(&self) -> &Batcher<I, O> {
        &self.serving.as_ref().expect("a grain takes turns only after it has activated").batcher
    }
}

#[grain(key = String, reentrant, resettable)]
impl<I: Clone + Send + 'static, O: Send + 'static> BatchGrain<I, O> {
    async fn on_activate(&mut self, cx: &Context<Self>) -> Result<(), ComputeError> {
        self.recipe.prepare(cx.silo()).await?;
        let batcher = Batcher::new(self.max_size, self.max_wait);
        let serve = batcher.clone().serve(self.recipe.pipeline().clone(), cx.bridge().clone());
        self.serving = Some(Serving { batcher, task: actix::spawn(serve) });
        Ok(())
    }

    async fn on_deactivate(&mut self) -> Result<(), tokio::task::JoinError> {
        let Some(serving) = &mut self.serving else { return Ok(()) };
        serving.batcher.stop();
        (&mut serving.task).await
    }

    /// Adds a request to the open batch, and gives its result.
    pub async fn submit(&self, request: I) -> Result<O, BatchError> {
        self.intake().submit(request).await
    }

    /// A handle that submits without a message to the grain, for high rates.
    pub fn batcher(&self) -> Batcher<I, O> {
        self.intake().clone()
    }

    /// Makes the open batch due now.
    pub fn flush(&self) {
        self.intake().flush();
    }
}

impl<I, O> Drop for Serving<I, O> {
    fn drop(&mut self) {
        self.batcher.stop();
    }
}

impl<I, O> fmt::Debug for BatchGrain<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("BatchGrain");
        fields.field("max_size", &self.max_size).field("max_wait", &self.max_wait).finish()
    }
}
