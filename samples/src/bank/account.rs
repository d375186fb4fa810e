//! The resident grain: an account, whose every change is stored before anyone hears of it.
//!
//! A transfer that has crashed cannot know whether its last call ran, and a call that timed out can
//! still arrive. So it posts under a ticket, which the account honours once. The account keeps a
//! receipt until the transfer has stored the result and closed the ticket. When it forgets a closed
//! receipt, all tickets up to that one are void, so its state stays small.

use serde::Serialize;
use warpgrain::{DeviceData, FixedString, FixedVec, resident};

/// The id of an account or a transfer.
pub type Id = FixedString<128>;

/// How many transfers can be half-way through one account. More wait.
const RECEIPTS: usize = 32;

#[derive(Clone, Copy, DeviceData, Serialize)]
pub struct Statement {
    pub balance: u64,
    /// How often the balance has changed.
    pub turn: u64,
}

#[derive(Clone, Copy, DeviceData)]
pub enum Entry {
    Debit(u64),
    Credit(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, DeviceData)]
pub enum Posted {
    Booked,
    TooLittle,
    /// Nothing happened, and the ticket can be used later.
    Full,
    /// Nothing has happened under this ticket, unless it was closed. Take a new one.
    Void,
}

#[derive(Clone, Copy, DeviceData)]
struct Receipt {
    ticket: u64,
    result: Posted,
    closed: bool,
}

#[derive(Default, DeviceData)]
pub struct Account {
    balance: u64,
    turn: u64,
    next_ticket: u64,
    void_below: u64,
    receipts: FixedVec<Receipt, RECEIPTS>,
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

    pub fn take_ticket(&mut self) -> u64 {
        self.next_ticket += 1;
        self.next_ticket
    }

    /// Books the entry, or says what became of it before.
    pub fn post(&mut self, ticket: u64, entry: Entry) -> Posted {
        for receipt in self.receipts.iter() {
            if receipt.ticket == ticket {
                return receipt.result;
            }
        }
        if ticket < self.void_below {
            return Posted::Void;
        }
        if self.receipts.len() == RECEIPTS {
            let Some(oldest) = self.receipts.iter().position(|receipt| receipt.closed) else {
                return Posted::Full;
            };
            self.void_below = self.void_below.max(self.receipts.remove(oldest).ticket + 1);
        }
        let result = match entry {
            Entry::Debit(amount) if amount > self.balance => Posted::TooLittle,
            Entry::Credit(amount) if amount > u64::MAX - self.balance => return Posted::Full,
            Entry::Debit(amount) => {
                self.balance -= amount;
                Posted::Booked
            }
            Entry::Credit(amount) => {
                self.balance += amount;
                Posted::Booked
            }
        };
        self.turn += u64::from(result == Posted::Booked);
        self.receipts.push(Receipt { ticket, result, closed: false });
        result
    }

    pub fn close(&mut self, ticket: u64) {
        for receipt in self.receipts.iter_mut() {
            receipt.closed |= receipt.ticket == ticket;
        }
    }
}
