//! Steps in which 1,000 grains each wake another and rest, among 10 million.

use std::time::Instant;

use anyhow::{Result, ensure};
use warpgrain::{DeviceData, Turn, resident};

use crate::harness::{Row, Setup};

/// A token's stride, which is prime to the numbers of grains. So no two tokens meet.
const STRIDE: u64 = 7_654_321;

#[derive(Default, DeviceData)]
struct Sleeper {
    awake: bool,
}

#[resident(active = awake)]
impl Sleeper {
    fn tick(&mut self, _step: u64, grains: u64, turn: &mut Turn) {
        self.awake = false;
        turn.send(Sleeper::WAKE, (turn.key() + STRIDE) % grains, ());
    }

    fn wake(&mut self) {
        self.awake = true;
    }

    fn is_awake(&self) -> bool {
        self.awake
    }
}

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let (all, active) = setup.size((10_000_000, 1000), (1000, 10));
    let (ours, baseline) =
        (micros(setup, all, active).await?, micros(setup, active, active).await?);
    Ok(vec![Row::new("step-active", ours, "us", baseline, "the same without the grains that rest")])
}

/// The mean time of a step.
async fn micros(setup: &Setup, grains: u64, active: u64) -> Result<f64> {
    let (silo, steps) = (setup.silo().resident::<Sleeper>().start().await?, setup.size(1000, 3));
    silo.load((0..grains).map(|key| (key, Sleeper { awake: key % (grains / active) == 0 })))
        .await?;
    let mut tokens = Vec::from_iter((0..active).map(|token| (token * (grains / active), ())));
    let run = async || {
        let start = Instant::now();
        let last = silo.steps_with(Sleeper::TICK, grains, steps).await?;
        let each = start.elapsed().as_secs_f64() * 1e6 / steps as f64;
        tokens.iter_mut().for_each(|token| token.0 = (token.0 + steps * STRIDE) % grains);
        let awake = silo.call_many(Sleeper::IS_AWAKE, &tokens).await.into_result()?;
        ensure!(
            last.grains() == tokens.len() && awake.into_iter().all(|it| it),
            "a token has gone astray"
        );
        Ok(each)
    };
    let each = setup.median(run).await?;
    silo.shutdown().await?;
    Ok(each)
}
