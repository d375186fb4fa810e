//! One durable host grain in a store on disk, with 1,000 callers that each await one call at a time.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use warpgrain::store::DiskStore;
use warpgrain::{Silo, grain};

use crate::harness::{Row, Setup};

#[derive(Default)]
struct Counter(u64);

#[grain(durable = 0)]
impl Counter {
    fn count(&mut self) -> u64 {
        self.0 += 1;
        self.0
    }
}

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let directory = tempfile::tempdir()?;
    let store = Arc::new(DiskStore::open(&directory)?);
    let silo = setup.silo().store(store).grain::<Counter>().start().await?;
    let mut counted = 0;
    let baseline = setup.median(async || rate(setup, &silo, 1, &mut counted).await).await?;
    let callers = setup.size(1000, 10);
    let ours = setup.median(async || rate(setup, &silo, callers, &mut counted).await).await?;
    ensure!(silo.stored::<Counter>().peek(1).await? == Some(counted), "a turn is not stored");
    silo.shutdown().await?;
    let of = "one caller, and so a commit for each turn";
    Ok(vec![Row::new("host-hot", ours / 1e3, "k/s", baseline / 1e3, of)])
}

/// Turns a second. Each number after `counted` must be the reply of one call.
async fn rate(setup: &Setup, silo: &Silo, callers: usize, counted: &mut u64) -> Result<f64> {
    let (start, time) = (Instant::now(), setup.run_time() / 2);
    let caller = |_| {
        let counter = silo.clone().grain::<Counter>(1);
        tokio::spawn(async move {
            let mut replies = Vec::new();
            while replies.is_empty() || start.elapsed() < time {
                replies.push(counter.count().await?);
            }
            Ok(replies)
        })
    };
    let replies = try_join_all((0..callers).map(caller)).await?;
    let seconds = start.elapsed().as_secs_f64();
    let mut replies = replies.into_iter().collect::<Result<Vec<_>>>()?.concat();
    replies.sort_unstable();
    let (first, count) = (*counted + 1, replies.len() as u64);
    ensure!(replies.into_iter().eq(first..first + count), "a turn was lost or repeated");
    *counted += count;
    Ok(count as f64 / seconds)
}
