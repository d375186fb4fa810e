//! Steps of a million agents that each move among their neighbours.

use std::time::Instant;

use anyhow::{Result, ensure};
use warpgrain_samples::circles::{self, Agent};

use crate::baselines;
use crate::harness::{Row, Setup};

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let first = circles::scattered(setup.size(1_000_000, 300), 1);
    let steps = setup.size(if setup.on_gpu() { 200 } else { 5 }, 2);
    let expected = baselines::circles::step(&first, setup.threads);
    let (baseline, of) = baselines::circles(setup, &first, &expected, steps)?;

    let silo = setup.silo().resident::<Agent>().start().await?;
    circles::place(&silo, &first).await?;
    silo.step(Agent::TICK).await?;
    baselines::circles::check(&circles::positions(&silo).await?, &expected)?;
    let start = Instant::now();
    let last = silo.steps(Agent::TICK, steps.into()).await?;
    let each = start.elapsed() / steps;
    ensure!(
        (last.steps(), last.grains()) == (steps.into(), first.len()),
        "some agents have missed a step"
    );
    let before = circles::positions(&silo).await?;
    silo.step(Agent::TICK).await?;
    baselines::circles::check(
        &circles::positions(&silo).await?,
        &baselines::circles::step(&before, setup.threads),
    )?;
    silo.shutdown().await?;
    Ok(vec![Row::new("circles", each.as_secs_f64() * 1e3, "ms", baseline.as_secs_f64() * 1e3, of)])
}
