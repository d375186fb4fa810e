//! `call`, while another silo on the same device takes calls too.

use anyhow::Result;

use super::call::latencies;
use crate::harness::{Row, Setup};
use crate::load::{Accounts, Keys, Load};

/// The figure is that of the slower silo.
pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let start = || Load::start(setup, Accounts, Keys::uniform(setup.grains()));
    let baseline = latencies(start().await?).await?;
    let (first, second) = (start().await?, start().await?);
    let (first, second) = tokio::try_join!(latencies(first), latencies(second))?;
    let slower = if first.p99 > second.p99 { first } else { second };
    Ok(vec![Row::latency("beside-silo", slower, baseline, "call, in a silo alone")])
}
