//! Transfers between two accounts, which are refused without the money.

use std::collections::VecDeque;
use std::time::Instant;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use warpgrain::store::DiskStore;
use warpgrain::{DeviceData, ResidentOptions, Silo, SiloBuilder, resident, transaction};

use crate::harness::{Row, Setup};
use crate::load::{Keys, wrapping_sum};

/// A few transfers' worth, so that many are refused.
const FUNDS: u64 = 1000;

#[derive(DeviceData)]
pub struct Trader(u64);

impl Default for Trader {
    fn default() -> Self {
        Self(FUNDS)
    }
}

#[resident]
impl Trader {
    fn balance(&self) -> u64 {
        self.0
    }
}

/// Either reply is the tag, whose last byte is the amount.
#[transaction]
fn trade(from: &mut Trader, to: &mut Trader, tag: u32) -> Result<u32, u32> {
    let amount = u64::from(tag & 0xFF);
    from.0 = from.0.checked_sub(amount).ok_or(tag)?;
    to.0 += amount;
    Ok(tag)
}

pub fn with_traders(silo: SiloBuilder, options: ResidentOptions<Trader>) -> SiloBuilder {
    silo.resident_with(options).transaction(TRADE)
}

pub async fn uniform(setup: &Setup) -> Result<Vec<Row>> {
    beside_one_thread("transact", setup, Keys::uniform(setup.grains())).await
}

pub async fn zipf(setup: &Setup) -> Result<Vec<Row>> {
    let setup = &setup.with_in_flight(1 << 18);
    beside_one_thread("transact-zipf", setup, Keys::zipf(setup.grains(), 0.99)).await
}

pub async fn durable(setup: &Setup) -> Result<Vec<Row>> {
    let (baseline, directory) = (super::durable::bulk_rate(setup).await?, tempfile::tempdir()?);
    let silo = setup.silo().store(DiskStore::open(&directory)?);
    let silo = with_traders(silo, ResidentOptions::durable()).start().await?;
    let setup = &setup.with_in_flight(super::durable::IN_FLIGHT);
    let rate = rate(setup, &[silo], Keys::uniform(setup.grains())).await?;
    Ok(vec![Row::rate("transact-durable", rate, baseline, "durable-bulk")])
}

async fn beside_one_thread(name: &str, setup: &Setup, keys: Keys) -> Result<Vec<Row>> {
    let mut balances = foldhash::HashMap::<u64, u64>::default();
    let one_thread = async || {
        let (start, first) = (Instant::now(), fastrand::u64(..1 << 60));
        let count = 4 * u64::from(keys.grains);
        for ((from, to), tag) in (first..first + count).map(|number| order(&keys, number)) {
            let (from, amount) = (balances.entry(from).or_insert(FUNDS), u64::from(tag & 0xFF));
            if let Some(rest) = from.checked_sub(amount) {
                *from = rest;
                *balances.entry(to).or_insert(FUNDS) += amount;
            }
        }
        Ok(count as f64 / start.elapsed().as_secs_f64())
    };
    let baseline = setup.median(one_thread).await?;
    ensure!(
        balances.values().sum::<u64>() == FUNDS * balances.len() as u64,
        "the baseline lost money"
    );
    let silo = with_traders(setup.silo(), ResidentOptions::volatile()).start().await?;
    Ok(vec![Row::rate(
        name,
        rate(setup, &[silo], keys).await?,
        baseline,
        "one CPU thread on a hash map",
    )])
}

#[inline]
fn order(keys: &Keys, number: u64) -> ((u64, u64), u32) {
    let (from, to) = (keys.of(2 * number), keys.of(2 * number + 1));
    let to = if to == from { to ^ 1 } else { to };
    ((from.into(), to.into()), (number as u32).wrapping_mul(0x9E37_79B1).rotate_left(8))
}

/// Transfers a second, from a sender for each core, which take turns at the silos. It stops those.
pub async fn rate(setup: &Setup, silos: &[Silo], keys: Keys) -> Result<f64> {
    let all = Vec::from_iter((0..u64::from(keys.grains)).map(|key| (key, ())));
    // Each balance times its key, which every transfer changes by what its sender can tell.
    let audit = async || {
        let balances = silos[0].call_many(Trader::BALANCE, &all).await.into_result()?;
        ensure!(balances.iter().sum::<u64>() == FUNDS * all.len() as u64, "money was lost or made");
        Ok(wrapping_sum(balances.into_iter().zip(0..).map(|(balance, key)| balance * key)))
    };
    let mut checksum = audit().await?;
    let run = async || {
        let start = Instant::now();
        let spawn =
            |silo: &Silo| tokio::spawn(send(setup.clone(), silo.clone(), keys.clone(), start));
        let mut count = 0;
        for sent in try_join_all(silos.iter().cycle().take(setup.threads).map(spawn)).await? {
            let (own, moved) = sent?;
            (count, checksum) = (count + own, checksum.wrapping_add(moved));
        }
        Ok(count as f64 / start.elapsed().as_secs_f64())
    };
    let rate = setup.median(run).await?;
    ensure!(audit().await? == checksum, "the balances are not what the replies say");
    try_join_all(silos.iter().map(Silo::shutdown)).await?;
    Ok(rate)
}

/// Gives how many replies it has checked, and what they have added to the checksum.
async fn send(setup: Setup, silo: Silo, keys: Keys, start: Instant) -> Result<(u64, u64)> {
    let (first, batch) = (fastrand::u64(..1 << 60), setup.size(setup.batch, 64) as u64);
    let (mut next, mut moved, mut orders, mut in_flight) =
        (first, 0_u64, Vec::new(), VecDeque::new());
    loop {
        while in_flight.len() < setup.batches
            && (next == first || start.elapsed() < setup.run_time())
        {
            orders.clear();
            orders.extend((next..next + batch).map(|number| order(&keys, number)));
            in_flight.push_back((next, silo.transact_many(TRADE, &orders)));
            next += batch;
        }
        let Some((number, replies)) = in_flight.pop_front() else {
            return Ok((next - first, moved));
        };
        let replies = replies.await;
        ensure!(replies.len() as u64 == batch, "a bulk lost replies");
        for (number, reply) in (number..).zip(replies.iter()) {
            let (((from, to), tag), reply) = (order(&keys, number), reply?);
            ensure!(reply.unwrap_or_else(|tag| tag) == tag, "a reply is another transfer's");
            let amount = u64::from(tag & 0xFF) * u64::from(reply.is_ok());
            moved = moved.wrapping_add(to.wrapping_sub(from).wrapping_mul(amount));
        }
    }
}
