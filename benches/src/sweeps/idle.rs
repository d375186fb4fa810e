//! What a silo with live grains and no traffic takes of the CPU and the GPU.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::traffic::Traffic;
use crate::harness::{Row, Setup};

/// Longer than the synchronisation of a GPU that runs nothing.
const HELD_UP: Duration = Duration::from_micros(300);

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let (traffic, time) = (Traffic::plain(setup).await?, setup.run_time());
    let use_of_both = async |time| {
        let cpu = cpu_percent(time).await?;
        anyhow::Ok((cpu, gpu_percent(setup, time).await?))
    };
    let (busy, sent) = futures::join!(use_of_both(time), traffic.run(1, 2 * time));
    sent?;
    sleep(time).await;
    let (busy, idle) = (busy?, use_of_both(4 * time).await?);
    traffic.stop().await?;

    let of = "while one thread sends bulk calls";
    let gpu = idle.1.zip(busy.1).map(|(idle, busy)| Row::new("idle-gpu", idle, "%", busy, of));
    Ok([Row::new("idle-cpu", idle.0, "%", busy.0, of)].into_iter().chain(gpu).collect())
}

/// The whole process's use of the CPU, in percent of one core.
async fn cpu_percent(time: Duration) -> Result<f64> {
    // SAFETY: this is C's signature on Unix, and any thread may call it.
    unsafe extern "C" {
        safe fn clock() -> std::ffi::c_long;
    }
    ensure!(cfg!(unix), "this needs Unix, where `clock` counts microseconds on the CPU");
    let (start, before) = (Instant::now(), clock());
    sleep(time).await;
    Ok((clock() - before) as f64 / start.elapsed().as_secs_f64() / 1e4)
}

/// The share of random moments at which the process has a kernel running, which a synchronisation
/// then waits for. The driver's own figure would count other processes too.
async fn gpu_percent(setup: &Setup, time: Duration) -> Result<Option<f64>> {
    let Some(context) = setup.bridge.context() else { return Ok(None) };
    let (end, mut looks, mut held_up) = (Instant::now() + time, 0_u32, 0_u32);
    while looks == 0 || Instant::now() < end {
        sleep(Duration::from_micros(fastrand::u64(..8000))).await;
        let start = Instant::now();
        context.synchronize()?;
        (looks, held_up) = (looks + 1, held_up + u32::from(start.elapsed() > HELD_UP));
    }
    Ok(Some(100.0 * f64::from(held_up) / f64::from(looks)))
}
