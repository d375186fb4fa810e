//! Single awaited calls, many in flight, from all cores.

use std::time::Instant;

use anyhow::Result;

use crate::baselines;
use crate::harness::{Row, Setup};
use crate::load::{Account, Accounts, Keys, Load, send_awaited};

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    measure("awaited", setup).await
}

/// The same on the CPU device, whichever device the run has.
pub async fn on_cpu(setup: &Setup) -> Result<Vec<Row>> {
    measure("cpu-awaited", &setup.on_cpu()?).await
}

async fn measure(name: &str, setup: &Setup) -> Result<Vec<Row>> {
    let baseline = baselines::actix::asks(setup).await?;
    let load = Load::start(setup, Accounts, Keys::uniform(setup.grains())).await?;
    Ok(vec![Row::rate(name, load.rate(send_calls).await?, baseline, "asks on actix alone")])
}

pub async fn send_calls(load: Load<Accounts>, first: u64, end: Instant) -> Result<u64> {
    let Load { setup, silo, keys, .. } = load;
    let call = move |key: u64, deposit| silo.grain::<Account>(key).deposit(deposit);
    send_awaited(call, keys, setup.size(setup.calls, 32), (first, end)).await
}
