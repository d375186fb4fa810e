//! The time from a new process's start to its first reply, with a cold kernel cache and a warm one.

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use warpgrain::{Bridge, Device, Silo};

use super::shapes::{self, Plain};
use crate::harness::{Row, Setup, median};

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let ordinal = setup.bridge.context().map(|context| context.ordinal());
    let (device, cache) = (ordinal.map_or(Device::Cpu, Device::Gpu), tempfile::tempdir()?);
    let (cold_open, cold) = child(device, cache.path())?;
    let warm = (0..setup.size(3, 1)).map(|_| child(device, cache.path()));
    let (warm_open, warm) = warm.collect::<Result<_>>()?;
    let of = "opening the device alone";
    Ok(vec![
        Row::new("start-cold", cold, "ms", cold_open, of),
        Row::new("start-warm", median(warm), "ms", median(warm_open), of),
    ])
}

/// What [`once`] prints in a process of its own.
fn child(device: Device, cache: &Path) -> Result<(f64, f64)> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["--start-once", "--device", &device.to_string()]);
    // NVRTC has a cache of its own, which would keep a cold start from being one.
    command.env("CUDA_CACHE_DISABLE", "1");
    let output = command.env("WARPGRAIN_CACHE_DIR", cache).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the new process ended with {}", output.status);
    serde_json::from_slice(&output.stdout).context("the new process gave no times")
}

/// Prints the milliseconds until the device is open, and until the first reply.
pub fn once(device: Device) -> Result<()> {
    let start = Instant::now();
    let millis = || start.elapsed().as_secs_f64() * 1e3;
    let (bridge, open) = (Bridge::new(device)?, millis());
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let silo = Silo::builder().bridge(bridge).resident::<Plain>().start().await?;
        shapes::check(1, 5, silo.grain::<Plain>(1).absorb([2, 3]).await?)?;
        println!("{}", serde_json::to_string(&(open, millis()))?);
        Ok(silo.shutdown().await?)
    })
}
