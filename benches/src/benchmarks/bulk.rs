//! Batches from all cores, host to grain to host.

use anyhow::Result;
use tokio::sync::OnceCell;

use crate::baselines;
use crate::harness::{Row, Setup};
use crate::load::{Accounts, Keys, Load};

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let (baseline, of) = baselines::link(setup).await?;
    Ok(vec![Row::rate("bulk", rate(setup).await?, baseline, of)])
}

/// The same on the CPU device, whichever device the run has.
pub async fn on_cpu(setup: &Setup) -> Result<Vec<Row>> {
    let baseline = baselines::actix::asks(setup).await?;
    Ok(vec![Row::rate("cpu-bulk", rate(&setup.on_cpu()?).await?, baseline, "asks on actix alone")])
}

/// The rate, which other benchmarks take as their baseline. A run measures it once for a device.
pub async fn rate(setup: &Setup) -> Result<f64> {
    static RATES: [OnceCell<f64>; 2] = [const { OnceCell::const_new() }; 2];
    let measure =
        async || Load::start(setup, Accounts, Keys::uniform(setup.grains())).await?.bulk().await;
    RATES[usize::from(setup.on_gpu())].get_or_try_init(measure).await.copied()
}
