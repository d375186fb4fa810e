//! `bulk`, in which each turn sends a number to one of 16 grains that add them.

use anyhow::{Result, ensure};
use warpgrain::{DeviceData, Method, Silo, Turn, resident};

use crate::harness::{Row, Setup};
use crate::load::{Deposit, Keys, Load, Receipt, Workload};

const TILLS: u64 = 16;

#[derive(Default, DeviceData)]
struct Shopper(u64);

#[resident]
impl Shopper {
    fn pay(&mut self, deposit: Deposit, turn: &mut Turn) -> Receipt {
        turn.send(Till::ADD, turn.key() % TILLS, deposit.amount);
        deposit.pay_into(&mut self.0, turn.key())
    }

    fn paid(&self) -> u64 {
        self.0
    }
}

#[derive(Default, DeviceData)]
struct Till(u64);

#[resident]
impl Till {
    #[combine(sum)]
    fn add(&mut self, amount: u64) {
        self.0 += amount;
    }

    fn sum(&self) -> u64 {
        self.0
    }
}

#[derive(Clone)]
struct Shoppers;

impl Workload for Shoppers {
    type Grain = Shopper;
    type Argument = Deposit;
    type Reply = Receipt;
    const METHOD: Method<Shopper, Deposit, Receipt> = Shopper::PAY;
    const TURNS: Method<Shopper, (), u64> = Shopper::PAID;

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

    async fn sends_arrived(&self, silo: &Silo, _: u64) -> Result<()> {
        Ok(silo.settle().await?)
    }

    async fn audit_sends(&self, silo: &Silo, all: &[(u64, ())]) -> Result<()> {
        let paid = silo.call_many(Shopper::PAID, all).await.into_result()?;
        for till in 0..TILLS {
            let expected: u64 = paid.iter().skip(till as usize).step_by(TILLS as usize).sum();
            ensure!(
                silo.grain::<Till>(till).sum().await? == expected,
                "a number was lost, repeated or misdirected"
            );
        }
        Ok(())
    }
}

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let baseline = super::bulk::rate(setup).await?;
    let silo = setup.silo().resident::<Shopper>().resident::<Till>();
    let rate =
        Load::start_on(silo, setup, Shoppers, Keys::uniform(setup.grains())).await?.bulk().await?;
    Ok(vec![Row::rate("fan-in", rate, baseline, "bulk")])
}
