//! The rate of bulk calls, as threads, grains, states, messages and grain types grow.

use std::slice;

use anyhow::Result;
use futures::future::try_join_all;

use super::shapes::{LARGER_STATES, MESSAGES, PLAIN, Shape, TYPES};
use super::traffic::Traffic;
use crate::harness::{Row, Setup, Sweep};

pub async fn threads(setup: &Setup) -> Result<Vec<Row>> {
    const SWEEP: Sweep =
        Sweep { name: "threads", title: "Bulk calls, by host threads", varied: "threads" };
    let (traffic, mut points) = (Traffic::plain(setup).await?, Vec::new());
    for threads in [1, 2, 4, 8, 16].into_iter().filter(|&threads| threads <= setup.threads) {
        points.push((threads as f64, traffic.rate(threads).await?));
    }
    traffic.stop().await?;
    Ok(SWEEP.rates(&points))
}

pub async fn grain_counts(setup: &Setup) -> Result<Vec<Row>> {
    const SWEEP: Sweep =
        Sweep { name: "grain-counts", title: "Bulk calls, by live grains", varied: "grains" };
    let (mut traffic, mut points) = (Traffic::start(setup, PLAIN).await?, Vec::new());
    for power in setup.size(3..=if setup.on_gpu() { 8 } else { 7 }, 1..=2) {
        let grains = 10_u32.pow(power);
        traffic = traffic.grown_to(grains).await?;
        points.push((grains.into(), traffic.rate(setup.threads).await?));
    }
    traffic.stop().await?;
    Ok(SWEEP.rates(&points))
}

pub async fn state_sizes(setup: &Setup) -> Result<Vec<Row>> {
    const SWEEP: Sweep =
        Sweep { name: "state-sizes", title: "Bulk calls, by a state's size", varied: "bytes" };
    let all = PLAIN.iter().chain(LARGER_STATES);
    let programs = all.map(|shape| (shape.state_bytes, slice::from_ref(shape))).collect();
    // The largest states then take a gigabyte.
    Ok(SWEEP.rates(&rates(setup, programs, setup.grains() / 4).await?))
}

pub async fn message_sizes(setup: &Setup) -> Result<Vec<Row>> {
    const SWEEP: Sweep =
        Sweep { name: "message-sizes", title: "Bulk calls, by a message's size", varied: "bytes" };
    let programs = MESSAGES.iter().map(|shape| (shape.message_bytes, slice::from_ref(shape)));
    Ok(SWEEP.rates(&rates(setup, programs.collect(), setup.grains()).await?))
}

pub async fn grain_types(setup: &Setup) -> Result<Vec<Row>> {
    const SWEEP: Sweep =
        Sweep { name: "grain-types", title: "Bulk calls, by grain types", varied: "types" };
    let counts = setup.size(vec![1, 4, 16, TYPES.len()], vec![1, 2]);
    let programs = counts.iter().map(|&count| (count, &TYPES[..count])).collect();
    Ok(SWEEP.rates(&rates(setup, programs, setup.grains()).await?))
}

/// The rate of a silo for each program, with `grains` grains among its types.
async fn rates(
    setup: &Setup,
    mut programs: Vec<(usize, &'static [Shape])>,
    grains: u32,
) -> Result<Vec<(f64, f64)>> {
    if setup.smoke && setup.on_gpu() {
        // Compiling is nearly all of a smoke run.
        programs.drain(..programs.len() - 1);
    }
    // The kernels compile side by side. A silo that waits its turn is idle.
    let silos = try_join_all(programs.iter().map(|(_, shapes)| Traffic::start(setup, shapes)));
    let mut points = Vec::new();
    for ((size, shapes), traffic) in programs.iter().zip(silos.await?) {
        let traffic = traffic.grown_to(grains / shapes.len() as u32).await?;
        points.push((*size as f64, traffic.rate(setup.threads).await?));
        traffic.stop().await?;
    }
    Ok(points)
}
