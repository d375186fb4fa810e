//! New states that a transaction has stored, and no snapshot has yet, are read by the next version of their type.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use warpgrain::store::{Commit, Epoch, Etag, MemoryStore, Record, Store, StoreError, async_trait};
use warpgrain::{Device, DeviceData, ResidentOptions, resident};

use super::grains::{self, FUNDS, PAY_IN, with_all};
use crate::outbox::rig::{builder, durable};

/// It takes no commit after the first transaction's.
#[derive(Clone, Default)]
struct Brief(MemoryStore, Arc<AtomicBool>);

#[async_trait]
impl Store for Brief {
    async fn read(&self, collection: &str, key: &[u8]) -> Result<Option<Record>, StoreError> {
        self.0.read(collection, key).await
    }

    async fn scan(&self, name: &str, from: &[u8], limit: usize) -> Result<Vec<Record>, StoreError> {
        self.0.scan(name, from, limit).await
    }

    async fn commit(&self, commit: Commit) -> Result<Etag, StoreError> {
        if self
            .1
            .fetch_or(commit.writes.iter().any(|it| it.collection.ends_with("verdicts")), SeqCst)
        {
            return Err(StoreError::Unavailable("it is down".to_owned()));
        }
        self.0.commit(commit).await
    }

    async fn claim(&self, shard: u32) -> Result<Epoch, StoreError> {
        self.0.claim(shard).await
    }
}

#[derive(Debug, Default, PartialEq, DeviceData)]
struct Account {
    is_frozen: bool,
    balance: u64,
}

#[resident]
impl Account {}

async fn after_a_crash(options: ResidentOptions<Account>) -> Option<Account> {
    let store = Brief::default();
    let old = with_all(builder(Device::Cpu)).store(store.clone()).start().await.unwrap();
    old.transact(PAY_IN, ("ada", 1), 5).await.unwrap().unwrap();
    _ = old.with_timeout(std::time::Duration::ZERO).shutdown().await;
    let new = builder(Device::Cpu).resident_with(options).grain::<grains::Wallet>().store(store.0);
    new.start().await.unwrap().peek::<Account>(1).await.unwrap()
}

#[test]
fn with_a_new_field() {
    warpgrain_tests::within(60, || async {
        assert_eq!(
            after_a_crash(durable()).await,
            Some(Account { is_frozen: false, balance: FUNDS + 5 })
        );
    });
}

#[test]
fn through_a_migration() {
    warpgrain_tests::within(60, || async {
        let freeze = |old: grains::Account| Account { is_frozen: true, balance: 2 * old.balance };
        let found = after_a_crash(durable().version(2).migrate(1, freeze)).await;
        assert_eq!(found, Some(Account { is_frozen: true, balance: 2 * (FUNDS + 5) }));
    });
}
