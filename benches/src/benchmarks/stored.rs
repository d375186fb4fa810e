//! Resident grains in a store on disk, in the temporary directory.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use warpgrain::ResidentOptions;
use warpgrain::store::{Commit, DiskStore, Expect, Store};

use super::{awaited, bulk};
use crate::harness::{Row, Setup};
use crate::load::{Account, Accounts, Keys, Load};

/// `bulk`, with a checkpoint each second.
pub async fn checkpointed(setup: &Setup) -> Result<Vec<Row>> {
    let baseline = bulk::rate(setup).await?;
    let directory = tempfile::tempdir()?;
    let store = Arc::new(DiskStore::open(&directory)?);
    let mut load = start(setup, &store, ResidentOptions::checkpointed()).await?;
    // Each run has a whole period in it, or the median would be a run without a checkpoint.
    load.run_time = setup.size(Duration::from_secs(1), setup.run_time());
    let (begun, before) = (Instant::now(), commit_one(&store).await?);
    let rate = load.bulk().await?;
    let (seconds, taken) = (begun.elapsed().as_secs(), commit_one(&store).await? - before - 1);
    ensure!(setup.smoke || taken + 1 >= seconds, "{seconds} s had only {taken} checkpoints");
    Ok(vec![Row::rate("checkpointed", rate, baseline, "bulk")])
}

/// `awaited`, where each reply waits until its change is on the disk.
pub async fn durable(setup: &Setup) -> Result<Vec<Row>> {
    let directory = tempfile::tempdir()?;
    let store = Arc::new(DiskStore::open(&directory)?);
    let one_by_one = async || {
        let (start, mut count) = (Instant::now(), 0.0);
        while start.elapsed() < setup.run_time() / 2 {
            commit_one(&store).await?;
            count += 1.0;
        }
        Ok(count / start.elapsed().as_secs_f64())
    };
    let baseline = setup.median(one_by_one).await?;
    let load = start(setup, &store, ResidentOptions::durable()).await?;
    let rate = load.rate(awaited::send_calls).await?;
    Ok(vec![Row::new("durable", rate / 1e3, "k/s", baseline / 1e3, "a commit for each call")])
}

async fn start(
    setup: &Setup,
    store: &Arc<DiskStore>,
    options: ResidentOptions<Account>,
) -> Result<Load<Accounts>> {
    let silo = setup.silo().store(store.clone()).resident_with(options);
    Load::start_on(silo, setup, Accounts, Keys::uniform(setup.grains())).await
}

/// Commits one small record, and gives how many commits the store has had: its tags count them.
pub async fn commit_one(store: &DiskStore) -> Result<u64> {
    let commit = Commit::new().put("probe", b"", [0; 16], Expect::Any);
    Ok(store.commit(commit).await.context("the store takes no commit")?.0)
}
