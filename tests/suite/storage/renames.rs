//! Renaming a host type, retiring one, and changing a key.

use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::time::Duration;

use futures::TryStreamExt;
use futures::future::try_join_all;
use warpgrain::store::{Commit, Epoch, Etag, MemoryStore, Record, Store, StoreError, async_trait};
use warpgrain::testing::VirtualClock;
use warpgrain::{HostGrain, Schedule, Silo, SiloBuilder};

use super::check;
use super::identity::*;

/// More than one commit moves.
const WALLETS: u32 = 2_100;
const HOUR: Duration = Duration::from_secs(3600);

/// Wallet 7 is reminded to hold 99.
async fn with_wallets(count: u32, clock: &VirtualClock) -> MemoryStore {
    let store = MemoryStore::new();
    let silo = builder(&store).clock(clock.clone()).grain::<Wallet<u32>>().start().await.unwrap();
    let wallets = (0..count).map(|key| (key, u64::from(key)));
    silo.stored::<Wallet<u32>>().load(wallets).await.unwrap();
    silo.remind_named("fill", Wallet::<u32>::SET, 7, 99, Schedule::after(HOUR)).await.unwrap();
    silo.shutdown().await.unwrap();
    store
}

async fn states<G: HostGrain>(silo: &Silo) -> Vec<(G::Key, u64)> {
    let mut all: Vec<_> = silo.stored::<G>().scan().try_collect().await.unwrap();
    all.sort_by_key(|(_, state)| *state);
    all
}

/// Keys of four digits, which could pass for old ones.
fn as_text(builder: SiloBuilder) -> SiloBuilder {
    builder.grain::<Wallet<String>>().rekeyed::<Wallet<String>, u32>(|old| format!("{old:04}"))
}

fn texts(count: u32) -> Vec<(String, u64)> {
    (0..count).map(|key| (format!("{key:04}"), key.into())).collect()
}

#[test]
fn a_renamed_type_has_its_states_and_reminders() {
    check(async || {
        let clock = VirtualClock::new();
        let store = with_wallets(10, &clock).await;
        let purses = || builder(&store).clock(clock.clone()).grain::<Purse>();
        for _ in 0..2 {
            let silo = purses().renamed("Wallet", "Bag").renamed("Bag", "Purse").start().await;
            silo.unwrap().shutdown().await.unwrap();
        }
        let silo = purses().start().await.unwrap();
        assert_eq!(states::<Purse>(&silo).await, Vec::from_iter((0..10).zip(0..)));
        clock.advance(HOUR).await;
        assert_eq!(silo.grain::<Purse>(7).get().await.unwrap(), 99);
        silo.shutdown().await.unwrap();

        refused(start::<Wallet<u32>>(&store).await, &["`Purse`", "\"Wallet\""]);
        let back = builder(&store).grain::<Wallet<u32>>().renamed("Purse", "Wallet").start().await;
        assert_eq!(back.unwrap().grain::<Wallet<u32>>(7).get().await.unwrap(), 99);
    });
}

#[test]
fn a_rename_that_cannot_be_is_refused() {
    check(async || {
        let store = with_wallet(1u32, vec![1u8]).await;
        let purses = || builder(&store).grain::<Purse>();
        refused(purses().renamed("Wallet", "Pursse").start().await, &["Pursse", "no type"]);
        refused(purses().renamed("Wallet", "Purse").start().await, &["version"]);
        let both = purses().grain::<Wallet<u32, Vec<u8>>>().renamed("Wallet", "Purse");
        refused(both.start().await, &["still has"]);

        let silo = purses().retired("Wallet").start().await.unwrap();
        silo.grain::<Purse>(1).set(2).await.unwrap();
        silo.shutdown().await.unwrap();
        refused(purses().renamed("Wallet", "Purse").start().await, &["records of both"]);
    });
}

#[test]
fn a_retired_type_is_remembered_until_it_comes_back() {
    check(async || {
        let store = with_wallet(1u32, 5u64).await;
        builder(&store).retired("Wallet").start().await.unwrap();
        start::<Purse>(&store).await.unwrap();
        refused(start::<Wallet<u64>>(&store).await, &["rekeyed"]);
        let silo = start::<Wallet<u32>>(&store).await.unwrap();
        assert_eq!(silo.grain::<Wallet<u32>>(1).get().await.unwrap(), 5);
        refused(start::<Purse>(&store).await, &["`Wallet`"]);
    });
}

