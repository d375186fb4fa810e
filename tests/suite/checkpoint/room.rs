//! A store with more grains than a silo has room for.

use warpgrain::store::MemoryStore;
use warpgrain::{CheckpointError, Device, StartError};
use warpgrain_tests::on_both_devices;

use super::grains::*;

on_both_devices! {
    async fn a_silo_without_room_for_them_does_not_start_and_loses_none(device: Device) {
        let store = MemoryStore::new();
        let start = |room| {
            let options = checkpointed().capacity(room).active_capacity(16);
            builder(device).store(store.clone()).resident_with::<Account>(options).start()
        };
        let silo = start(100).await.unwrap();
        silo.load((0..100).map(|key| (key, Account { balance: key }))).await.unwrap();
        silo.shutdown().await.unwrap();

        let error = start(99).await.unwrap_err();
        assert!(error.to_string().contains("more than 99 grains of `Account`"), "{error}");
        assert!(matches!(error, StartError::Restore(CheckpointError::TooMany { capacity: 99, .. })));
        let silo = start(100).await.unwrap();
        assert_eq!(balances(&silo).await, Vec::from_iter((0..100).map(|key| (key, key))));
    }
}
