//! Such keys in the store, and what the catalog makes of a change.

use std::marker::PhantomData;
use std::time::Duration;

use futures::TryStreamExt;
use warpgrain::store::MemoryStore;
use warpgrain::testing::TestSilo;
use warpgrain::{
    CatalogError, Device, DeviceData, Key, ResidentOptions, Schedule, Silo, SiloBuilder,
    StartError, grain, resident,
};

use super::grains::*;
use crate::host::check;

#[test]
fn states_and_reminders_outlast_a_crash() {
    check(async || {
        let register =
            |silo| with_receivers(silo).resident_with::<Spending>(ResidentOptions::durable());
        let mut silo = TestSilo::start(register).await.unwrap();
        let (card, login, hour) = (card(1, 2, "ab"), login("a\0b", 2), Duration::from_secs(3600));
        silo.grain::<Spending>(card).add(1).await.unwrap();
        silo.grain::<Log<Login>>(&login).note(1).await.unwrap();
        silo.remind(Spending::TICK, card, Schedule::after(hour)).await.unwrap();
        silo.remind(Log::<Login>::TICK, &login, Schedule::after(hour)).await.unwrap();
        silo.crash().await.unwrap();
        silo.advance(hour).await;
        assert_eq!(silo.peek::<Spending>(card).await.unwrap(), Some(Spending(1001)));
        let all: Vec<_> = silo.stored::<Log<Login>>().scan().try_collect().await.unwrap();
        assert_eq!(all, [(login, vec![1_u64, 1000])]);
    });
}

#[derive(Key, Clone, Debug, PartialEq, Eq, Hash)]
struct Tenant(u32);

#[derive(Key, Clone, Debug, PartialEq, Eq, Hash)]
struct User(u32);

#[derive(Key, Clone, Debug, PartialEq, Eq, Hash)]
struct Seat {
    row: u32,
    number: u32,
}

/// The same key under another name.
#[derive(Key, Clone, Debug, PartialEq, Eq, Hash)]
struct Place {
    row: u32,
    number: u32,
}

mod reordered {
    #[derive(warpgrain::Key, Clone, Debug, PartialEq, Eq, Hash)]
    pub struct Seat {
        pub number: u32,
        pub row: u32,
    }
}

struct Till<K>(u64, PhantomData<K>);

#[grain(key = K, durable = 0, name = "Till")]
impl<K: Key> Till<K> {
    fn add(&mut self, amount: u64) -> u64 {
        self.0 += amount;
        self.0
    }
}

fn tills<K: Key>(store: &MemoryStore) -> SiloBuilder {
    let silo = Silo::builder().device(Device::Cpu).threads(1).store(store.clone());
    silo.grain_with::<Till<K>>(|_| Till(0, PhantomData))
}

async fn add<K: Key>(silo: SiloBuilder, key: K) -> u64 {
    let silo = silo.start().await.unwrap();
    let total = silo.grain::<Till<K>>(key).add(1).await.unwrap();
    silo.shutdown().await.unwrap();
    total
}

/// The stored key and the program's, as the refusal has them.
async fn refused(silo: SiloBuilder) -> [String; 2] {
    match silo.start().await.unwrap_err() {
        StartError::Catalog(CatalogError::Key { stored, key, .. }) => [stored.unwrap(), key],
        other => panic!("{other}"),
    }
}

async fn change<Old: Key, New: Key>(key: Old) -> [String; 2] {
    let store = MemoryStore::new();
    add(tills::<Old>(&store), key).await;
    refused(tills::<New>(&store)).await
}

#[test]
fn a_host_keys_bytes_are_never_read_as_another_key() {
    check(async || {
        assert_eq!(
            change::<(u32, u64), (u64, u32)>((1, 2)).await,
            ["`(u32, u64)`", "`(u64, u32)`"]
        );
        assert_eq!(change::<(u32, u32), u64>((1, 2)).await, ["`(u32, u32)`", "`u64`"]);
        assert_eq!(
            change::<_, (User, Tenant)>((Tenant(1), User(2))).await,
            ["`(Tenant(u32), User(u32))`", "`(User(u32), Tenant(u32))`"]
        );
        assert_eq!(
            change::<_, reordered::Seat>(Seat { row: 1, number: 2 }).await,
            ["`Seat { row: u32, number: u32 }`", "`Seat { number: u32, row: u32 }`"]
        );
    });
}

#[test]
fn a_host_key_may_be_renamed_or_converted() {
    check(async || {
        let store = MemoryStore::new();
        add(tills::<Seat>(&store), Seat { row: 1, number: 2 }).await;
        assert_eq!(add(tills::<Place>(&store), Place { row: 1, number: 2 }).await, 2);
        type Pair = (String, u32);
        let wrong = |old: reordered::Seat| (old.row.to_string(), old.number);
        refused(tills::<Pair>(&store).rekeyed::<Till<Pair>, _>(wrong)).await;
        let right = |old: Seat| (old.row.to_string(), old.number);
        let silo = tills::<Pair>(&store).rekeyed::<Till<Pair>, _>(right);
        assert_eq!(add(silo, ("1".to_owned(), 2_u32)).await, 3);
    });
}

#[derive(DeviceData, Default)]
struct Swapped(u64);

#[resident(key = (u64, u8))]
impl Swapped {
    fn read(&self) -> u64 {
        self.0
    }
}

#[test]
fn a_resident_key_with_swapped_parts_is_refused_until_it_is_converted() {
    check(async || {
        let store = MemoryStore::new();
        let builder = || Silo::builder().device(Device::Cpu).threads(1).store(store.clone());
        let silo =
            builder().resident_with::<Total>(ResidentOptions::durable()).start().await.unwrap();
        silo.grain::<Total>((1, 2)).add(5).await.unwrap();
        silo.shutdown().await.unwrap();

        let options = || ResidentOptions::<Swapped>::durable().name("Total");
        assert_eq!(
            refused(builder().resident_with(options())).await,
            ["`(u8, u64)`", "`(u64, u8)`"]
        );
        let silo = builder().resident_with(options().rekeyed(|(a, b): (u8, u64)| (b, a)));
        assert_eq!(silo.start().await.unwrap().grain::<Swapped>((2, 1)).read().await.unwrap(), 5);
    });
}
