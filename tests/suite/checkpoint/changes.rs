//! A checkpoint finds each changed grain, whether few or many have changed.

use std::collections::BTreeMap;

use warpgrain::Device;
use warpgrain::store::MemoryStore;
use warpgrain_tests::on_both_devices;

use super::grains::*;

on_both_devices! {
    /// The CPU device copies so many changes while its turns go on.
    async fn a_large_checkpoint_is_of_one_moment(device: Device) within 200 {
        let grains = if warpgrain_tests::on_emulator() { 300 } else { 20_000 };
        let setup = move |silo| crate::outbox::rig::small(silo, device).resident_with::<Account>(checkpointed().capacity(1 << 15));
        let mut silo = warpgrain::testing::TestSilo::start(setup).await.unwrap();
        let deposits = Vec::from_iter((0..grains).map(|key| (key, 1)));
        for _ in 0..4 {
            silo.load((0..grains).map(|key| (key, Account { balance: 1 }))).await.unwrap();
            let passes = Vec::from_iter((0..8).map(|_| silo.call_many(Account::DEPOSIT, &deposits)));
            silo.save().await.unwrap();
            futures::future::join_all(passes).await;
            silo.crash().await.unwrap();
            let balances = Vec::from_iter(crate::outbox::rig::all::<Account>(&silo).await.values().map(|it| it.balance));
            assert_eq!(balances.len() as u64, grains);
            assert!(balances.is_sorted_by(|a, b| a >= b) && balances[0] <= balances[balances.len() - 1] + 1);
        }
    }

    /// The table starts with room for 1,000, and so lists 16 changes. It grows twice, and deletes
    /// give its grains new numbers.
    async fn every_checkpoint_has_all_changes_before_it(device: Device) within 200 {
        let store = MemoryStore::new();
        let start = |device, store| {
            let options = checkpointed().active_capacity(4000);
            builder(device).store(store).resident_with::<Account>(options).start()
        };
        let silo = start(device, store.clone()).await.unwrap();
        let (mut model, mut random) = (BTreeMap::new(), fastrand::Rng::with_seed(14));
        for changes in [1, 0, 1, 10, 14, 15, 16, 17, 3, 700, 5, 900, 2, 0, 30, 1200, 7, 7] {
            let keys: Vec<_> = (0..changes).map(|_| random.u64(..3000)).collect();
            let deposits: Vec<_> = keys.iter().map(|&key| (key, key + 1)).collect();
            silo.call_many(Account::DEPOSIT, &deposits).await.into_result().unwrap();
            for (key, amount) in deposits {
                *model.entry(key).or_default() += amount;
            }
            for &key in keys.iter().take(3) {
                silo.delete::<Account>(key).await.unwrap();
                model.remove(&key);
            }
            let loaded = random.u64(..3000);
            silo.load([(loaded, Account { balance: 9 })]).await.unwrap();
            model.insert(loaded, 9);
            silo.save().await.unwrap();
        }
        silo.shutdown().await.unwrap();

        let silo = start(Device::Cpu, store).await.unwrap();
        assert_eq!(balances(&silo).await, Vec::from_iter(model));
    }
}