#[test]
fn keys_are_converted_once_with_or_without_a_catalog() {
    check(async || {
        for has_catalog in [true, false] {
            let clock = VirtualClock::new();
            let store = with_wallets(10, &clock).await;
            if !has_catalog {
                forget_catalog(&store).await;
            }
            let start = || as_text(builder(&store).clock(clock.clone())).start();
            start().await.unwrap().shutdown().await.unwrap();
            let silo = start().await.unwrap();
            assert_eq!(states::<Wallet<String>>(&silo).await, texts(10));
            clock.advance(HOUR).await;
            assert_eq!(silo.grain::<Wallet<String>>("0007").get().await.unwrap(), 99);
        }
    });
}

#[test]
fn a_name_and_a_key_change_at_once() {
    check(async || {
        let store = with_wallet("7".to_owned(), 5u64).await;
        let silo = builder(&store).grain::<Purse>().renamed("Wallet", "Purse");
        let silo = silo.rekeyed::<Purse, String>(|old| old.parse().unwrap()).start().await.unwrap();
        assert_eq!(states::<Purse>(&silo).await, [(7, 5)]);
    });
}

#[test]
fn a_conversion_that_would_lose_a_grain_changes_nothing() {
    check(async || {
        let store = with_wallets(10, &VirtualClock::new()).await;
        let wide = || builder(&store).grain::<Wallet<u64>>();
        let halved = wide().rekeyed::<Wallet<u64>, u32>(|old| (old / 2).into());
        refused(halved.start().await, &["give the same"]);
        let fragile = wide().rekeyed::<Wallet<u64>, u32>(|old| 1000 / u64::from(9 - old));
        refused(fragile.start().await, &["panicked"]);
        refused(wide().rekeyed::<Wallet<u64>, u16>(u64::from).start().await, &["`u32`"]);
        let long = builder(&store).grain::<Wallet<String>>();
        let long = long.rekeyed::<Wallet<String>, u32>(|old| format!("{old:2000}"));
        refused(long.start().await, &["1024 bytes"]);
        let silo = start::<Wallet<u32>>(&store).await.unwrap();
        assert_eq!(states::<Wallet<u32>>(&silo).await.len(), 10);
    });
}

/// A store whose process dies after so many commits, before it hears of the last. It lets other
/// tasks run before each.
#[derive(Clone)]
pub struct Mortal(pub MemoryStore, pub Arc<AtomicIsize>);

#[async_trait]
impl Store for Mortal {
    async fn read(&self, collection: &str, key: &[u8]) -> Result<Option<Record>, StoreError> {
        self.0.read(collection, key).await
    }

    async fn scan(&self, name: &str, from: &[u8], limit: usize) -> Result<Vec<Record>, StoreError> {
        self.0.scan(name, from, limit).await
    }

    async fn commit(&self, commit: Commit) -> Result<Etag, StoreError> {
        tokio::time::sleep(Duration::from_millis(2)).await;
        let etag = self.0.commit(commit).await?;
        match self.1.fetch_sub(1, Relaxed) {
            ..=1 => Err(StoreError::Uncertain("it died".into())),
            _ => Ok(etag),
        }
    }

    async fn claim(&self, shard: u32) -> Result<Epoch, StoreError> {
        self.0.claim(shard).await
    }
}

#[test]
fn a_conversion_goes_on_after_a_crash_at_each_commit() {
    check(async || {
        let clock = VirtualClock::new();
        let store = with_wallets(WALLETS, &clock).await;
        let start = || {
            let mortal = Mortal(store.clone(), Arc::new(1.into()));
            as_text(builder(&mortal).clock(clock.clone())).start()
        };
        start().await.unwrap_err();
        refused(super::identity::start::<Wallet<u32>>(&store).await, &["cut off"]);
        let mut crashes = 1;
        let silo = loop {
            match start().await {
                Ok(silo) => break silo,
                Err(error) => assert!(error.to_string().contains("it died"), "{error}"),
            }
            crashes += 1;
        };
        assert!(crashes > 6, "{crashes}");
        assert_eq!(states::<Wallet<String>>(&silo).await, texts(WALLETS));
        assert_eq!(silo.reminders_of::<Wallet<String>>("0007").await.unwrap().len(), 1);
    });
}

#[test]
fn silos_that_start_together_convert_each_key_once() {
    check(async || {
        let clock = VirtualClock::new();
        let store = Mortal(with_wallets(WALLETS, &clock).await, Arc::new(isize::MAX.into()));
        let starts = (0..3).map(|_| as_text(builder(&store).clock(clock.clone())).start());
        let silos = try_join_all(starts).await.unwrap();
        assert_eq!(states::<Wallet<String>>(&silos[0]).await, texts(WALLETS));
    });
}
