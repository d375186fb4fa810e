//! A changed type is migrated or refused, and never read as another.

use warpgrain::store::{MemoryStore, Record, Store};
use warpgrain::{Device, DeviceData, Resident, ResidentOptions, Silo, StartError, resident};
use warpgrain_tests::{on_both_devices, within};

use super::grains::*;

/// The same bytes as an `Account`, with another meaning.
#[derive(DeviceData, Debug, Default, PartialEq)]
struct Cents {
    cents: u64,
}

#[resident]
impl Cents {
    fn add(&mut self, cents: u64) -> u64 {
        self.cents += cents;
        self.cents
    }
}

/// The fields of a `Holder`, whose method takes another argument.
#[derive(DeviceData, Default)]
struct Taker {
    tokens: u64,
    turns: u64,
}

#[resident]
impl Taker {
    fn take(&mut self, tokens: i64) {
        self.tokens += tokens as u64;
    }
}

async fn start<G: Resident>(
    device: Device,
    store: &MemoryStore,
    options: ResidentOptions<G>,
) -> Result<Silo, StartError> {
    builder(device).store(store.clone()).resident_with(options).start().await
}

async fn with_accounts() -> MemoryStore {
    let store = MemoryStore::new();
    let silo = start::<Account>(Device::Cpu, &store, checkpointed()).await.unwrap();
    silo.load((0..500).map(|key| (key, Account { balance: key }))).await.unwrap();
    silo.shutdown().await.unwrap();
    store
}

fn cents(version: u32) -> ResidentOptions<Cents> {
    checkpointed().name("Account").version(version)
}

async fn pages(store: &MemoryStore) -> Vec<Record> {
    store.scan("warpgrain.pages.Account", b"", usize::MAX).await.unwrap()
}

on_both_devices! {
    async fn states_are_migrated_once(device: Device) {
        let store = with_accounts().await;
        let options = cents(2).migrate(1, |old: Account| Cents { cents: old.balance * 100 });
        let first = start(device, &store, options).await.unwrap();
        assert_eq!(first.peek(7).await.unwrap(), Some(Cents { cents: 700 }));
        // The start has stored them, so the function can go.
        let second = start(Device::Cpu, &store, cents(2)).await.unwrap();
        let expected = (0..500).map(|key| (key, Cents { cents: key * 100 }));
        assert_eq!(all::<Cents>(&second).await, expected.collect());
        let older = start::<Account>(Device::Cpu, &store, checkpointed()).await.unwrap_err();
        assert!(older.to_string().contains("run a newer program"), "{older}");
    }
}

#[test]
fn what_does_not_fit_is_refused_by_name_and_stays() {
    within(90, || async {
        let store = with_accounts().await;
        let before = pages(&store).await;
        let fragile = |old: Account| Cents { cents: 1 / old.balance.abs_diff(321) };
        let refusals = [
            (start(Device::Cpu, &store, cents(1)).await, "do not fit the fields"),
            (start(Device::Cpu, &store, cents(2)).await, "add `migrate`"),
            (start(Device::Cpu, &store, cents(2).migrate(1, |it: Cents| it)).await, "do not fit"),
            (start(Device::Cpu, &store, cents(2).migrate(1, fragile)).await, "321 from version 1"),
            (start::<Gauge>(Device::Cpu, &store, durable().name("Account")).await, "another key"),
        ];
        for (refused, reason) in refusals {
            let error = refused.unwrap_err().to_string();
            assert!(error.contains(reason) && error.contains("`Account`"), "{error}");
        }
        // A program that has retired the type leaves it alone.
        let other = builder(Device::Cpu).store(store.clone()).retired("Account");
        let other = other.resident_with::<Holder>(durable()).start().await.unwrap();
        other.grain::<Holder>(1).take(1).await.unwrap();
        other.shutdown().await.unwrap();
        assert!(pages(&store).await == before);
    });
}

#[test]
fn a_stored_message_is_not_read_as_another_argument() {
    within(90, || async {
        let store = MemoryStore::new();
        let silo = builder(Device::Cpu).store(store.clone()).tagged_checkpoints();
        let silo = silo.resident_with::<Holder>(checkpointed()).start().await.unwrap();
        silo.set_table(MOVING, vec![1]).await.unwrap();
        silo.grain::<Holder>(1).take(900).await.unwrap();
        silo.checkpoint("").await.unwrap();
        silo.set_table(MOVING, Vec::new()).await.unwrap();
        silo.shutdown().await.unwrap();

        let changed = start::<Taker>(Device::Cpu, &store, checkpointed().name("Holder")).await;
        let error = changed.unwrap_err().to_string();
        assert!(error.contains("messages to `Holder::take`"), "{error}");
        // It runs once, however many starts follow.
        for _ in 0..2 {
            let silo = start::<Holder>(Device::Cpu, &store, checkpointed()).await.unwrap();
            silo.settle().await.unwrap();
            assert_eq!(held_tokens(&silo).await, 900);
            silo.shutdown().await.unwrap();
        }
    });
}
