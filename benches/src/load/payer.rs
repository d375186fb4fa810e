//! The standard grain, with a send to another such grain in each turn.

use anyhow::{Result, ensure};
use warpgrain::{DeviceData, Method, Silo, Turn, device, resident};

use super::{Deposit, Receipt, Workload};

#[derive(Clone, Copy, DeviceData)]
pub struct Payment {
    pub payee: u64,
    pub tag: u64,
}

#[device]
impl Payment {
    /// What the payer's checksum loses, and the payee's gains. A payment that is lost, repeated or
    /// misdirected leaves the sum of all checksums other than zero.
    #[inline]
    pub fn worth(self) -> u64 {
        (self.tag | 1).wrapping_mul(2 * self.payee + 1)
    }
}

impl Payment {
    /// A payment to one of `payees` grains, which the tag picks at random.
    #[inline]
    pub fn tagged(tag: u64, payees: u32) -> Self {
        let random = tag.wrapping_mul(0xD134_2543_DE82_EF95) >> 32;
        Self { payee: (random * u64::from(payees)) >> 32, tag }
    }
}

#[derive(Default, DeviceData)]
pub struct Payer {
    paid: u64,
    checksum: u64,
}

#[resident]
impl Payer {
    fn pay(&mut self, payment: Payment, turn: &mut Turn) -> Receipt {
        self.checksum = self.checksum.wrapping_sub(payment.worth());
        turn.send(Payer::RECEIVE, payment.payee, payment.tag);
        Deposit { amount: 1, tag: payment.tag }.pay_into(&mut self.paid, turn.key())
    }

    fn receive(&mut self, tag: u64, turn: &mut Turn) {
        self.checksum = self.checksum.wrapping_add(Payment { payee: turn.key(), tag }.worth());
    }

    fn paid(&self) -> u64 {
        self.paid
    }

    fn checksum(&self) -> u64 {
        self.checksum
    }
}

/// Payments among so many payers.
#[derive(Clone)]
pub struct Payers(pub u32);

impl Workload for Payers {
    type Grain = Payer;
    type Argument = Payment;
    type Reply = Receipt;
    const METHOD: Method<Payer, Payment, Receipt> = Payer::PAY;
    const TURNS: Method<Payer, (), u64> = Payer::PAID;

    #[inline]
    fn key(&self, grain: u32) -> u64 {
        grain.into()
    }

    #[inline]
    fn argument(&self, tag: u64) -> Payment {
        Payment::tagged(tag, self.0)
    }

    #[inline]
    fn check(&self, grain: u32, tag: u64, receipt: &Receipt) -> Result<()> {
        receipt.check(grain.into(), tag)
    }

    async fn sends_arrived(&self, silo: &Silo, _: u64) -> Result<()> {
        Ok(silo.settle().await?)
    }

    async fn audit_sends(&self, silo: &Silo, all: &[(u64, ())]) -> Result<()> {
        let checksums = silo.call_many(Payer::CHECKSUM, all).await.into_result()?;
        ensure!(wrapping_sum(checksums) == 0, "a payment was lost, repeated or misdirected");
        Ok(())
    }
}

pub fn wrapping_sum(checksums: impl IntoIterator<Item = u64>) -> u64 {
    checksums.into_iter().fold(0, u64::wrapping_add)
}
