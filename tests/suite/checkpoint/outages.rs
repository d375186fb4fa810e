//! A store that fails, hangs, or is taken over.

use std::time::Duration;

use futures::join;
use warpgrain::store::{MemoryStore, StoreError};
use warpgrain::testing::StoreFault;
use warpgrain::{CallErrorKind, CheckpointError, Device, Health, Outcome, ShutdownError};
use warpgrain_tests::on_both_devices;

use super::grains::*;

on_both_devices! {
    async fn a_durable_call_fails_with_its_write_which_is_tried_again(device: Device) {
        let mut silo = kit(device, |silo| silo.resident_with::<Account>(durable())).await;
        let faults = [StoreFault::RefuseCommit, StoreFault::LoseAnswer, StoreFault::LoseCommit];
        for (key, fault) in (0..).zip(faults) {
            silo.store().fail_all(fault);
            for _ in 0..2 {
                let error = silo.grain::<Account>(key).deposit(1).await.unwrap_err();
                assert!(matches!(error.kind(), CallErrorKind::MaybeStored(_)), "{error}");
                assert_eq!(error.outcome(), Outcome::MayHaveRun);
            }
            assert!(matches!(silo.health(), Health::Unsaved(_)));
            silo.store().heal();
            until(|| silo.health() == Health::Healthy).await;
        }
        silo.crash().await.unwrap();
        assert_eq!(balances(&silo).await, [(0, 2), (1, 2), (2, 2)]);
    }

    async fn nobody_sees_a_durable_change_before_the_store_has_it(device: Device) {
        let silo = kit(device, |silo| {
            let silo = silo.resident_with::<Account>(durable()).resident_with::<Holder>(checkpointed());
            silo.timeout(Duration::from_secs(2))
        })
        .await;
        silo.store().fail_next(StoreFault::Hang);
        let store = silo.store();
        // The first commit hangs until its deadline, so whatever is seen needs a second.
        let seen = |what| assert!(store.commits() > 1, "{what} was seen before it was stored");
        let change = async { silo.grain::<Account>(1).deposit(5).await.map(|_| seen("a reply")) };
        let later = async {
            until(|| store.commits() > 0).await;
            silo.grain::<Holder>(1).take(1).await.expect("other grains go on meanwhile");
            let read = async { silo.grain::<Account>(1).balance().await.map(|_| seen("a read")) };
            _ = join!(read, async { silo.peek::<Account>(1).await.map(|_| seen("a peek")) });
        };
        _ = join!(change, later);
        silo.save().await.unwrap();
        assert_eq!(deposit(&silo, 1, 1).await, 6);
    }

    async fn a_shutdown_says_when_it_could_not_save(device: Device) {
        let mut silo = kit(device, |silo| silo.resident_with::<Account>(checkpointed())).await;
        deposit(&silo, 1, 5).await;
        silo.save().await.unwrap();
        silo.store().fail_all(StoreFault::RefuseCommit);
        deposit(&silo, 1, 5).await;
        let error = silo.shutdown().await.unwrap_err();
        assert!(matches!(error, ShutdownError::Unsaved(CheckpointError::Store(_))), "{error}");
        silo.store().heal();
        silo.restart().await.unwrap();
        assert_eq!(balances(&silo).await, [(1, 5)]);
    }

    async fn a_second_silo_takes_the_grains_from_the_first(device: Device) {
        let store = MemoryStore::new();
        let start = async |device| {
            let silo = builder(device).store(store.clone()).resident_with::<Account>(durable());
            silo.start().await.unwrap()
        };
        let first = start(device).await;
        deposit(&first, 1, 5).await;
        let second = start(Device::Cpu).await;
        let error = first.grain::<Account>(1).deposit(100).await.unwrap_err();
        assert!(error.to_string().contains("new owner"), "{error}");
        assert!(matches!(first.save().await, Err(CheckpointError::Store(StoreError::Fenced { .. }))));
        assert_eq!(deposit(&second, 1, 1).await, 6);
        first.shutdown().await.unwrap_err();
        assert_eq!(balances(&start(Device::Cpu).await).await, [(1, 6)]);
    }
}
