//! Runs batches through a chain of stages.

use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{Stream, StreamExt};

use super::PipelineBuilder;
use super::batch::Batch;
use crate::compute::ComputeError;
use crate::device::Bridge;

/// Batches in flight in a stream: one going up, one in a kernel, one coming down, and one to fill
/// the gaps.
const DEPTH: usize = 4;

pub(super) type Chain<I, O> =
    Arc<dyn Fn(Vec<I>) -> BoxFuture<'static, Result<Batch<O>, ComputeError>> + Send + Sync>;

/// Kernel and host stages in a chain, from batches of `I` to batches of `O`. Between two stages on
/// the device, a batch stays there. Clones share the stages.
///
/// ```
/// # use warpgrain_bridge::*;
/// #[kernel]
/// fn square(index: usize, x: &[u32], out: &mut u32) {
///     *out = x[index] * x[index];
/// }
///
/// # #[tokio::main]
/// # async fn main() -> Result<(), ComputeError> {
/// let bridge = Bridge::new(Device::Auto)?;
/// let square = ComputeKernel::new(&bridge, square::KERNEL).await?;
/// let pipeline = Pipeline::builder(&bridge)
///     .host("parse", |texts: Vec<&str>| texts.iter().map(|text| Ok(text.parse::<u32>()?)).collect())
///     .kernel::<u32>("square", square.clone())
///     .kernel::<u32>("square again", square)
///     .build()?;
/// assert_eq!(pipeline.run(vec!["2", "3"]).await?, [16, 81]);
/// # Ok(())
/// # }
/// ```
pub struct Pipeline<I, O>(Chain<I, O>);

impl<I: Send + 'static> Pipeline<I, I> {
    /// A chain with no stages yet.
    pub fn builder(bridge: &Bridge) -> PipelineBuilder<I, I> {
        PipelineBuilder::new(bridge)
    }
}

impl<I, O> Pipeline<I, O> {
    /// Takes one batch through all stages. Any number may be under way at once.
    pub fn run(
        &self,
        batch: Vec<I>,
    ) -> impl Future<Output = Result<Vec<O>, ComputeError>> + use<I, O> {
        let last_stage = (self.0)(batch);
        async move { last_stage.await?.into_host().await }
    }

    /// Takes batches through, four at a time so that uploads, kernels and downloads overlap, and
    /// gives their results in order. It asks for a batch only when it has room, and goes on after
    /// one that fails.
    pub fn stream<Batches: Stream<Item = Vec<I>>>(
        &self,
        batches: Batches,
    ) -> impl Stream<Item = Result<Vec<O>, ComputeError>> + use<I, O, Batches> {
        let pipeline = self.clone();
        batches.map(move |batch| pipeline.run(batch)).buffered(DEPTH)
    }

    pub(super) fn of(chain: Chain<I, O>) -> Self {
        Self(chain)
    }
}

impl<I, O> Clone for Pipeline<I, O> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<I, O> fmt::Debug for Pipeline<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pipeline<{}, {}>", std::any::type_name::<I>(), std::any::type_name::<O>())
    }
}
