//! A durable grain for the tests.

use serde::{Deserialize, Serialize};
use warpgrain::store::Store;
use warpgrain::{Context, Silo, grain};

#[derive(Default, Serialize, Deserialize)]
pub struct Account {
    balance: u64,
    memo: Vec<u8>,
}

#[grain(key = String, durable)]
impl Account {
    #[reminder]
    pub fn deposit(&mut self, amount: u64) -> u64 {
        self.balance += amount;
        self.balance
    }

    pub fn balance(&self) -> u64 {
        self.balance
    }

    pub fn pay_interest(&mut self) {
        self.balance += 1;
    }

    pub fn note(&mut self, bytes: usize) {
        self.memo = vec![7; bytes];
    }

    /// Deposits twice and panics, with a save in between.
    pub async fn stumble(&mut self, cx: &Context<Self>) {
        self.balance += 100;
        cx.save(self).await.unwrap();
        self.balance += 1000;
        panic!("stumbled");
    }

    pub async fn deposit_regardless(&mut self, cx: &Context<Self>) {
        self.balance += 1;
        _ = cx.save(self).await;
    }

    pub fn close(&self, cx: &Context<Self>) -> u64 {
        cx.delete();
        self.balance
    }
}

pub async fn bank(store: impl Store) -> Silo {
    Silo::builder().threads(2).store(store).grain::<Account>().start().await.unwrap()
}
