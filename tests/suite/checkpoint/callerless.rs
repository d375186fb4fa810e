//! Changes that no caller waits for: those of one-way messages, reminders and hooks.

use std::time::Duration;

use warpgrain::testing::{FlakyStore, StoreFault};
use warpgrain::{CallErrorKind, Device, DeviceData, Schedule, SettleError, resident};
use warpgrain_tests::on_both_devices;

use super::grains::*;

const HOUR: Duration = Duration::from_secs(3600);

#[derive(DeviceData, Default)]
struct Guest {
    has_left: bool,
}

#[resident]
impl Guest {
    fn visit(&mut self) {}

    fn on_deactivate(&mut self) {
        self.has_left = true;
    }
}

on_both_devices! {
    async fn what_has_settled_in_a_durable_grain_is_stored(device: Device) {
        let mut silo = kit(device, |silo| silo.resident_with::<Account>(durable())).await;
        silo.grain::<Account>(1).one_way().deposit(5).await.unwrap();
        silo.settle().await.unwrap();
        silo.crash().await.unwrap();
        assert_eq!(balances(&silo).await, [(1, 5)]);

        silo.store().fail_all(StoreFault::RefuseCommit);
        silo.grain::<Account>(1).one_way().deposit(5).await.unwrap();
        let error = silo.settle().await.unwrap_err();
        assert!(matches!(error, SettleError::Unsettled(CallErrorKind::MaybeStored(_))), "{error}");
    }

    async fn no_crash_undoes_a_reminders_tick_and_a_clearing_ends_the_rest(device: Device) {
        let mut silo = kit(device, |silo| silo.resident_with::<Account>(checkpointed())).await;
        silo.remind_named("gift", Account::DEPOSIT, 1, 100, Schedule::after(HOUR)).await.unwrap();
        silo.remind_named("pay", Account::DEPOSIT, 2, 1, Schedule::after(2 * HOUR)).await.unwrap();
        silo.advance(HOUR).await;
        silo.crash().await.unwrap();
        assert_eq!(balances(&silo).await, [(1, 100)]);

        assert_eq!(silo.clear::<Account>().await.unwrap(), 1);
        silo.advance(2 * HOUR).await;
        assert_eq!(balances(&silo).await, []);
    }

    async fn a_silo_without_traffic_stores_what_an_idle_grains_hook_changed(device: Device) {
        let store = FlakyStore::new();
        let start = async |options| {
            let silo = builder(device).store(store.clone()).checkpoint_every(Duration::from_millis(5));
            silo.resident_with::<Guest>(options).start().await.unwrap()
        };
        let silo = start(checkpointed().idle(Duration::from_millis(200))).await;
        silo.grain::<Guest>(1).visit().await.unwrap();
        silo.save().await.unwrap();
        // On a slow machine the grain may have left before the first commit.
        if !silo.peek::<Guest>(1).await.unwrap().unwrap().has_left {
            until(|| store.commits() == 2).await;
            assert!(start(checkpointed()).await.peek::<Guest>(1).await.unwrap().unwrap().has_left);
        }
    }
}
