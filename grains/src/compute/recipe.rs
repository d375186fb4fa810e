//! A grain's pipeline, which may be built only when the grain activates.

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use warpgrain_bridge::{ComputeError, Pipeline};

use crate::Silo;

type Build<I, O> =
    Box<dyn FnOnce(Silo) -> LocalBoxFuture<'static, Result<Pipeline<I, O>, ComputeError>>>;

pub(super) struct Recipe<I, O> {
    build: Option<Build<I, O>>,
    pipeline: Option<Pipeline<I, O>>,
}

impl<I, O> Recipe<I, O> {
    pub fn ready(pipeline: Pipeline<I, O>) -> Self {
        Self { build: None, pipeline: Some(pipeline) }
    }

    pub fn later(
        build: impl AsyncFnOnce(Silo) -> Result<Pipeline<I, O>, ComputeError> + 'static,
    ) -> Self {
        let build: Build<I, O> = Box::new(|silo| async move { build(silo).await }.boxed_local());
        Self { build: Some(build), pipeline: None }
    }

    pub async fn prepare(&mut self, silo: &Silo) -> Result<(), ComputeError> {
        if let Some(build) = self.build.take() {
            self.pipeline = Some(build(silo.clone()).await?);
        }
        Ok(())
    }

    pub fn pipeline(&self) -> &Pipeline<I, O> {
        self.pipeline.as_ref().expect("a grain takes turns only after it has activated")
    }
}

/// The ways to make a grain over a pipeline, for an `impl<I, O>` that has `fn of(Recipe<I, O>)`.
macro_rules! constructors {
    () => {
        /// A grain over a pipeline that exists.
        pub fn new(pipeline: crate::Pipeline<I, O>) -> Self {
            Self::of(Recipe::ready(pipeline))
        }

        /// A grain that builds its pipeline when it activates, with the silo's bridge and grains.
        pub fn on_activation(
            build: impl AsyncFnOnce(crate::Silo) -> Result<crate::Pipeline<I, O>, ComputeError>
            + 'static,
        ) -> Self {
            Self::of(Recipe::later(build))
        }
    };
}
pub(super) use constructors;
