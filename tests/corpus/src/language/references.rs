//! References to state, to locals and to constants, which MSL keeps in different address spaces.

use crate::prelude::*;

const LADDER: [u32; 4] = [1, 10, 100, 1_000];

#[derive(DeviceData, Clone, Copy, Debug, Default)]
pub struct Account {
    pub balance: u32,
    pub limit: Option<u32>,
}

#[derive(DeviceData, Debug, Default)]
pub struct References {
    accounts: [Account; 3],
    spare: u32,
}

#[device]
fn larger<'a>(a: &'a u32, b: &'a u32) -> &'a u32 {
    if a > b { a } else { b }
}

#[device]
fn total(values: &[u32]) -> u64 {
    values.iter().map(|value| *value as u64).sum()
}

#[device]
fn transfer(from: &mut u32, to: &mut u32, amount: &u32) {
    *to += amount;
    *from -= *amount;
}

#[device]
impl References {
    fn account(&mut self, index: u8) -> &mut Account {
        &mut self.accounts[index as usize]
    }
}

#[resident]
impl References {
    pub fn deposit(&mut self, index: u8, amount: u32) -> Account {
        let mut local = 1_000;
        transfer(&mut local, &mut self.account(index).balance, &amount);
        transfer(&mut self.accounts[0].balance, &mut self.spare, &(local % 2));
        *self.account(index)
    }

    pub fn spaces(&self, argument: [u32; 2], rung: u8) -> (u32, u64) {
        let local = [rung as u32, 7];
        let best = larger(larger(&self.spare, &LADDER[rung as usize % 4]), &argument[0]);
        let either: &[u32] = if rung % 2 == 0 { &LADDER } else { &local };
        (*best, total(&argument) + total(&LADDER[1..]) + total(either))
    }

    /// A reference can be pointed elsewhere, which a C++ reference cannot.
    pub fn rebind(&mut self, hops: u8) -> (u32, u32) {
        let mut local = 5;
        let mut cursor = &mut local;
        for (i, account) in self.accounts.iter_mut().enumerate() {
            if i < hops as usize {
                *cursor += 1;
                cursor = &mut account.balance;
            }
        }
        let twice = &mut cursor;
        **twice += 100;
        (local, self.accounts[1].balance)
    }

    pub fn bindings(&mut self, index: u8, limit: u32) -> Account {
        let account = &mut self.accounts[index as usize % 3];
        match &mut account.limit {
            Some(old) if *old < limit => *old = limit,
            Some(old) => std::mem::swap(old, &mut account.balance),
            none => *none = Some(limit),
        }
        if let Account { ref mut balance, limit: Some(ref limit) } = *account {
            *balance = *limit.min(&*balance);
        }
        let &Account { balance, .. } = &*account;
        self.spare = balance;
        account.clone()
    }

    /// A binding by value is a copy, and outlives a change to its source.
    pub fn copies(&mut self, value: u32) -> (u32, Option<u32>) {
        let mut seen = 0;
        if let Some(old) = self.accounts[0].limit {
            self.accounts[0].limit = None;
            seen = old;
        } else {
            self.accounts[0].limit = Some(value);
        }
        let mut array = [value, 1, 2];
        for item in array {
            array[2] = 9;
            seen ^= item;
        }
        (seen ^ array[2], self.accounts[0].limit)
    }
}
