//! `vector-add`: a grain hands two arrays to a kernel, and awaits their sum.

use std::io::Write;

use warpgrain::{Bridge, ComputeBuffer, ComputeError, Context, Silo, grain, kernel};

/// The arrays go to the grain in parts of this length, so that any N fits in memory.
const PART: u64 = 1 << 22;

/// Adds two vectors with a kernel that a grain calls, and prints the sum of the result
#[derive(clap::Args, Debug)]
pub struct Args {
    /// The length of the vectors
    pub n: u64,
}

#[kernel]
fn vector_add(index: usize, a: &[f32], b: &[f32], sum: &mut f32) {
    *sum = a[index] + b[index];
}

#[derive(Default)]
struct Adder;

#[grain]
impl Adder {
    async fn add(
        &self,
        a: Vec<f32>,
        b: Vec<f32>,
        cx: &Context<Self>,
    ) -> Result<Vec<f32>, ComputeError> {
        let a = ComputeBuffer::from_slice(cx.bridge(), &a).await?;
        let b = ComputeBuffer::from_slice(cx.bridge(), &b).await?;
        let sum = ComputeBuffer::zeroed(cx.bridge(), a.len()).await?;

        let mut kernel = cx.bridge().catalog().get("VectorAdd").await?;
        kernel.set_argument(0, &a)?.set_argument(1, &b)?.set_argument(2, &sum)?;
        kernel.launch().await?;
        sum.read().await
    }
}

/// Runs the sample.
pub async fn run(Args { n }: Args, bridge: Bridge, mut out: impl Write) -> anyhow::Result<()> {
    bridge.catalog().register("VectorAdd", vector_add::KERNEL)?;
    let silo = Silo::builder().bridge(bridge).grain::<Adder>().start().await?;

    let mut total = 0u128;
    for start in (0..n).step_by(PART as usize) {
        let a: Vec<f32> = (start..n).take(PART as usize).map(|i| (i % 1000) as f32).collect();
        let b = a.iter().map(|a| 2.0 * a).collect();
        let sum = silo.grain::<Adder>(0).add(a, b).await??;
        total += u128::from(sum.iter().map(|&sum| sum as u64).sum::<u64>());
    }
    writeln!(out, "{total}")?;
    Ok(silo.shutdown().await?)
}
