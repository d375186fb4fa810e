//! Bulk calls with room for a quarter of the states on the device.

use anyhow::Result;
use warpgrain::{DeviceData, Method, ResidentOptions, Turn, resident};

use super::bulk;
use crate::harness::{Row, Setup};
use crate::load::{Accounts, Deposit, Keys, Load, Receipt, Workload};

pub async fn uniform(setup: &Setup) -> Result<Vec<Row>> {
    let (baseline, small) = (bulk::rate(setup).await?, Keys::uniform(setup.grains()));
    let mut rows = vec![Row::rate("paged", rate(setup, Accounts, small).await?, baseline, "bulk")];
    // How much of the host's memory the device reaches decides how often it must look a page up.
    for (name, far_bytes) in [("paged/64MiB", 64_u64 << 20), ("paged/4GiB", 4 << 30)] {
        let grains = setup.size((far_bytes / Ledger::SIZE as u64 / 3 * 4) as u32, setup.grains());
        if setup.on_gpu() {
            rows.push(Row::rate(
                name,
                rate(setup, Ledgers, Keys::uniform(grains)).await?,
                baseline,
                "bulk",
            ));
        }
    }
    Ok(rows)
}

pub async fn zipf(setup: &Setup) -> Result<Vec<Row>> {
    let (baseline, keys) = (bulk::rate(setup).await?, Keys::zipf(setup.grains(), 0.99));
    Ok(vec![Row::rate("paged-zipf", rate(setup, Accounts, keys).await?, baseline, "bulk")])
}

async fn rate<W: Workload>(setup: &Setup, workload: W, keys: Keys) -> Result<f64> {
    let grains = keys.grains as usize;
    let options =
        ResidentOptions::<W::Grain>::volatile().capacity(grains).device_capacity(grains / 4);
    Load::start_on(setup.silo().resident_with(options), setup, workload, keys).await?.bulk().await
}

/// An account of 128 bytes, whose turns write both its ends.
#[derive(Default, DeviceData)]
struct Ledger {
    total: u64,
    tags: [u64; 15],
}

#[resident]
impl Ledger {
    fn deposit(&mut self, deposit: Deposit, turn: &mut Turn) -> Receipt {
        self.tags[14] = deposit.tag;
        deposit.pay_into(&mut self.total, turn.key())
    }

    fn total(&self) -> u64 {
        self.total
    }
}

#[derive(Clone)]
struct Ledgers;

impl Workload for Ledgers {
    type Grain = Ledger;
    type Argument = Deposit;
    type Reply = Receipt;
    const METHOD: Method<Ledger, Deposit, Receipt> = Ledger::DEPOSIT;
    const TURNS: Method<Ledger, (), u64> = Ledger::TOTAL;

    #[inline]
    fn key(&self, grain: u32) -> u64 {
        grain.into()
    }

    #[inline]
    fn argument(&self, tag: u64) -> Deposit {
        Deposit::tagged(tag)
    }

    #[inline]
    fn check(&self, grain: u32, tag: u64, receipt: &Receipt) -> Result<()> {
        receipt.check(grain.into(), tag)
    }
}
