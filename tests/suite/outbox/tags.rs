//! Every stored grain of a silo with tags matches the tag, or the silo does not start.

use std::time::Duration;

use warpgrain::testing::TestSilo;
use warpgrain::{Device, DeviceData, SiloBuilder, grain, resident};
use warpgrain_tests::on_both_devices;

use super::rig::*;

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Default)]
struct Journal(u64);

#[grain(durable = 0)]
impl Journal {
    fn apply(&mut self, event: u64) -> u64 {
        self.0 += event;
        self.0
    }
}

#[derive(Default, DeviceData)]
struct Total(u64);

#[resident]
impl Total {
    fn apply(&mut self, event: u64) -> u64 {
        self.0 += event;
        self.0
    }
}

/// Gives `None` for a refusal, which must name the type.
async fn start(
    device: Device,
    name: &str,
    setup: fn(SiloBuilder) -> SiloBuilder,
) -> Option<TestSilo> {
    let started =
        TestSilo::start(move |silo| setup(small(silo, device).tagged_checkpoints())).await;
    started.map_err(|refusal| assert!(refusal.to_string().contains(name), "{refusal}")).ok()
}

on_both_devices! {
    async fn a_durable_host_grain_applies_a_replayed_event_once(device: Device) {
        let setup = |silo: SiloBuilder| silo.grain::<Journal>().resident_with::<Total>(checkpointed());
        let Some(mut silo) = start(device, "Journal", setup).await else { return };
        silo.grain::<Journal>(0).apply(1).await.unwrap();
        silo.checkpoint("after 1").await.unwrap();
        silo.grain::<Journal>(0).apply(10).await.unwrap();
        silo.crash().await.unwrap();

        assert_eq!(silo.tag(), Some(b"after 1".to_vec()));
        assert_eq!(silo.grain::<Journal>(0).apply(10).await.unwrap(), 11);
    }

    async fn expiry_does_not_empty_the_grains_under_a_tag(device: Device) {
        let setup = |silo: SiloBuilder| silo.resident_with::<Total>(checkpointed().expire(HOUR));
        let Some(mut silo) = start(device, "Total", setup).await else { return };
        silo.grain::<Total>(0).apply(1).await.unwrap();
        silo.checkpoint("after 1").await.unwrap();
        silo.advance(3 * HOUR).await;
        silo.crash().await.unwrap();
        silo.advance(Duration::ZERO).await;

        assert_eq!(silo.tag(), Some(b"after 1".to_vec()));
        assert_eq!(silo.grain::<Total>(0).apply(10).await.unwrap(), 11);
    }
}
