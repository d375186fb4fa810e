//! Where a CPU wins: bulk calls beside a hash map for each core, whose keys are already routed to it.

use std::sync::Arc;

use anyhow::{Result, ensure};
use warpgrain::{DeviceData, Method, Turn, device, resident};

use super::bulk;
use crate::baselines;
use crate::harness::{Row, Setup, Sweep};
use crate::load::{Accounts, Deposit, Keys, Load, Workload};

const BASELINE: &str = "a hash map for each core";

pub async fn small(setup: &Setup) -> Result<Vec<Row>> {
    let baseline = baselines::maps(setup, setup.grains(), deposit).await?;
    Ok(vec![Row::rate("maps", bulk::rate(setup).await?, baseline, BASELINE)])
}

pub async fn large(setup: &Setup) -> Result<Vec<Row>> {
    let grains = 32 * setup.grains();
    let baseline = baselines::maps(setup, grains, deposit).await?;
    let rate = Load::start(setup, Accounts, Keys::uniform(grains)).await?.bulk().await?;
    Ok(vec![Row::rate("maps-large", rate, baseline, BASELINE)])
}

#[inline]
fn deposit(total: &mut u64, key: u64, tag: u64) -> bool {
    std::hint::black_box(Deposit::tagged(tag).pay_into(total, key)).check(key, tag).is_ok()
}

/// Both rates, as the grains and the work in a turn grow.
pub async fn by_grains_and_work(setup: &Setup) -> Result<Vec<Row>> {
    const SWEEP: Sweep = Sweep {
        name: "maps-by-work",
        title: "Bulk calls ÷ a hash map for each core",
        varied: "grains",
    };
    let (setup, mut rows) = (&setup.brief(), Vec::new());
    for (line, rounds) in
        [("a few operations", 0), ("100 operations", 33), ("1,000 operations", 333)]
    {
        let work = Stirring::new(rounds);
        for grains in
            setup.size(&[100_000, 1_000_000, 4_000_000, 16_000_000][..], &[1 << 6, 1 << 8])
        {
            let turn = |turns: &mut u64, key, tag| {
                *turns += 1;
                work.check(key as u32, tag, &[key, stir(tag % SEEDS, rounds)]).is_ok()
            };
            let baseline = baselines::maps(setup, *grains, turn).await?;
            let rate =
                Load::start(setup, work.clone(), Keys::uniform(*grains)).await?.bulk().await?;
            rows.push(SWEEP.ratio(line, (rounds, *grains), rate, (baseline, BASELINE)));
        }
    }
    Ok(rows)
}

const SEEDS: u64 = 1024;

/// Three integer operations a round, each of which needs the one before.
#[device]
#[inline]
fn stir(seed: u64, rounds: u32) -> u64 {
    let mut bits = seed as u32;
    for _ in 0..rounds {
        bits = (bits ^ bits >> 15).wrapping_mul(0x2C1B_3C6D);
    }
    bits as u64
}

#[derive(Default, DeviceData)]
struct Stirrer {
    turns: u64,
}

#[resident]
impl Stirrer {
    fn stir(&mut self, order: [u64; 2], turn: &mut Turn) -> [u64; 2] {
        self.turns += 1;
        [turn.key(), stir(order[0], order[1] as u32)]
    }

    fn turns(&self) -> u64 {
        self.turns
    }
}

/// A number of rounds, and what they make of each seed.
#[derive(Clone)]
struct Stirring(u32, Arc<[u64; SEEDS as usize]>);

impl Stirring {
    fn new(rounds: u32) -> Self {
        Self(rounds, Arc::new(std::array::from_fn(|seed| stir(seed as u64, rounds))))
    }
}

impl Workload for Stirring {
    type Grain = Stirrer;
    type Argument = [u64; 2];
    type Reply = [u64; 2];
    const METHOD: Method<Stirrer, [u64; 2], [u64; 2]> = Stirrer::STIR;
    const TURNS: Method<Stirrer, (), u64> = Stirrer::TURNS;

    #[inline]
    fn key(&self, grain: u32) -> u64 {
        grain.into()
    }

    #[inline]
    fn argument(&self, tag: u64) -> [u64; 2] {
        [tag % SEEDS, self.0.into()]
    }

    #[inline]
    fn check(&self, grain: u32, tag: u64, reply: &[u64; 2]) -> Result<()> {
        ensure!(
            *reply == [grain.into(), self.1[(tag % SEEDS) as usize]],
            "grain {grain} gave a wrong reply"
        );
        Ok(())
    }
}
