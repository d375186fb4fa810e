//! Grains that nobody has changed for a while.

use std::time::Duration;

use warpgrain::Device;
use warpgrain::store::Store;
use warpgrain_tests::on_both_devices;

use super::grains::*;

const DAY: Duration = Duration::from_secs(24 * 3600);

on_both_devices! {
    async fn a_grain_expires_in_a_running_silo_and_in_a_stopped_one(device: Device) {
        let mut silo = kit(device, |silo| {
            silo.resident_with::<Account>(checkpointed().expire(8 * DAY))
        })
        .await;
        silo.load((1..5).map(|key| (key, Account { balance: 1 }))).await.unwrap();
        silo.save().await.unwrap();
        silo.advance(5 * DAY).await;
        deposit(&silo, 2, 1).await;
        silo.grain::<Account>(1).balance().await.unwrap();
        silo.save().await.unwrap();
        silo.advance(2 * DAY).await;
        assert_eq!(balances(&silo).await.len(), 4);

        // A change counts before it is stored.
        deposit(&silo, 3, 2).await;
        silo.advance(2 * DAY).await;
        assert_eq!(balances(&silo).await, [(2, 2), (3, 3)]);
        silo.crash().await.unwrap();
        assert_eq!(balances(&silo).await, [(2, 2), (3, 3)]);

        silo.shutdown().await.unwrap();
        silo.clock().jump(4 * DAY);
        silo.restart().await.unwrap();
        assert_eq!(balances(&silo).await, [(3, 3)]);
        silo.advance(5 * DAY).await;
        assert_eq!(silo.store().scan("warpgrain.pages.Account", b"", 9).await.unwrap(), []);
        assert_eq!(deposit(&silo, 3, 1).await, 1);
    }
}
