//! The longest that a call waits while the CPU device saves millions of changed grains.

use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::FutureExt;
use warpgrain::store::DiskStore;
use warpgrain::{ResidentOptions, Silo};

use crate::harness::{Row, Setup, median};
use crate::load::{Account, Deposit};

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let (setup, directory, grains) =
        (setup.on_cpu()?, tempfile::tempdir()?, setup.size(4_500_000, 1000));
    let silo = setup
        .silo()
        .store(DiskStore::open(&directory)?)
        .checkpoint_every(Duration::from_secs(3600));
    let silo = silo.resident_with::<Account>(ResidentOptions::checkpointed()).start().await?;
    let deposits = Vec::from_iter((0..grains).map(|key| (key, Deposit::tagged(key))));
    let (mut saving, mut quiet) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        silo.call_many(Account::DEPOSIT, &deposits).await.into_result()?;
        let began = Instant::now();
        saving.push(longest_call(&silo, grains, async { Ok(silo.save().await?) }).await?);
        quiet.push(
            longest_call(&silo, grains, tokio::time::sleep(began.elapsed() / 2).map(Ok)).await?,
        );
    }
    silo.shutdown().await?;
    Ok(vec![Row::new(
        "cpu-checkpoint-stall",
        median(saving),
        "ms",
        median(quiet),
        "without a checkpoint",
    )])
}

/// In milliseconds, of those that are made one at a time until `end`.
async fn longest_call(
    silo: &Silo,
    grains: u64,
    end: impl Future<Output = Result<()>>,
) -> Result<f64> {
    let (mut end, mut longest) = (pin!(end), Duration::ZERO);
    loop {
        let (key, began) = (fastrand::u64(..grains), Instant::now());
        silo.grain::<Account>(key).deposit(Deposit::tagged(key)).await?.check(key, key)?;
        longest = longest.max(began.elapsed());
        if let Some(ended) = tokio::task::unconstrained(&mut end).now_or_never() {
            return ended.map(|()| 1e3 * longest.as_secs_f64());
        }
    }
}
