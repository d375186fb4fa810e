//! The grains that these tests share, and runtimes of them.

use std::time::Duration;

use warpgrain_bridge::resident::{Limits, Runtime, RuntimeBuilder};
use warpgrain_bridge::{Bridge, Device, DeviceData, FixedString, Topic, Turn, resident};

pub const ECHOES: Topic<Echo> = Topic::new("counter.echoes");
pub const FORWARDED: Topic<u64, u64> = Topic::new("counter.forwarded");

#[derive(DeviceData, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Echo {
    pub key: u64,
    pub total: u64,
}

/// Adds numbers up, and keeps a digest that depends on their order.
#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counter {
    pub total: u64,
    pub turns: u64,
    pub digest: u64,
}

#[resident]
impl Counter {
    pub fn add(&mut self, amount: u64) -> u64 {
        self.digest = self.digest.wrapping_mul(1_000_003).wrapping_add(amount);
        self.turns += 1;
        self.total += amount;
        self.total
    }

    pub fn state(&self) -> Counter {
        Counter { total: self.total, turns: self.turns, digest: self.digest }
    }

    pub fn echo(&mut self, amount: u64, turn: &mut Turn) -> u64 {
        self.total += amount;
        turn.publish(ECHOES, Echo { key: turn.key(), total: self.total });
        self.total
    }

    pub fn forward(&mut self, to: u64, amount: u64, turn: &mut Turn) {
        turn.send(FORWARDED, to, amount);
    }

    /// Sends in every way, and then divides.
    pub fn divide(&mut self, by: u64, turn: &mut Turn) -> u64 {
        self.turns += 1;
        turn.send(Counter::ADD, turn.key() + 1, 1);
        turn.publish(ECHOES, Echo { key: turn.key(), total: self.total });
        self.total / by
    }

    pub fn time(&self, turn: &mut Turn) -> u64 {
        turn.now()
    }
}

/// What a [`Counter`] is after these additions.
pub fn counted(amounts: impl IntoIterator<Item = u64>) -> Counter {
    amounts.into_iter().fold(Counter::default(), |counter, amount| Counter {
        total: counter.total + amount,
        turns: counter.turns + 1,
        digest: counter.digest.wrapping_mul(1_000_003).wrapping_add(amount),
    })
}

pub type Name = FixedString<40>;

/// A large state behind a string key, with large messages.
#[derive(DeviceData)]
pub struct Ledger {
    rows: [u64; 200],
}

impl Default for Ledger {
    fn default() -> Self {
        Self { rows: [7; 200] }
    }
}

#[resident(key = Name)]
impl Ledger {
    /// Adds to every row, and fails at the row that overflows.
    pub fn post(&mut self, amounts: [u64; 200]) -> [u64; 200] {
        for row in 0..200 {
            self.rows[row] += amounts[row];
        }
        self.rows
    }

    pub fn bump(&mut self, row: u8) -> u64 {
        self.rows[row as usize] += 1;
        self.rows[row as usize]
    }

    pub fn name(&self, turn: &mut Turn<Name>) -> Name {
        turn.key()
    }
}

#[derive(DeviceData, Default)]
pub struct Badge(u16);

#[resident(key = uuid::Uuid)]
impl Badge {
    pub fn swipe(&mut self) -> u16 {
        self.0 += 1;
        self.0
    }
}

pub fn builder() -> RuntimeBuilder {
    Runtime::builder()
        .grain_with_capacity::<Counter>(1 << 17)
        .grain_with_capacity::<Ledger>(1 << 10)
        .grain_with_capacity::<Badge>(1 << 10)
}

/// Short enough to wait for, and long enough for a busy machine.
pub fn impatient() -> Limits {
    let mut limits = Limits::default();
    limits.stall_timeout = Duration::from_millis(500);
    limits
}

pub async fn start_with(device: Device, builder: RuntimeBuilder) -> Runtime {
    builder.start(&Bridge::new(device).unwrap()).await.unwrap()
}

pub async fn start(device: Device) -> Runtime {
    start_with(device, builder()).await
}

pub async fn state(runtime: &Runtime, key: u64) -> Counter {
    runtime.sender().call(Counter::STATE, key, ()).await.unwrap()
}
