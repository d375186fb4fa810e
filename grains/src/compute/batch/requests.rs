//! Requests that go through a pipeline together, and their callers.

use std::time::Instant;

use futures::channel::oneshot;
use tokio::runtime::Handle;
use warpgrain_bridge::{CallError, ComputeError, Pipeline};

use super::BatchError;
use crate::host::wake_all;

pub(super) type Caller<O> = oneshot::Sender<Result<O, BatchError>>;

pub(super) struct Requests<I, O> {
    /// When the first came.
    pub since: Instant,
    inputs: Vec<I>,
    /// Those who have no answer yet, in the order of their requests.
    callers: Vec<Caller<O>>,
    /// A runtime of the callers.
    helper: Option<Handle>,
}

impl<I, O> Requests<I, O> {
    pub fn new(
        since: Instant,
        requests: impl Iterator<Item = (I, Caller<O>)>,
        helper: Option<Handle>,
    ) -> Self {
        let (inputs, callers) = requests.unzip();
        Self { since, inputs, callers, helper }
    }

    pub fn len(&self) -> usize {
        self.callers.len()
    }
}

impl<I, O: Send + 'static> Requests<I, O> {
    /// Answers every caller, halving a part that fails until its bad requests stand alone.
    pub async fn run(&mut self, pipeline: &Pipeline<I, O>)
    where
        I: Clone,
    {
        // In reverse, so that the part to run next is at the end.
        let mut parts = vec![std::mem::take(&mut self.inputs)];
        while let Some(mut part) = parts.pop() {
            let size = part.len();
            match pipeline.run(part.clone()).await {
                Ok(results) if results.len() == size => {
                    self.answer(size, results.into_iter().map(Ok))
                }
                Ok(results) => {
                    self.fail(
                        size,
                        BatchError::Unmatched { requests: size, results: results.len() },
                    );
                }
                Err(error) if size > 1 && may_be_one_request(&error) => {
                    parts.extend([part.split_off(size / 2), part]);
                }
                Err(error) => self.fail(size, error.into()),
            }
        }
    }

    /// Fails the next `count` callers.
    pub fn fail(&mut self, count: usize, error: BatchError) {
        self.answer(count, std::iter::repeat_with(|| Err(error.clone())));
    }

    fn answer(&mut self, count: usize, answers: impl Iterator<Item = Result<O, BatchError>>) {
        let answers = self.callers.drain(..count).zip(answers).collect();
        wake_all(answers, |(caller, answer)| _ = caller.send(answer), self.helper.as_ref());
    }
}

/// Whether the data may have caused the failure, as opposed to the device or another grain.
fn may_be_one_request(error: &ComputeError) -> bool {
    match error {
        ComputeError::Stage { cause, .. } if cause.is::<CallError>() => false,
        ComputeError::Stage { cause, .. } => cause.downcast_ref().is_none_or(may_be_one_request),
        other => matches!(other, ComputeError::Fault { .. } | ComputeError::Panicked { .. }),
    }
}
