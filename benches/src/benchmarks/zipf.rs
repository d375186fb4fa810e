//! `bulk` with keys drawn Zipf 0.99, so that one grain takes about 6% of the messages.

use anyhow::Result;

use super::bulk;
use crate::harness::{Row, Setup};
use crate::load::{Accounts, Keys, Load};

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let baseline = bulk::rate(setup).await?;
    let load = Load::start(setup, Accounts, Keys::zipf(setup.grains(), 0.99)).await?;
    Ok(vec![Row::rate("zipf", load.bulk().await?, baseline, "bulk")])
}
