//! What a silo finds after a shutdown or a crash.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use warpgrain::store::{MemoryStore, Store};
use warpgrain::testing::FlakyStore;
use warpgrain::{CheckpointError, Device};
use warpgrain_tests::{on_both_devices, sized};

use super::grains::*;

on_both_devices! {
    async fn each_type_keeps_what_its_durability_says(device: Device) {
        let mut silo = kit(device, |silo| {
            let silo = silo.resident_with::<Account>(durable());
            silo.resident_with::<Holder>(checkpointed()).resident_with::<Gauge>(volatile())
        })
        .await;
        let name = Name::try_from("boiler").unwrap();
        silo.grain::<Holder>(1).take(3).await.unwrap();
        silo.grain::<Gauge>(name).set(1.5).await.unwrap();
        silo.restart().await.unwrap();
        assert_eq!((held_tokens(&silo).await, all::<Gauge>(&silo).await.len()), (3, 0));

        deposit(&silo, 1, 5).await;
        silo.grain::<Holder>(1).take(40).await.unwrap();
        silo.crash().await.unwrap();
        assert_eq!((balances(&silo).await, held_tokens(&silo).await), (vec![(1, 5)], 3));

        silo.grain::<Holder>(1).take(500).await.unwrap();
        silo.save().await.unwrap();
        silo.crash().await.unwrap();
        assert_eq!(held_tokens(&silo).await, 503);
    }

    async fn checkpoints_come_by_themselves_and_only_after_changes(device: Device) {
        let store = FlakyStore::new();
        let start = async || {
            let silo = builder(device).store(store.clone()).checkpoint_every(Duration::from_millis(5));
            silo.resident_with::<Account>(checkpointed()).start().await.unwrap()
        };
        let silo = start().await;
        deposit(&silo, 1, 5).await;
        until(|| store.commits() == 1).await;
        silo.grain::<Account>(1).balance().await.unwrap();
        silo.save().await.unwrap();
        assert_eq!(store.commits(), 1);
        // A second silo takes over, with no word to the first.
        assert_eq!(balances(&start().await).await, [(1, 5)]);
    }

    async fn random_work_agrees_with_a_model_across_crashes(device: Device) {
        let mut silo = kit(device, |silo| {
            silo.resident_with::<Account>(checkpointed().active_capacity(64))
        })
        .await;
        let mut random = fastrand::Rng::with_seed(6);
        let (mut model, mut saved) = (BTreeMap::new(), BTreeMap::new());
        for round in 0..sized(150, 1500) {
            let keys: Vec<u64> = (0..random.u8(1..100)).map(|_| random.u64(..640)).collect();
            match random.u8(..40) {
                0 => {
                    silo.clear::<Account>().await.unwrap();
                    model.clear();
                }
                1..3 => {
                    silo.crash().await.unwrap();
                    model.clone_from(&saved);
                    assert_eq!(balances(&silo).await, Vec::from_iter(saved.clone()), "{round}");
                }
                3..10 => {
                    silo.save().await.unwrap();
                    saved.clone_from(&model);
                }
                10..16 => {
                    silo.delete::<Account>(keys[0]).await.unwrap();
                    model.remove(&keys[0]);
                }
                16..20 => silo.deactivate::<Account>(keys[0]).await.unwrap(),
                20..24 => {
                    let grains = keys.iter().map(|&key| (key, Account { balance: key + round }));
                    silo.load(grains).await.unwrap();
                    model.extend(keys.iter().map(|&key| (key, key + round)));
                }
                24..28 => {
                    let found = silo.peek::<Account>(keys[0]).await.unwrap();
                    assert_eq!(found.map(|it| it.balance), model.get(&keys[0]).copied(), "{round}");
                }
                _ => {
                    let deposits: Vec<_> = keys.iter().map(|&key| (key, 1)).collect();
                    let replies = silo.call_many(Account::DEPOSIT, &deposits).await;
                    let add = |key: &u64| *model.entry(*key).and_modify(|it| *it += 1).or_insert(1);
                    let expected: Vec<u64> = keys.iter().map(add).collect();
                    assert_eq!(replies.into_result().unwrap(), expected, "{round}");
                }
            }
        }
        silo.restart().await.unwrap();
        assert_eq!(balances(&silo).await, Vec::from_iter(model));
    }

    async fn state_moves_between_this_device_and_the_cpu(device: Device) {
        let store = MemoryStore::new();
        let name = |n: u32| Name::try_from(&*format!("température {n}")).unwrap();
        for (count, device) in (1..).zip([device, Device::Cpu, device]) {
            let silo = builder(device).store(store.clone());
            let silo = silo.resident_with::<Gauge>(checkpointed().active_capacity(100));
            let silo = silo.start().await.unwrap();
            let before = (count > 1).then_some(Gauge { count: count - 1, last: Some(0.7) });
            assert_eq!(silo.peek::<Gauge>(name(7)).await.unwrap(), before);
            let values: Vec<_> = (0..1000).map(|n| (name(n), f64::from(n) / 10.0)).collect();
            let counts = silo.call_many(Gauge::SET, &values).await.into_result().unwrap();
            assert_eq!(counts, [count; 1000]);
            silo.shutdown().await.unwrap();
        }
    }

    async fn durable_calls_share_commits(device: Device) {
        let mut silo = kit(device, |silo| silo.resident_with::<Account>(durable())).await;
        silo.pause().await;
        let calls: Vec<_> = (0..2000).map(|n| silo.grain::<Account>(n % 50).deposit(1)).collect();
        silo.resume();
        for (n, balance) in (0..).zip(join_all(calls).await) {
            assert_eq!(balance.unwrap(), n / 50 + 1);
        }
        assert!(silo.store().commits() <= 200, "{}", silo.store().commits());
        silo.crash().await.unwrap();
        assert_eq!(balances(&silo).await, Vec::from_iter((0..50).map(|key| (key, 40))));
    }

    async fn loads_and_deletions_of_durable_grains_are_stored_when_they_return(device: Device) {
        let mut silo = kit(device, |silo| silo.resident_with::<Account>(durable())).await;
        silo.load((1..4).map(|key| (key, Account { balance: key }))).await.unwrap();
        silo.delete::<Account>(2).await.unwrap();
        silo.crash().await.unwrap();
        assert_eq!(balances(&silo).await, [(1, 1), (3, 3)]);
        silo.clear::<Account>().await.unwrap();
        silo.crash().await.unwrap();
        assert_eq!(balances(&silo).await, []);
        assert_eq!(silo.store().scan("warpgrain.pages.Account", b"", 9).await.unwrap(), []);
    }

    async fn no_answered_call_is_lost_to_a_shutdown_beside_it(device: Device) {
        let mut silo = kit(device, |silo| silo.resident_with::<Account>(checkpointed())).await;
        let callers = (0..4).map(|key| {
            let account = silo.grain::<Account>(key);
            tokio::spawn(async move {
                let mut answered = 0;
                while let Ok(balance) = account.deposit(1).await {
                    answered = balance;
                    tokio::task::yield_now().await;
                }
                (key, answered)
            })
        });
        let callers = join_all(callers);
        while balances(&silo).await.len() < 4 {}
        silo.shutdown().await.unwrap();
        assert!(matches!(silo.save().await, Err(CheckpointError::Runtime(_))));
        let answered: Vec<_> = callers.await.into_iter().map(Result::unwrap).collect();
        silo.restart().await.unwrap();
        assert_eq!(balances(&silo).await, answered);
    }
}
