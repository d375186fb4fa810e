//! The stored types. Their names, fields and methods are in the stores, so they cannot change.

use serde::{Deserialize, Serialize};
use warpgrain::{Device, DeviceData, ResidentOptions, Silo, SiloBuilder, Table, Topic, Turn};
use warpgrain::{grain, resident};

/// The number of vaults, and of meters.
pub const KEYS: u32 = 8;
pub const NEWS: Topic<u64> = Topic::new("news");
pub const SALES: Topic<u64, u64> = Topic::new("sales");
pub const RATES: Table<u64> = Table::new("rates");

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    pub entries: Vec<i64>,
    pub note: Option<String>,
}

#[grain(key = String, durable)]
impl Ledger {
    #[reminder]
    pub fn enter(&mut self, amount: i64) {
        self.entries.push(amount);
    }
}

/// Durable. Each route appends its digits to a field, which so shows repeats, gaps and the order.
#[derive(Clone, Copy, Debug, Default, PartialEq, DeviceData)]
pub struct Vault {
    pub balance: u64,
    pub direct: u64,
    pub keyed: u64,
    pub to_all: u64,
}

#[resident]
impl Vault {
    pub fn deposit(&mut self, amount: u64) {
        self.balance += amount;
    }

    pub fn hear(&mut self, digit: u64) {
        self.direct = self.direct * 10 + digit;
    }

    pub fn hear_keyed(&mut self, digit: u64) {
        self.keyed = self.keyed * 10 + digit;
    }

    pub fn hear_all(&mut self, digit: u64) {
        self.to_all = self.to_all * 10 + digit;
    }
}

/// Checkpointed.
#[derive(Clone, Copy, Debug, Default, PartialEq, DeviceData)]
pub struct Meter {
    pub reading: Option<f32>,
    pub direct: u64,
    /// The first rate that its last message saw.
    pub rate: Option<u64>,
}

#[resident(key = u32)]
impl Meter {
    pub fn hear(&mut self, digit: u64, turn: &mut Turn) {
        self.direct = self.direct * 10 + digit;
        self.rate = turn.table(RATES).first().copied();
    }

    pub fn rate_at(&self, row: usize, turn: &mut Turn) -> Option<u64> {
        turn.table(RATES).get(row).copied()
    }
}

/// Durable.
#[derive(Clone, Copy, Debug, Default, PartialEq, DeviceData)]
pub struct Herald {
    pub said: u64,
}

#[resident]
impl Herald {
    pub fn announce(&mut self, digits: u64, turn: &mut Turn) {
        for _ in 0..digits {
            self.said += 1;
            for key in 0..KEYS {
                turn.send(Vault::HEAR, key as u64, self.said);
                turn.send(SALES, key as u64, self.said);
                turn.send(Meter::HEAR, key, self.said);
            }
            turn.publish(NEWS, self.said);
        }
    }
}

pub fn builder(device: Device) -> SiloBuilder {
    let silo = Silo::builder().device(device).threads(1).queue_bytes(1 << 20).grain::<Ledger>();
    silo.resident_with::<Vault>(ResidentOptions::durable().capacity(256))
        .resident_with::<Meter>(ResidentOptions::checkpointed().capacity(256))
        .resident_with::<Herald>(ResidentOptions::durable().capacity(256))
}
