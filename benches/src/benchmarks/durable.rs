//! Durable resident grains in a store on disk: bulk calls, sends, and one call at a time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use warpgrain::store::DiskStore;
use warpgrain::{DeviceData, Resident, ResidentOptions, Silo};

use super::stored::commit_one;
use crate::baselines::disk;
use crate::harness::{Laps, Latencies, Row, Setup};
use crate::load::{Account, Accounts, Deposit, Keys, Load, Payers, Workload};

/// The calls that wait for commits together. A commit then has nearly all grains.
pub const IN_FLIGHT: usize = 4 << 20;

pub async fn bulk(setup: &Setup) -> Result<Vec<Row>> {
    row("durable-bulk", setup, Accounts).await
}

/// A run lasts until the messages that its turns sent have run, and their changes are stored.
pub async fn sends(setup: &Setup) -> Result<Vec<Row>> {
    row("durable-sends", setup, Payers(setup.grains())).await
}

pub async fn bulk_rate(setup: &Setup) -> Result<f64> {
    rate(setup, Accounts).await
}

async fn row<W: Workload>(name: &str, setup: &Setup, workload: W) -> Result<Vec<Row>> {
    let record_bytes = <W::Grain as Resident>::Key::SIZE + W::Grain::SIZE;
    let baseline = disk::synced_bytes(setup).await? / record_bytes as f64;
    let rate = rate(setup, workload).await?;
    Ok(vec![Row::rate(name, rate, baseline, "synced bytes / the bytes of a key and state")])
}

async fn rate<W: Workload>(setup: &Setup, workload: W) -> Result<f64> {
    let directory = tempfile::tempdir()?;
    let silo = setup.silo().store(DiskStore::open(&directory)?);
    let silo = silo.resident_with::<W::Grain>(ResidentOptions::durable());
    let (setup, keys) = (&setup.with_in_flight(IN_FLIGHT), Keys::uniform(setup.grains()));
    Load::start_on(silo, setup, workload, keys).await?.bulk().await
}

pub async fn call(setup: &Setup) -> Result<Vec<Row>> {
    let grains: u64 = setup.size(30_000_000, 1000);
    let (count, limit) = (setup.size(2000, 20), Duration::from_secs(1));
    let directory = tempfile::tempdir()?;
    let store = Arc::new(DiskStore::open(&directory)?);
    let options = ResidentOptions::durable().capacity(grains as usize);
    let silo = setup.silo().store(store.clone()).resident_with::<Account>(options).start().await?;
    let threads = setup.threads as u64;
    let fill = |own: u64| {
        let keys = grains * own / threads..grains * (own + 1) / threads;
        tokio::spawn(deposit_in_each(silo.clone(), keys.collect(), IN_FLIGHT / setup.threads))
    };
    try_join_all((0..threads).map(fill)).await?.into_iter().collect::<Result<()>>()?;

    let commit = async |_| commit_one(&store).await.map(drop);
    let baseline = Latencies::measure(count, limit, commit).await?;
    let caller = tokio::spawn(async move {
        let (mut laps, mut totals) = (Laps::new(count, limit), HashMap::new());
        for tag in &mut laps {
            let key = fastrand::u64(..grains);
            silo.grain::<Account>(key).deposit(Deposit::tagged(tag)).await?.check(key, tag)?;
            *totals.entry(key).or_insert(1) += 1;
        }
        let (keys, expected): (Vec<_>, Vec<u64>) =
            totals.into_iter().map(|(key, total)| ((key, ()), total)).unzip();
        let found = silo.call_many(Account::TOTAL, &keys).await.into_result()?;
        ensure!(found == expected, "a deposit was lost or repeated");
        silo.shutdown().await?;
        Ok(laps.latencies())
    });
    Ok(vec![Row::latency("durable-call", caller.await??, baseline, "one small commit")])
}

async fn deposit_in_each(silo: Silo, keys: Vec<u64>, at_once: usize) -> Result<()> {
    for keys in keys.chunks(at_once) {
        let deposits: Vec<_> = keys.iter().map(|&key| (key, Deposit::tagged(key))).collect();
        let receipts = silo.call_many(Account::DEPOSIT, &deposits).await.into_result()?;
        keys.iter().zip(receipts).try_for_each(|(&key, receipt)| receipt.check(key, key))?;
    }
    Ok(())
}
