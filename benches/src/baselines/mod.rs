//! What the same machine does without warpgrain.

pub mod actix;
pub mod circles;
mod cpu;
pub mod disk;
mod gpu;
#[cfg(unix)]
pub mod grpc;
pub mod nexmark;
mod ping;

use std::time::{Duration, Instant};

pub use cpu::maps;

use crate::harness::{Latencies, Setup};

/// A baseline's figure, and its name.
pub type Named<T> = anyhow::Result<(T, &'static str)>;

/// One message to a poller and back.
pub fn echo(setup: &Setup) -> Named<Latencies> {
    Ok(match gpu::Bare::on(setup)? {
        Some(gpu) => (gpu.echo()?, "bare mapped-memory echo"),
        None => (cpu::fan_out(setup, 1)?, "bare echo from a spinning thread"),
    })
}

/// One message to many pollers, until the host knows that all have seen it.
pub fn broadcast(setup: &Setup, subscribers: u32) -> Named<Latencies> {
    Ok(match gpu::Bare::on(setup)? {
        Some(gpu) => (gpu.broadcast(subscribers)?, "bare kernel, a block a subscriber"),
        None => (cpu::fan_out(setup, subscribers)?, "bare loop on a spinning thread"),
    })
}

/// How many 32-byte messages a second a plain copy carries to the device.
pub async fn link(setup: &Setup) -> Named<f64> {
    Ok(match gpu::Bare::on(setup)? {
        Some(gpu) => (gpu.bandwidth().await? / 32.0, "pinned copy bandwidth / 32 bytes"),
        None => (cpu::bandwidth(setup).await? / 32.0, "memory copy bandwidth / 32 bytes"),
    })
}

/// Updates a second to random ones of `states` 32-byte states.
pub async fn scatter(setup: &Setup, states: u32) -> Named<f64> {
    Ok(match gpu::Bare::on(setup)? {
        Some(gpu) => (gpu.scatter(states).await?, "bare random 32-byte updates"),
        None => (cpu::scatter(setup, states).await?, "bare random 32-byte updates, all cores"),
    })
}

/// The mean time of so many steps of `circles`, whose first must give the `expected` positions.
pub fn circles(
    setup: &Setup,
    first: &[[f32; 3]],
    expected: &[[f32; 3]],
    steps: u32,
) -> Named<Duration> {
    if let Some(gpu) = gpu::Bare::on(setup)? {
        return Ok((gpu.circles(first, expected, steps)?, "plain kernels"));
    }
    let start = Instant::now();
    std::hint::black_box(
        (0..steps).fold(expected.to_vec(), |before, _| circles::step(&before, setup.threads)),
    );
    Ok((start.elapsed() / steps, "a plain loop on all cores"))
}
