//! A stored tag always goes with the stored state.

use warpgrain::store::{MemoryStore, StoreError};
use warpgrain::testing::StoreFault;
use warpgrain::{CheckpointError, Device, SiloBuilder};
use warpgrain_tests::{on_both_devices, within};

use super::grains::*;

fn tagged(silo: SiloBuilder) -> SiloBuilder {
    silo.resident_with::<Account>(checkpointed()).tagged_checkpoints()
}

on_both_devices! {
    async fn a_stream_counts_once_through_failures_crashes_and_shutdowns(device: Device) {
        let (mut silo, mut random) = (kit(device, tagged).await, fastrand::Rng::with_seed(3));
        let faults = [StoreFault::RefuseCommit, StoreFault::LoseAnswer, StoreFault::LoseCommit];
        let (mut offset, mut confirmed, mut failures) = (0, 0, 0);
        while offset < 100_u8 {
            deposit(&silo, u64::from(offset % 7), offset.into()).await;
            offset += 1;
            match random.u8(..20) {
                0..5 => {
                    silo.checkpoint([offset]).await.unwrap();
                    assert_eq!(silo.tag(), Some(vec![offset]));
                    confirmed = offset;
                }
                5..8 => {
                    silo.store().fail_next(random.choice(faults).unwrap());
                    failures += u32::from(silo.checkpoint([offset]).await.is_err());
                }
                way @ 8..10 => {
                    if way == 8 { silo.crash().await } else { silo.restart().await }.unwrap();
                    offset = silo.tag().map_or(0, |tag| tag[0]);
                    assert!(offset >= confirmed);
                }
                _ => {}
            }
        }
        assert!(failures > 5);
        let expected = (0..7).map(|key| (key, (key..100).step_by(7).sum()));
        assert_eq!(balances(&silo).await, Vec::from_iter(expected));
    }
}

#[test]
fn a_tag_ends_when_the_state_moves_on_without_one() {
    within(90, || async {
        let store = MemoryStore::new();
        let base = || builder(Device::Cpu).store(store.clone());
        let silo = tagged(base()).start().await.unwrap();
        assert!(matches!(silo.save().await, Err(CheckpointError::Tagged)));
        let long = silo.checkpoint(vec![0; (1 << 20) + 1]).await;
        assert!(matches!(long, Err(CheckpointError::Store(StoreError::TooLarge { .. }))));
        silo.checkpoint("").await.unwrap();
        silo.shutdown().await.unwrap();

        let silo = base().resident_with::<Account>(checkpointed()).start().await.unwrap();
        assert_eq!(silo.tag(), Some(Vec::new()));
        assert!(matches!(silo.checkpoint("1").await, Err(CheckpointError::Untagged)));
        deposit(&silo, 1, 1).await;
        silo.shutdown().await.unwrap();
        assert_eq!(tagged(base()).start().await.unwrap().tag(), None);
    });
}
