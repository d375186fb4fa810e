//! The standard grain: an 8-byte key, a 16-byte argument and a 16-byte reply.

use anyhow::{Result, ensure};
use warpgrain::{DeviceData, Method, Turn, device, resident};

use super::Workload;

#[derive(Clone, Copy, DeviceData)]
pub struct Deposit {
    pub amount: u64,
    /// Tells this message from all others of its sender.
    pub tag: u64,
}

#[derive(Clone, Copy, DeviceData)]
pub struct Receipt {
    total: u64,
    /// Shows which grain answered which message.
    proof: u64,
}

#[device]
impl Deposit {
    #[inline]
    pub fn pay_into(self, total: &mut u64, key: u64) -> Receipt {
        *total += self.amount;
        Receipt { total: *total, proof: self.tag.wrapping_mul(31).wrapping_add(key) }
    }
}

impl Deposit {
    /// A deposit of one, so that the accounts' totals count the turns.
    #[inline]
    pub fn tagged(tag: u64) -> Self {
        Self { amount: 1, tag }
    }
}

impl Receipt {
    #[inline]
    pub fn check(&self, key: u64, tag: u64) -> Result<()> {
        let right = self.total > 0 && self.proof == tag.wrapping_mul(31).wrapping_add(key);
        ensure!(right, "message {tag} to grain {key} got a wrong reply");
        Ok(())
    }
}

#[derive(Default, DeviceData)]
pub struct Account {
    total: u64,
}

#[resident]
impl Account {
    pub fn deposit(&mut self, deposit: Deposit, turn: &mut Turn) -> Receipt {
        deposit.pay_into(&mut self.total, turn.key())
    }

    pub fn total(&self) -> u64 {
        self.total
    }
}

/// Deposits into accounts.
#[derive(Clone)]
pub struct Accounts;

impl Workload for Accounts {
    type Grain = Account;
    type Argument = Deposit;
    type Reply = Receipt;
    const METHOD: Method<Account, Deposit, Receipt> = Account::DEPOSIT;
    const TURNS: Method<Account, (), u64> = Account::TOTAL;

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
