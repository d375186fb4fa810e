//! Money in a resident `Account` and in a host `Wallet`, and the transactions that move it.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpgrain::{CallError, CallErrorKind, Context, DeviceData, Outcome, ResidentOptions, Silo};
use warpgrain::{SiloBuilder, Turn, grain, resident, transaction};

use crate::outbox::rig::all;

/// What each starts with.
pub const FUNDS: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, DeviceData, Serialize, Deserialize)]
pub struct TooPoor {
    pub lacks: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, DeviceData)]
pub struct Account {
    pub balance: u64,
}

impl Default for Account {
    fn default() -> Self {
        Self { balance: FUNDS }
    }
}

#[resident]
impl Account {
    pub fn deposit(&mut self, amount: u64) -> u64 {
        self.balance += amount;
        self.balance
    }

    pub fn balance(&self) -> u64 {
        self.balance
    }

    pub fn pay_later(&self, to: u64, amount: u64, turn: &mut Turn) {
        turn.send(TRANSFER, (turn.key(), to), amount);
    }
}

/// It credits first, so that an `Err` has something to undo.
#[transaction]
pub fn transfer(from: &mut Account, to: &mut Account, amount: u64) -> Result<u64, TooPoor> {
    to.balance += amount;
    if from.balance < amount {
        return Err(TooPoor { lacks: amount - from.balance });
    }
    from.balance -= amount;
    Ok(to.balance)
}

#[transaction]
pub fn balances(a: &Account, b: &Account) -> (u64, u64) {
    (a.balance, b.balance)
}

#[derive(Serialize, Deserialize)]
pub struct Wallet(pub u64);

impl Default for Wallet {
    fn default() -> Self {
        Self(FUNDS)
    }
}

#[grain(key = String, durable)]
impl Wallet {
    pub fn deposit(&mut self, amount: u64) -> u64 {
        self.0 += amount;
        self.0
    }

    pub fn balance(&self) -> u64 {
        self.0
    }

    /// Calls another wallet, after a pause.
    pub async fn ask(&self, other: String, pause: Duration, cx: &Context<Self>) -> u64 {
        tokio::time::sleep(pause).await;
        cx.grain::<Wallet>(other).balance().await.unwrap()
    }

    pub async fn give_now(&self, from: String, to: String, cx: &Context<Self>) -> Option<String> {
        cx.transact(GIVE, (from, to), 1).await.err().map(|error| error.to_string())
    }

    pub async fn give_later(&self, to: String, amount: u64, cx: &Context<Self>) {
        cx.start_transaction(GIVE, (cx.key().clone(), to), amount).await.unwrap();
    }
}

fn take(balance: &mut u64, amount: u64) -> Result<(), TooPoor> {
    *balance = balance.checked_sub(amount).ok_or_else(|| TooPoor { lacks: amount - *balance })?;
    Ok(())
}

#[transaction(host)]
pub fn give(from: &mut Wallet, to: &mut Wallet, amount: u64) -> Result<u64, TooPoor> {
    to.0 += amount;
    take(&mut from.0, amount).map(|()| to.0)
}

#[transaction(host)]
pub fn withdraw(from: &mut Account, to: &mut Wallet, amount: u64) -> Result<u64, TooPoor> {
    to.0 += amount;
    take(&mut from.balance, amount).map(|()| to.0)
}

#[transaction(host)]
pub fn pay_in(from: &mut Wallet, to: &mut Account, amount: u64) -> Result<u64, TooPoor> {
    to.balance += amount;
    take(&mut from.0, amount).map(|()| to.balance)
}

/// All the money of two accounts and two wallets.
#[transaction(host)]
pub fn total(a: &Account, b: &Account, c: &Wallet, d: &Wallet) -> u64 {
    a.balance + b.balance + c.0 + d.0
}

pub fn with_accounts(silo: SiloBuilder, options: ResidentOptions<Account>) -> SiloBuilder {
    silo.resident_with(options).transaction(TRANSFER).transaction(BALANCES)
}

pub fn with_all(silo: SiloBuilder) -> SiloBuilder {
    let silo = with_accounts(silo, crate::outbox::rig::durable()).grain::<Wallet>();
    silo.transaction(GIVE).transaction(WITHDRAW).transaction(PAY_IN).transaction(TOTAL)
}

pub type Order = ((u64, u64), u64);

/// Transfers between different accounts, of which half name one of the first three.
pub fn orders(seed: u64, accounts: u64, count: usize) -> Vec<Order> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut order = || {
        let mut key = || if rng.u8(..4) == 0 { rng.u64(..3) } else { rng.u64(..accounts) };
        ((key(), key()), rng.u64(1..FUNDS))
    };
    std::iter::repeat_with(&mut order).filter(|((from, to), _)| from != to).take(count).collect()
}

/// The accounts, for running transfers one by one.
#[derive(Default)]
pub struct Books(BTreeMap<u64, Account>);

impl Books {
    pub fn run(&mut self, &((from, to), amount): &Order) -> Result<u64, TooPoor> {
        take(&mut self.0.entry(from).or_default().balance, amount)?;
        let to = self.0.entry(to).or_default();
        to.balance += amount;
        Ok(to.balance)
    }

    pub async fn compare(&self, silo: &Silo) {
        let changed = |mut all: BTreeMap<u64, Account>| {
            all.retain(|_, account| account.balance != FUNDS);
            all
        };
        assert_eq!(changed(all::<Account>(silo).await), changed(self.0.clone()));
    }
}

#[track_caller]
pub fn failure<T: Debug>(result: Result<T, CallError>) -> (CallErrorKind, Outcome) {
    let error = result.unwrap_err();
    (error.kind().clone(), error.outcome())
}
