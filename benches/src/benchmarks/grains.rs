//! The memory that a live grain takes beyond its state, on the device and the host together.

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use warpgrain::{Bridge, DeviceData, ResidentOptions, Silo};

use crate::baselines;
use crate::harness::{Row, Setup, memory_in_use};
use crate::load::{Account, Deposit};

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let baseline = baselines::actix::bytes_each(setup).await?;
    let count = setup.size(if setup.on_gpu() { 100_000_000 } else { 10_000_000 }, 10_000);
    // A bridge of its own, since the run's keeps memory that earlier benchmarks have freed.
    let bridge = setup.bridge.context().cloned().map(Bridge::on_context).transpose()?;
    let setup = &Setup { bridge: bridge.unwrap_or_else(|| setup.bridge.clone()), ..setup.clone() };
    let before = memory_in_use(&setup.bridge)?;
    let silo = setup
        .silo()
        .resident_with::<Account>(ResidentOptions::volatile().capacity(count as usize))
        .start()
        .await?;
    for check in [false, true] {
        let threads = setup.threads as u64;
        let share = |part| {
            let keys = (part * count / threads, (part + 1) * count / threads);
            tokio::spawn(visit(silo.clone(), keys, setup.batch, check))
        };
        try_join_all((0..threads).map(share)).await?.into_iter().collect::<Result<()>>()?;
    }
    let each = (memory_in_use(&setup.bridge)? - before) / count as f64 - Account::SIZE as f64;
    silo.shutdown().await?;
    Ok(vec![Row::new("grains", each, "bytes", baseline, "an actix actor")])
}

/// Pays each grain its key, or checks that each still has it.
async fn visit(silo: Silo, (first, end): (u64, u64), batch: usize, check: bool) -> Result<()> {
    for from in (first..end).step_by(batch) {
        let keys = from..end.min(from + batch as u64);
        if check {
            let asks: Vec<_> = keys.clone().map(|key| (key, ())).collect();
            let totals = silo.call_many(Account::TOTAL, &asks).await.into_result()?;
            ensure!(totals.into_iter().eq(keys), "a grain from {from} on has lost its state");
        } else {
            let deposits: Vec<_> = keys.map(|key| (key, Deposit { amount: key, tag: 0 })).collect();
            silo.call_many(Account::DEPOSIT, &deposits).await.into_result()?;
        }
    }
    Ok(())
}
