//! The memory of a durable host grain, and of a reminder.
//!
//! An earlier silo fills the store, so that the store's own memory is not counted.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use warpgrain::store::MemoryStore;
use warpgrain::testing::VirtualClock;
use warpgrain::{Context, Schedule, grain};

use crate::baselines;
use crate::harness::{Row, Setup, allocated, host_memory};

#[derive(Default)]
struct Pair([u64; 2]);

#[grain(durable = 0)]
impl Pair {
    fn sum(&self) -> u64 {
        self.0[0] + self.0[1]
    }
}

/// Adds its key to a sum that all share.
struct Sleeper(Arc<AtomicU64>);

#[grain]
impl Sleeper {
    fn wake(&self, cx: &Context<Self>) {
        self.0.fetch_add(*cx.key(), Relaxed);
    }
}

/// With its state of 16 bytes, after some turns.
pub async fn grains(setup: &Setup) -> Result<Vec<Row>> {
    let baseline = baselines::actix::bytes_each(setup).await?;
    let (store, count) = (MemoryStore::new(), setup.size(50_000_u64, 100));
    let start = || setup.silo().store(store.clone()).grain::<Pair>().start();
    let earlier = start().await?;
    earlier.stored::<Pair>().load((0..count).map(|key| (key, [key, 1]))).await?;
    earlier.shutdown().await?;

    let (silo, before) = (start().await?, host_memory()?);
    for _ in 0..4 {
        let ask = async |key| {
            ensure!(silo.grain::<Pair>(key).sum().await? == key + 1, "{key} has lost its state");
            Ok(())
        };
        stream::iter(0..count).map(ask).buffer_unordered(256).try_collect::<()>().await?;
    }
    let each = (host_memory()? - before) / count as f64;
    silo.shutdown().await?;
    Ok(vec![Row::new("host-grains", each, "bytes", baseline, "an actix actor")])
}

pub async fn reminders(setup: &Setup) -> Result<Vec<Row>> {
    let (count, minute) = (setup.size(30_000, 100), Duration::from_secs(60));
    let (baseline, of) = (sleeping_task(count).await?, "a sleeping tokio task");
    let (near, far) =
        (reminder(setup, count, minute).await?, reminder(setup, count, 1440 * minute).await?);
    Ok(vec![
        Row::new("reminders", near, "bytes", baseline, of),
        Row::new("reminders-far", far, "bytes", baseline, of),
    ])
}

/// What each of so many reminders that are due after `delay` adds to a silo that starts.
async fn reminder(setup: &Setup, count: u64, delay: Duration) -> Result<f64> {
    let (store, clock, woken) = (MemoryStore::new(), VirtualClock::new(), Arc::default());
    let start = async || {
        let (before, woken) = (allocated()?, Arc::clone(&woken));
        let silo = setup.silo().store(store.clone()).clock(clock.clone());
        let silo = silo.grain_with(move |_: &u64| Sleeper(Arc::clone(&woken))).start().await?;
        silo.settle().await?;
        anyhow::Ok((silo, allocated_since(before)?))
    };
    // Both live to the end, so that nothing of theirs is freed meanwhile. The first also fills caches.
    let (first, _) = start().await?;
    first.shutdown().await?;
    tokio::time::sleep(Duration::from_millis(50)).await;
    let (earlier, without) = start().await?;
    let set = |key| earlier.remind(Sleeper::WAKE, key, Schedule::after(delay));
    stream::iter(0..count).map(set).buffer_unordered(256).try_collect::<()>().await?;
    earlier.shutdown().await?;
    // Its threads end in the background.
    tokio::time::sleep(Duration::from_millis(50)).await;

    let (silo, with) = start().await?;
    clock.advance(delay).await;
    ensure!(woken.load(Relaxed) == (0..count).sum::<u64>(), "a tick was lost or repeated");
    silo.shutdown().await?;
    Ok((with - without) / count as f64)
}

async fn sleeping_task(count: u64) -> Result<f64> {
    let before = allocated()?;
    let sleep = |_| tokio::spawn(tokio::time::sleep(Duration::from_secs(3600))).abort_handle();
    let tasks = Vec::from_iter((0..count).map(sleep));
    let each = allocated_since(before)? / count as f64;
    tasks.iter().for_each(|task| task.abort());
    Ok(each)
}

fn allocated_since(before: u32) -> Result<f64> {
    Ok(allocated()?.wrapping_sub(before).cast_signed().into())
}
