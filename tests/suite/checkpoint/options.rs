//! Options that cannot work are refused at start.

use std::time::Duration;

use warpgrain::store::MemoryStore;
use warpgrain::{CheckpointError, Device};
use warpgrain_tests::within;

use super::grains::*;

#[test]
fn options_that_cannot_work_are_refused_with_the_reason() {
    within(90, || async {
        let silo = || builder(Device::Cpu).store(MemoryStore::new());
        let with = |options| silo().resident_with::<Account>(options);
        let cases = [
            (builder(Device::Cpu).resident_with::<Account>(checkpointed()), "a `store`"),
            (with(durable()).resident_with::<Account>(volatile()), "registered twice"),
            (with(durable().name("Holder")).resident_with::<Holder>(durable()), "as `Holder`"),
            (with(durable().name("")), "1 to 256 bytes"),
            (with(durable().migrate(1, |same: Account| same)), "raise its `version`"),
            (with(durable()).tagged_checkpoints(), "outrun the tags"),
            (with(checkpointed()).tagged_checkpoints().fall_back_to_cpu(), "earlier tag"),
        ];
        for (silo, reason) in cases {
            let error = silo.start().await.unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
        let saved = with(volatile()).start().await.unwrap().save().await;
        assert!(matches!(saved, Err(CheckpointError::NothingStored)));
    });
}

#[test]
fn the_longest_periods_are_fine() {
    within(90, || async {
        let silo = builder(Device::Cpu).store(MemoryStore::new()).checkpoint_every(Duration::MAX);
        let silo = silo.resident_with::<Account>(durable().expire(Duration::MAX));
        let silo = silo.resident_with::<Holder>(volatile().expire(Duration::MAX));
        let silo = silo.timeout(Duration::MAX).start().await.unwrap();
        assert_eq!(deposit(&silo, 1, 5).await, 5);
        silo.shutdown().await.unwrap();
    });
}
