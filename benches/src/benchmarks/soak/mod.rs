//! A mixed load for as long as asked, after which memory should be where it was.

mod grains;
mod loads;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tokio::task::JoinSet;
use warpgrain::Silo;
use warpgrain::store::DiskStore;

use crate::harness::{Row, Setup, device_memory, host_memory};

/// The run is reported in so many parts. The first two fill caches and tables, and are not judged.
const PARTS: u32 = 10;
const WARM_UP: u32 = 2;
const MIB: f64 = (1 << 20) as f64;

/// Runs one kind of traffic, and checks its replies, for as long as its pace says.
type Load = fn(Silo, Arc<Pace>) -> futures::future::BoxFuture<'static, Result<()>>;

/// Counts one load's rounds, and tells it when to end.
#[derive(Default)]
struct Pace {
    rounds: AtomicU64,
    ended: AtomicBool,
}

impl Pace {
    /// The number of the next round, from 1, if there is to be one.
    fn next(&self) -> Option<u64> {
        let is_first = self.rounds.load(Relaxed) == 0;
        (is_first || !self.ended.load(Relaxed)).then(|| self.rounds.fetch_add(1, Relaxed) + 1)
    }
}

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let directory = tempfile::tempdir()?;
    let silo = setup.silo().store(DiskStore::open(&directory)?).dashboard(0);
    let silo = grains::add_to(silo).start().await?;
    silo.bridge().catalog().register("double", grains::double::KERNEL)?;
    let mut tasks = JoinSet::new();
    let start = |&(name, load): &(&'static str, Load)| {
        let pace = Arc::new(Pace::default());
        let load = load(silo.clone(), pace.clone());
        tasks.spawn(async move { load.await.with_context(|| format!("the load `{name}`")) });
        (name, pace)
    };
    let paces: Vec<_> = loads::ALL.iter().map(start).collect();

    let (begun, mut levels) = (Instant::now(), Vec::new());
    for _ in 0..PARTS {
        tokio::select! {
            () = tokio::time::sleep(setup.size(setup.soak, Duration::from_secs(1)) / PARTS) => {}
            Some(ended) = tasks.join_next() => ended?.and_then(|()| bail!("a load ended early"))?,
        }
        let (host, device) = (host_memory()? / MIB, device_memory(&setup.bridge)? / MIB);
        let seconds = begun.elapsed().as_secs_f64();
        eprintln!("soak: {seconds:6.1} s, host {host:8.1} MiB, GPU {device:8.1} MiB");
        levels.push((host, device));
    }
    paces.iter().for_each(|(_, pace)| pace.ended.store(true, Relaxed));
    tasks.join_all().await.into_iter().collect::<Result<()>>()?;
    silo.settle().await?;
    let stats = silo.stats().await?;
    ensure!(stats.dropped + stats.undeliverable + stats.failed == 0, "lost messages: {stats:?}");
    silo.shutdown().await?;
    let rounds = paces.iter().map(|(name, pace)| format!("{name} {}", pace.rounds.load(Relaxed)));
    eprintln!("soak: rounds: {}", rounds.collect::<Vec<_>>().join(", "));

    let (first, last) = (levels[WARM_UP as usize - 1], levels[PARTS as usize - 1]);
    let row = |name, last, first| Row::new(name, last, "MiB", first, "at the start, once warm");
    let device = setup.on_gpu().then(|| row("soak-device", last.1, first.1));
    Ok([row("soak-host", last.0, first.0)].into_iter().chain(device).collect())
}
