//! Single awaited calls to host grains, many in flight, from all cores.

use anyhow::{Result, ensure};

use super::host_call::HostAccount;
use crate::baselines;
use crate::harness::{Row, Setup};
use crate::load::{Keys, awaited_calls};

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let keys = Keys::uniform(setup.size(100_000, 100));
    let baseline = baselines::actix::asks_from_afar(setup, &keys).await?;
    let silo = setup.silo().grain::<HostAccount>().start().await?;
    let all = Vec::from_iter((0..keys.grains).map(|key| (u64::from(key), ())));
    let turns = async || -> Result<u64> {
        Ok(silo.call_many(HostAccount::TOTAL, &all).await.into_result()?.iter().sum())
    };
    ensure!(turns().await? == 0, "a new grain has taken a turn");
    let caller = || {
        let silo = silo.clone();
        move |key: u64, deposit| silo.grain::<HostAccount>(key).deposit(deposit)
    };
    let (ours, answered) = awaited_calls(setup, &keys, caller).await?;
    ensure!(turns().await? == answered, "the grains took other turns than were answered");
    silo.shutdown().await?;
    Ok(vec![Row::rate("host-awaited", ours, baseline, "actix, callers on other threads")])
}
