//! `batch`: 1,000 callers with one small request each at a time, through a batch grain.

use std::time::Instant;

use anyhow::ensure;
use futures::future::try_join_all;
use warpgrain::{
    BatchGrain, Batcher, ComputeBuffer, ComputeKernel, GrainRef, Pipeline, Silo, kernel,
};

use crate::harness::{Latencies, Row, Setup};

type Squares = BatchGrain<u64, u64>;

#[kernel]
fn square(index: usize, x: &[u64], out: &mut u64) {
    *out = x[index].wrapping_mul(x[index]);
}

pub async fn run(setup: &Setup) -> anyhow::Result<Vec<Row>> {
    let kernel = ComputeKernel::new(&setup.bridge, square::KERNEL).await?;
    let pipeline = Pipeline::builder(&setup.bridge).kernel("square", kernel.clone()).build()?;
    let lone = one_batch(setup, &pipeline, kernel.clone()).await?;
    let squares = move |_: &String| Squares::new(pipeline.clone());
    let silo = Silo::builder().bridge(setup.bridge.clone()).grain_with(squares).start().await?;

    let grain = silo.grain::<Squares>("squares");
    let callers = setup.size(1000, 10);
    let batched = vec![Caller::Batched(grain.batcher().await?); callers];
    let called = vec![Caller::Called(grain); callers];
    let mut alone = Vec::new();
    for _ in 0..callers {
        let x = ComputeBuffer::zeroed(&setup.bridge, 1).await?;
        let (out, mut kernel) = (ComputeBuffer::zeroed(&setup.bridge, 1).await?, kernel.clone());
        kernel.set_argument(0, &x)?.set_argument(1, &out)?;
        alone.push(Caller::Alone { x, kernel, out });
    }
    let batched = setup.median(async || rate(setup, &batched).await).await?;
    let called = setup.median(async || rate(setup, &called).await).await?;
    let baseline = setup.median(async || rate(setup, &alone).await).await?;
    silo.shutdown().await?;
    let name = "each caller uploads, launches and downloads";
    Ok(vec![
        Row::rate("batch", batched, baseline, name),
        Row::rate("batch-calls", called, baseline, name),
        lone,
    ])
}

/// The device's part of a round: 1,000 requests through the pipeline, with no callers to wake.
async fn one_batch(
    setup: &Setup,
    pipeline: &Pipeline<u64, u64>,
    mut kernel: ComputeKernel,
) -> anyhow::Result<Row> {
    let requests: Vec<u64> = (0..1000).collect();
    let squares: Vec<u64> = requests.iter().map(|request| request * request).collect();
    let x = ComputeBuffer::zeroed(&setup.bridge, requests.len()).await?;
    let out = ComputeBuffer::<u64>::zeroed(&setup.bridge, requests.len()).await?;
    kernel.set_argument(0, &x)?.set_argument(1, &out)?;
    let (laps, time) = (setup.size(5000, 3), setup.run_time());
    let ours = Latencies::measure(laps, time, async |_| {
        ensure!(pipeline.run(requests.clone()).await? == squares, "a wrong square");
        Ok(())
    });
    let ours = ours.await?;
    let kept = Latencies::measure(laps, time, async |_| {
        x.write(&requests).await?;
        kernel.launch().await?;
        ensure!(out.read().await? == squares, "a wrong square");
        Ok(())
    });
    Ok(Row::latency("pipeline", ours, kept.await?, "upload, launch and download, buffers kept"))
}

#[derive(Clone)]
enum Caller {
    Batched(Batcher<u64, u64>),
    /// With a message to the grain for each request.
    Called(GrainRef<Squares>),
    /// With buffers of its own that it keeps, and no grain in between.
    Alone {
        x: ComputeBuffer<u64>,
        kernel: ComputeKernel,
        out: ComputeBuffer<u64>,
    },
}

impl Caller {
    async fn square(&self, request: u64) -> anyhow::Result<u64> {
        match self {
            Self::Batched(batcher) => Ok(batcher.submit(request).await?),
            Self::Called(grain) => Ok(grain.submit(request).await??),
            Self::Alone { x, kernel, out } => {
                x.write(&[request]).await?;
                kernel.launch().await?;
                Ok(out.read().await?[0])
            }
        }
    }
}

/// Requests a second, from all callers.
async fn rate(setup: &Setup, callers: &[Caller]) -> anyhow::Result<f64> {
    let (start, time) = (Instant::now(), setup.run_time());
    let tasks = (0u64..).zip(callers.iter().cloned()).map(|(number, caller)| {
        tokio::spawn(async move {
            let mut done = 0;
            while done == 0 || start.elapsed() < time {
                let request = number << 20 | done;
                ensure!(
                    caller.square(request).await? == request.wrapping_mul(request),
                    "a wrong square"
                );
                done += 1;
            }
            Ok(done)
        })
    });
    let done = try_join_all(tasks).await?.into_iter().sum::<anyhow::Result<u64>>()?;
    Ok(done as f64 / start.elapsed().as_secs_f64())
}
