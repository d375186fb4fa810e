//! A silo that cannot learn for a long time whether its transaction is stored.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::task;
use warpgrain::Device;
use warpgrain::store::{Commit, Epoch, Etag, MemoryStore, Record, Store, StoreError, async_trait};

use super::grains::*;
use crate::outbox::rig::{PATIENCE, builder, comes_true};

#[derive(Clone, Copy, Default)]
enum Outage {
    #[default]
    Ahead,
    For(task::Id),
    Over,
}

/// It applies the first transaction, loses the answer, and then refuses only the task that has asked.
#[derive(Clone, Default)]
struct Grudging(MemoryStore, Arc<Mutex<Outage>>);

#[async_trait]
impl Store for Grudging {
    async fn read(&self, collection: &str, key: &[u8]) -> Result<Option<Record>, StoreError> {
        self.0.read(collection, key).await
    }

    async fn scan(&self, name: &str, from: &[u8], limit: usize) -> Result<Vec<Record>, StoreError> {
        self.0.scan(name, from, limit).await
    }

    async fn commit(&self, commit: Commit) -> Result<Etag, StoreError> {
        let outage = *self.1.lock().unwrap();
        match outage {
            Outage::Ahead if commit.writes.iter().any(|it| it.collection.ends_with("verdicts")) => {
                *self.1.lock().unwrap() = Outage::For(task::id());
                self.0.commit(commit).await?;
                Err(StoreError::Uncertain("the answer is lost".to_owned()))
            }
            Outage::For(task) if task::try_id() == Some(task) => {
                Err(StoreError::Unavailable("it is down".to_owned()))
            }
            _ => self.0.commit(commit).await,
        }
    }

    async fn claim(&self, shard: u32) -> Result<Epoch, StoreError> {
        self.0.claim(shard).await
    }
}

/// The grains are held for 4 s and the silo's timeout, and the outage is longer.
#[test]
fn its_grains_do_not_go_on_from_their_old_states() {
    warpgrain_tests::within(120, || async {
        let store = Grudging::default();
        let silo =
            with_all(builder(Device::Cpu)).timeout(Duration::from_secs(1)).store(store.clone());
        let silo = silo.start().await.unwrap();
        while matches!(*store.1.lock().unwrap(), Outage::Ahead) {
            silo.transact(PAY_IN, ("ada", 1), 5).await.unwrap_err();
        }
        // Another sender, whose calls do not wait for the transaction.
        let (account, began) = (silo.clone().grain::<Account>(1), Instant::now());
        while began.elapsed() < Duration::from_secs(6) {
            assert_ne!(account.balance().await.ok(), Some(FUNDS));
        }
        *store.1.lock().unwrap() = Outage::Over;
        assert!(
            comes_true(PATIENCE, async || account.balance().await.ok() == Some(FUNDS + 5)).await
        );
    });
}
