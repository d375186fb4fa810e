//! The resident grain: an account, whose every change is stored before anyone hears of it.

use serde::Serialize;
use warpgrain::{DeviceData, FixedString, resident, transaction};

use super::version_1::Booked;

/// The id of an account or a transfer.
pub type Id = FixedString<128>;

#[derive(Clone, Copy, DeviceData, Serialize)]
pub struct Statement {
    pub balance: u64,
    /// How often the balance has changed.
    pub turn: u64,
}

#[derive(Default, DeviceData)]
pub struct Account {
    pub balance: u64,
    pub turn: u64,
    pub booked: Booked,
}

#[resident(key = Id)]
impl Account {
    pub fn statement(&self) -> Statement {
        Statement { balance: self.balance, turn: self.turn }
    }

    /// None if the balance cannot hold so much.
    pub fn deposit(&mut self, amount: u64) -> Option<Statement> {
        self.balance = self.balance.checked_add(amount)?;
        self.turn += 1;
        Some(Statement { balance: self.balance, turn: self.turn })
    }
}

#[transaction]
pub fn balances(a: &Account, b: &Account) -> [u64; 2] {
    [a.balance, b.balance]
}
