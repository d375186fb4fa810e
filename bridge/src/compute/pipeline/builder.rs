//! Puts stages in a chain.

use std::error::Error;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use warpgrain_kernels::layout::DeviceData;

use super::Pipeline;
use super::batch::Batch;
use super::binding::Binding;
use super::run::Chain;
use crate::compute::{ComputeBuffer, ComputeError, ComputeKernel};
use crate::device::{Bridge, cpu};

type AnyError = Box<dyn Error + Send + Sync>;

/// A chain of stages from batches of `I` to batches of `O`, from [`Pipeline::builder`].
#[must_use]
pub struct PipelineBuilder<I, O> {
    bridge: Bridge,
    /// The first stage that could not be added spoils it.
    chain: Result<Chain<I, O>, ComputeError>,
}

impl<I: Send + 'static> PipelineBuilder<I, I> {
    pub(super) fn new(bridge: &Bridge) -> Self {
        let chain: Chain<I, I> = Arc::new(|batch| async { Ok(Batch::Host(batch)) }.boxed());
        Self { bridge: bridge.clone(), chain: Ok(chain) }
    }
}

impl<I: Send + 'static, O: Send + 'static> PipelineBuilder<I, O> {
    /// Adds a kernel that makes one element from each, with a thread for each.
    ///
    /// Set its other arguments first. It must be left with one buffer for the input, one that it
    /// writes for the output, and at most one integer, which gets their length. If it may write
    /// both buffers, the input comes first.
    pub fn kernel<Next: DeviceData>(
        self,
        name: &str,
        kernel: ComputeKernel,
    ) -> PipelineBuilder<I, Next>
    where
        O: DeviceData,
    {
        match Binding::new::<O, Next>(kernel).map(Arc::new) {
            Ok(binding) => self.device(name, move |input| {
                let binding = binding.clone();
                async move { binding.run(input).await }
            }),
            Err(error) => {
                let chain = self.chain.and(Err(failure(name, error.into())));
                PipelineBuilder { bridge: self.bridge, chain }
            }
        }
    }

    /// Adds any work on the device: several launches, another launch size, or another length.
    pub fn device<Next, Work, E>(
        self,
        name: &str,
        stage: impl Fn(ComputeBuffer<O>) -> Work + Send + Sync + 'static,
    ) -> PipelineBuilder<I, Next>
    where
        O: DeviceData,
        Next: DeviceData,
        Work: Future<Output = Result<ComputeBuffer<Next>, E>> + Send + 'static,
        E: Into<AnyError>,
    {
        let (bridge, stage) = (self.bridge.clone(), Arc::new(stage));
        self.then(name, move |batch| {
            let (bridge, stage) = (bridge.clone(), stage.clone());
            async move {
                let input = batch.into_device(&bridge).await?;
                Ok(Batch::on_device(stage(input).await.map_err(Into::into)?))
            }
        })
    }

    /// Adds a function on the host. It runs off the async threads, so it may take its time.
    pub fn host<Next: Send + 'static>(
        self,
        name: &str,
        stage: impl Fn(Vec<O>) -> Result<Vec<Next>, Box<dyn Error + Send + Sync>>
        + Send
        + Sync
        + 'static,
    ) -> PipelineBuilder<I, Next> {
        let stage = Arc::new(stage);
        self.then(name, move |batch| {
            let stage = stage.clone();
            async move {
                let input = batch.into_host().await?;
                let output = cpu::run(move || stage(input)).await?;
                Ok(Batch::Host(output.map_err(panicked)??))
            }
        })
    }

    /// The pipeline, or the error of the first kernel that does not fit its place.
    pub fn build(self) -> Result<Pipeline<I, O>, ComputeError> {
        self.chain.map(Pipeline::of)
    }

    fn then<Next, Work>(
        self,
        name: &str,
        stage: impl Fn(Batch<O>) -> Work + Send + Sync + 'static,
    ) -> PipelineBuilder<I, Next>
    where
        Work: Future<Output = Result<Batch<Next>, AnyError>> + Send + 'static,
    {
        let stage = Arc::new((name.to_owned(), stage));
        let chain = self.chain.map(|before| -> Chain<I, Next> {
            Arc::new(move |input| {
                let (before, stage) = (before(input), stage.clone());
                async move {
                    let (name, stage) = &*stage;
                    let batch = before.await?;
                    // The batch is lost with a panic, so nothing sees it half made.
                    let outcome = AssertUnwindSafe(stage(batch)).catch_unwind().await;
                    let outcome =
                        outcome.unwrap_or_else(|panic| Err(panicked(cpu::message(&*panic))));
                    outcome.map_err(|cause| failure(name, cause))
                }
                .boxed()
            })
        });
        PipelineBuilder { bridge: self.bridge, chain }
    }
}

fn panicked(message: String) -> AnyError {
    format!("it panicked: {message}").into()
}

fn failure(stage: &str, cause: AnyError) -> ComputeError {
    ComputeError::Stage { stage: stage.to_owned(), cause: cause.into() }
}

impl<I, O> fmt::Debug for PipelineBuilder<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PipelineBuilder").field("bridge", &self.bridge).finish_non_exhaustive()
    }
}
