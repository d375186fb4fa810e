//! The grains that these tests share.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::TryStreamExt;
use warpgrain::testing::TestSilo;
use warpgrain::{Device, DeviceData, FixedString, Resident, ResidentOptions, Silo, SiloBuilder};
use warpgrain::{Table, Turn, resident};

/// A period that no test lasts.
pub const NEVER: Duration = Duration::from_secs(1_000_000);

#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq)]
pub struct Account {
    pub balance: u64,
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
}

pub type Name = FixedString<20>;

#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq)]
pub struct Gauge {
    pub count: u8,
    pub last: Option<f64>,
}

#[resident(key = Name)]
impl Gauge {
    pub fn set(&mut self, value: f64) -> u8 {
        self.count += 1;
        self.last = Some(value);
        self.count
    }
}

pub const HOLDERS: u64 = 64;
pub const TOKENS_EACH: u64 = 1000;
/// Tokens move on for ever while this has a row.
pub const MOVING: Table<u8> = Table::new("moving");

#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq)]
pub struct Holder {
    pub tokens: u64,
    pub turns: u64,
}

#[resident]
impl Holder {
    pub fn take(&mut self, tokens: u64, turn: &mut Turn) {
        self.tokens += tokens;
        self.turns += 1;
        if turn.table(MOVING).len() == 1 {
            let share = self.tokens / 3;
            self.tokens -= share;
            turn.send(Holder::TAKE, (turn.key() * 5 + self.turns) % HOLDERS, share);
        }
    }
}

pub fn holders() -> impl Iterator<Item = (u64, Holder)> {
    (0..HOLDERS).map(|key| (key, Holder { tokens: TOKENS_EACH, turns: 0 }))
}

/// The tokens that are with a holder, and not in flight.
pub async fn held_tokens(silo: &Silo) -> u64 {
    all::<Holder>(silo).await.values().map(|holder| holder.tokens).sum()
}

/// Small enough for the emulator's memory.
const CAPACITY: usize = 1 << 15;

pub fn volatile<G: Resident>() -> ResidentOptions<G> {
    ResidentOptions::volatile().capacity(CAPACITY)
}

pub fn checkpointed<G: Resident>() -> ResidentOptions<G> {
    ResidentOptions::checkpointed().capacity(CAPACITY)
}

pub fn durable<G: Resident>() -> ResidentOptions<G> {
    ResidentOptions::durable().capacity(CAPACITY)
}

/// Takes no checkpoint by itself, unless a test says so.
pub fn builder(device: Device) -> SiloBuilder {
    Silo::builder().device(device).threads(1).checkpoint_every(NEVER).queue_bytes(1 << 20)
}

pub async fn kit(device: Device, setup: fn(SiloBuilder) -> SiloBuilder) -> TestSilo {
    let base = move |silo: SiloBuilder| silo.device(device).checkpoint_every(NEVER);
    TestSilo::start(move |silo| setup(base(silo).queue_bytes(1 << 20))).await.unwrap()
}

pub async fn all<G: Resident>(silo: &Silo) -> BTreeMap<G::Key, G> {
    silo.scan::<G>().await.unwrap().try_collect().await.unwrap()
}

pub async fn balances(silo: &Silo) -> Vec<(u64, u64)> {
    all::<Account>(silo).await.into_iter().map(|(key, account)| (key, account.balance)).collect()
}

pub async fn deposit(silo: &Silo, key: u64, amount: u64) -> u64 {
    silo.grain::<Account>(key).deposit(amount).await.unwrap()
}

/// Waits for what the silo does in the background. The test's deadline ends a wait in vain.
pub async fn until(mut holds: impl FnMut() -> bool) {
    while !holds() {
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}
