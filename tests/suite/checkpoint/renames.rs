//! Renaming a resident type, and changing its key.

use std::time::Duration;

use warpgrain::store::MemoryStore;
use warpgrain::testing::VirtualClock;
use warpgrain::{Device, DeviceData, ResidentOptions, Schedule, SiloBuilder, resident};
use warpgrain_tests::{on_both_devices, within};

use super::grains::*;
use crate::storage::identity::refused;

const DAY: Duration = Duration::from_secs(24 * 3600);

/// An `Account` with another key and, as version 2, another state.
#[derive(DeviceData, Debug, Default, PartialEq)]
struct Ledger {
    cents: u64,
}

#[resident(key = Name)]
impl Ledger {
    fn deposit(&mut self, amount: u64) {
        self.cents += amount;
    }
}

fn name(key: u64) -> Name {
    Name::try_from(&*format!("no. {key}")).unwrap()
}

fn ledgers() -> ResidentOptions<Ledger> {
    checkpointed().version(2).migrate(1, |old: Account| Ledger { cents: old.balance * 100 })
}

fn on(device: Device, store: &MemoryStore, clock: &VirtualClock) -> SiloBuilder {
    builder(device).store(store.clone()).clock(clock.clone())
}

/// Account 0 is deleted, 1 is changed later than the others, and 7 is reminded to take 5 in a day.
async fn with_accounts(clock: &VirtualClock) -> MemoryStore {
    let store = MemoryStore::new();
    let silo = on(Device::Cpu, &store, clock).resident_with::<Account>(durable());
    let silo = silo.start().await.unwrap();
    silo.load((0..500).map(|key| (key, Account { balance: key }))).await.unwrap();
    silo.delete::<Account>(0).await.unwrap();
    clock.advance(5 * DAY).await;
    deposit(&silo, 1, 1000).await;
    silo.remind_named("pay", Account::DEPOSIT, 7, 5, Schedule::after(DAY)).await.unwrap();
    silo.shutdown().await.unwrap();
    store
}

on_both_devices! {
    async fn a_renamed_type_has_its_states_and_reminders(device: Device) {
        let clock = VirtualClock::new();
        let store = with_accounts(&clock).await;
        let silo = on(device, &store, &clock).resident_with::<Account>(durable().name("Saving"));
        let silo = silo.renamed("Account", "Saving").start().await.unwrap();
        clock.advance(DAY).await;
        let all = balances(&silo).await;
        assert_eq!((all.len(), all[0], all[6]), (499, (1, 1001), (7, 12)));
    }

    async fn a_name_a_key_and_a_state_change_at_once(device: Device) {
        let clock = VirtualClock::new();
        let store = with_accounts(&clock).await;
        let start = |options| {
            on(device, &store, &clock).resident_with(options).renamed("Account", "Ledger").start()
        };
        refused(start(ledgers()).await, &["`u64`", "rekeyed"]);
        refused(start(ledgers().rekeyed(|old: u64| name(old / 2))).await, &["give the same"]);
        let silo = start(ledgers().rekeyed(name)).await.unwrap();
        clock.advance(DAY).await;
        silo.shutdown().await.unwrap();

        let silo = start(ledgers().rekeyed(name)).await.unwrap();
        let mut all = all::<Ledger>(&silo).await;
        assert_eq!(all.remove(&name(1)), Some(Ledger { cents: 100_100 }));
        assert_eq!(all.remove(&name(7)), Some(Ledger { cents: 705 }));
        let rest = (2..500).filter(|&key| key != 7).map(|key| (name(key), Ledger { cents: key * 100 }));
        assert_eq!(all, rest.collect());
    }
}

#[test]
fn a_grain_with_a_new_key_expires_when_it_would_have() {
    within(90, || async {
        let clock = VirtualClock::new();
        let store = with_accounts(&clock).await;
        let options = ledgers().name("Account").rekeyed(name).expire(3 * DAY);
        let silo = on(Device::Cpu, &store, &clock).resident_with(options).start().await.unwrap();
        assert_eq!(Vec::from_iter(all::<Ledger>(&silo).await.into_keys()), [name(1)]);
    });
}

#[test]
fn stored_messages_follow_a_rename_and_hold_a_new_key_up() {
    within(90, || async {
        let (store, clock) = (MemoryStore::new(), VirtualClock::new());
        let silo = builder(Device::Cpu).store(store.clone()).tagged_checkpoints();
        let silo = silo.resident_with::<Holder>(checkpointed()).start().await.unwrap();
        silo.set_table(MOVING, vec![1]).await.unwrap();
        silo.grain::<Holder>(1).take(900).await.unwrap();
        silo.checkpoint("").await.unwrap();
        silo.set_table(MOVING, Vec::new()).await.unwrap();
        silo.shutdown().await.unwrap();

        let gauges = checkpointed::<Gauge>().name("Holder").version(2).rekeyed(name);
        let gauges = gauges.migrate(1, |_: Holder| Gauge::default());
        refused(on(Device::Cpu, &store, &clock).resident_with(gauges).start().await, &["messages"]);
        let silo = builder(Device::Cpu).store(store).renamed("Holder", "Keeper");
        let silo =
            silo.resident_with::<Holder>(checkpointed().name("Keeper")).start().await.unwrap();
        silo.settle().await.unwrap();
        assert_eq!(held_tokens(&silo).await, 900);
    });
}
