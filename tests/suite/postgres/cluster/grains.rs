//! The grains of these tests.

use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpgrain::{CallError, Context, DeviceData, FixedString, ResidentOptions, SiloBuilder};
use warpgrain::{Table, Topic, Turn, grain, resident};

pub const FACTORS: Table<u64> = Table::new("factors");
pub const ECHOES: Topic<u64> = Topic::new("tally.echoes");

pub fn with_grains(silo: SiloBuilder) -> SiloBuilder {
    silo.resident_with::<Tally>(ResidentOptions::volatile().active_capacity(1 << 14))
        .resident_with::<Vault>(ResidentOptions::durable().active_capacity(1 << 14))
        .grain::<Ledger>()
        .grain::<Notes>()
        .grain::<Anchored>()
}

/// Counts messages that carry 1, 2, 3 and so on.
#[derive(Clone, Copy, Debug, Default, PartialEq, DeviceData)]
pub struct Tally {
    pub count: u64,
    /// How many came out of turn.
    pub disorder: u64,
    /// How many it has passed on.
    pub passed: u64,
}

#[resident]
impl Tally {
    pub fn next(&mut self, number: u64) -> u64 {
        self.count += 1;
        if number != self.count {
            self.disorder += 1;
        }
        self.count
    }

    pub fn add(&mut self, amount: u64) -> u64 {
        self.count += amount;
        self.count
    }

    pub fn divide(&self, by: u64) -> u64 {
        self.count / by
    }

    /// Sends the next number to another tally.
    pub fn pass(&mut self, to: u64, turn: &mut Turn) {
        self.passed += 1;
        turn.send(Tally::NEXT, to, self.passed);
    }

    /// Passes a token round a ring of 50.
    pub fn hop(&mut self, left: u64, turn: &mut Turn) {
        self.count += 1;
        if left > 0 {
            turn.send(Tally::HOP, (turn.key() + 1) % 50, left - 1);
        }
    }

    pub fn echo(&self, value: u64, turn: &mut Turn) {
        turn.publish(ECHOES, value);
        turn.send(Ledger::ADD, turn.key(), value);
    }

    pub fn factor(&self, row: usize, turn: &mut Turn) -> (u64, u64) {
        (turn.table(FACTORS)[row], turn.table_version(FACTORS))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, DeviceData)]
pub struct Vault(pub u64);

#[resident(key = FixedString<12>)]
impl Vault {
    pub fn add(&mut self, amount: u64) -> u64 {
        self.0 += amount;
        self.0
    }

    pub fn ring(&mut self) {
        self.0 += 1;
    }
}

pub fn name(number: u64) -> FixedString<12> {
    format!("vault-{number}").as_str().try_into().unwrap()
}

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger(u64);

#[grain(durable)]
impl Ledger {
    pub fn add(&mut self, amount: u64) -> u64 {
        self.0 += amount;
        self.0
    }

    pub fn ring(&mut self) {
        self.0 += 1;
    }

    /// Waits for a grain of each kind in other shards.
    pub async fn forward(&self, amount: u64, cx: &Context<Self>) -> Result<u64, CallError> {
        cx.grain::<Notes>(format!("of {}", cx.key())).write(amount.to_string()).await?;
        cx.grain::<Vault>(name(*cx.key())).add(amount).await
    }
}

/// Volatile, and able to move.
#[derive(Default, Serialize, Deserialize)]
pub struct Notes(Vec<String>);

#[grain(key = String)]
impl Notes {
    pub fn write(&mut self, line: String) -> usize {
        self.0.push(line);
        self.0.len()
    }

    pub fn note(&mut self, number: u64) {
        self.0.push(number.to_string());
    }

    pub fn read(&self) -> Vec<String> {
        self.0.clone()
    }

    pub fn tenant(&self, cx: &Context<Self>) -> Option<String> {
        cx.request().get("tenant").map(str::to_owned)
    }

    pub async fn nap(&self, time: Duration) {
        tokio::time::sleep(time).await;
    }

    pub fn tear(&self) {
        panic!("torn")
    }

    pub async fn divide(&self, by: u64, cx: &Context<Self>) -> Result<u64, CallError> {
        cx.grain::<Tally>(1).divide(by).await
    }
}

pub struct Handle;

/// Neither it nor all of its values can cross.
#[derive(Default)]
pub struct Anchored(Rc<()>);

#[grain(resettable)]
impl Anchored {
    pub fn take(&self, _handle: Handle) -> usize {
        Rc::strong_count(&self.0)
    }

    pub fn motto(&self) -> &'static str {
        "here"
    }
}
