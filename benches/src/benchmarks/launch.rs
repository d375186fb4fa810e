//! `launch`: set the arguments, launch a small kernel, and await it.

use std::time::Duration;

use anyhow::{Context, ensure};
use cudarc::driver::{LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;
use warpgrain::{ComputeBuffer, ComputeKernel, CudaSource, KernelSource, kernel};

use crate::harness::{Latencies, Row, Setup};

const SOURCE: &str = include_str!("launch.cu");
const LIMIT: Duration = Duration::from_secs(1);

#[kernel]
fn add(index: usize, a: &[f32], b: f32, sum: &mut f32) {
    *sum += a[index] + b;
}

fn twin(a: &[f32], b: f32, sum: &mut [f32], _: u32) {
    sum.iter_mut().zip(a).for_each(|(sum, a)| *sum += a + b);
}

pub async fn run(setup: &Setup) -> anyhow::Result<Vec<Row>> {
    let (baseline, name) = match setup.on_gpu() {
        true => (cudarc_alone(setup).await?, "the same with cudarc alone"),
        false => (blocking_task(setup).await?, "the same loop in tokio's spawn_blocking"),
    };
    // SAFETY: every launch passes the length of both buffers as `n`.
    let in_cuda = unsafe { KernelSource::cuda(SOURCE, "add") }.cpu_twin(twin);
    Ok(vec![
        Row::latency("launch", launched(setup, in_cuda, true).await?, baseline, name),
        Row::latency(
            "launch-rust",
            launched(setup, add::KERNEL.into(), false).await?,
            baseline,
            name,
        ),
    ])
}

/// The length of the buffers, which is one block, and the number of launches.
fn sizes(setup: &Setup) -> (usize, usize) {
    setup.size((256, 20_000), (8, 20))
}

async fn launched(
    setup: &Setup,
    source: KernelSource,
    takes_length: bool,
) -> anyhow::Result<Latencies> {
    let ((len, count), mut launches) = (sizes(setup), 0);
    let mut kernel = ComputeKernel::new(&setup.bridge, source).await?;
    let a = ComputeBuffer::from_slice(&setup.bridge, &vec![1.0f32; len]).await?;
    let sum = ComputeBuffer::<f32>::zeroed(&setup.bridge, len).await?;
    let times = Latencies::measure(count, LIMIT, async |_| {
        kernel.set_argument(0, &a)?.set_argument(1, 2.0f32)?.set_argument(2, &sum)?;
        if takes_length {
            kernel.set_argument(3, len as u32)?;
        }
        launches += 1;
        Ok(kernel.launch().await?)
    });
    let times = times.await?;
    check(&sum.read().await?, launches).map(|()| times)
}

async fn cudarc_alone(setup: &Setup) -> anyhow::Result<Latencies> {
    let ((len, count), mut launches) = (sizes(setup), 0);
    let context = setup.bridge.context().context("the device is no GPU")?;
    // SAFETY: this benchmark and the others use each of their slices on one stream.
    unsafe { context.disable_event_tracking() };
    let (major, minor) = context.compute_capability()?;
    let cubin = CudaSource::new(SOURCE).compile((10 * major + minor).try_into()?)?;
    let function = context.load_module(Ptx::from_binary(cubin))?.load_function("add")?;
    let stream = context.new_stream()?;
    let (a, mut sum) = (stream.clone_htod(&vec![1.0f32; len])?, stream.alloc_zeros::<f32>(len)?);
    let n = len as u32;
    let size = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (n, 1, 1), shared_mem_bytes: 0 };
    let times = Latencies::measure(count, LIMIT, async |_| {
        let mut launch = stream.launch_builder(&function);
        launch.arg(&a).arg(&2.0f32).arg(&mut sum).arg(&n);
        // SAFETY: the arguments are those of the kernel, and `n` is the length of both buffers.
        unsafe { launch.launch(size) }?;
        launches += 1;
        Ok(stream.synchronize()?)
    });
    let times = times.await?;
    check(&stream.clone_dtoh(&sum)?, launches).map(|()| times)
}

async fn blocking_task(setup: &Setup) -> anyhow::Result<Latencies> {
    let ((len, count), mut launches) = (sizes(setup), 0);
    let mut buffers = (vec![1.0; len], vec![0.0; len]);
    let times = Latencies::measure(count, LIMIT, async |_| {
        let (a, mut sum) = std::mem::take(&mut buffers);
        let task = tokio::task::spawn_blocking(move || {
            twin(&a, 2.0, &mut sum, 0);
            (a, sum)
        });
        buffers = task.await?;
        launches += 1;
        Ok(())
    });
    let times = times.await?;
    check(&buffers.1, launches).map(|()| times)
}

fn check(sums: &[f32], launches: u32) -> anyhow::Result<()> {
    ensure!(sums.iter().all(|&sum| sum == 3.0 * launches as f32), "a launch was lost");
    Ok(())
}
