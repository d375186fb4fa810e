//! Kernels that several tests use.

use std::time::Duration;

use futures::FutureExt;
use warpgrain::{
    ArgumentProblem, Bridge, ComputeBuffer, ComputeError, ComputeKernel, KernelSource, kernel,
};

pub const CUDA: &str = include_str!("kernels.cu");

/// Enough rounds of `slow` that a test acts while it runs.
pub const SLOW_ROUNDS: u32 = 100_000_000;

#[kernel]
pub fn add(index: usize, a: &[u32], b: u32, sum: &mut u32) {
    *sum = a[index] + b;
}

/// A kernel of `kernels.cu`.
pub fn cuda(entry: &str) -> KernelSource {
    // SAFETY: the tests pass the lengths that these kernels check their indices against.
    unsafe { KernelSource::cuda(CUDA, entry) }
}

pub fn saxpy() -> KernelSource {
    cuda("saxpy").cpu_twin(|x: &[f32], gain: f32, y: &mut [f32], n: u32| {
        y.iter_mut().zip(x).take(n as usize).for_each(|(y, x)| *y += gain * x);
    })
}

/// A kernel that takes its time, and then adds one to each of `values`.
pub async fn slow(bridge: &Bridge, values: &ComputeBuffer<u32>) -> ComputeKernel {
    let source = cuda("slow").cpu_twin(|values: &mut [u32], _: u32, _: u32| {
        std::thread::sleep(Duration::from_millis(200));
        values.iter_mut().for_each(|value| *value += 1);
    });
    let mut kernel = ComputeKernel::new(bridge, source).await.unwrap();
    kernel.set_argument(0, values).unwrap().set_argument(1, SLOW_ROUNDS).unwrap();
    kernel.set_argument(2, values.len() as u32).unwrap();
    kernel
}

/// `add` with its scalar set, as a pipeline's stage.
pub async fn adding(bridge: &Bridge, b: u32) -> ComputeKernel {
    let mut kernel = ComputeKernel::new(bridge, add::KERNEL).await.unwrap();
    kernel.set_argument(1, b).unwrap();
    kernel
}

/// The parameter that an error names, and its problem.
#[track_caller]
pub fn refusal<T: std::fmt::Debug>(result: Result<T, ComputeError>) -> (String, ArgumentProblem) {
    match result {
        Err(ComputeError::Argument { index, name, problem, .. }) => {
            (name.unwrap_or_else(|| index.to_string()), problem)
        }
        other => panic!("expected a refused argument, not {other:?}"),
    }
}

/// Starts a launch whose buffers are free, and drops its future. It may have ended already, since
/// the driver can hold a thread up for longer than any kernel takes.
pub fn abandon(kernel: &ComputeKernel) {
    if let Some(outcome) = tokio::task::coop::unconstrained(kernel.launch()).now_or_never() {
        outcome.unwrap();
    }
}
