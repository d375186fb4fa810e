//! Reminders.

use std::time::Duration;

use warpgrain::store::{MemoryStore, Store, StoreError};
use warpgrain::testing::{StoreFault, TestSilo, VirtualClock};
use warpgrain::{Context, ReminderError, Schedule, Silo, StartError, grain};

use super::account::{Account, bank};
use super::check;

const HOUR: Duration = Duration::from_secs(3600);

/// Stores the minutes, since the clock's start, at which it was woken.
#[derive(Default)]
struct Sleeper(Vec<u64>);

#[grain(key = String, durable = 0)]
impl Sleeper {
    fn wake(&mut self, cx: &Context<Self>) {
        self.0.push(cx.now().duration_since(VirtualClock::new().now()).unwrap().as_secs() / 60);
    }

    /// Wakes, and sets itself again, three times in all.
    async fn snooze(&mut self, cx: &Context<Self>) {
        self.wake(cx);
        match self.0.len() {
            3.. => cx.cancel_reminder(Self::SNOOZE).await.unwrap(),
            times => cx.remind(Self::SNOOZE, Schedule::every(times as u32 * HOUR)).await.unwrap(),
        }
    }

    /// Takes longer than the silos of some tests give a call.
    async fn doze(&mut self, cx: &Context<Self>) {
        tokio::time::sleep(Duration::from_millis(1200)).await;
        self.wake(cx);
    }

    fn scream(&mut self) {
        panic!("a nightmare");
    }

    fn leave(&self, cx: &Context<Self>) {
        cx.delete();
    }

    fn times(&self) -> Vec<u64> {
        self.0.clone()
    }
}

async fn start() -> TestSilo {
    TestSilo::start(|silo| silo.grain::<Sleeper>()).await.unwrap()
}

async fn times(silo: &Silo, key: &str) -> Vec<u64> {
    silo.grain::<Sleeper>(key).times().await.unwrap()
}

async fn stored(store: &dyn Store) -> usize {
    store.scan("warpgrain.reminders", b"", usize::MAX).await.unwrap().len()
}

#[test]
fn reminders_wake_grains_and_are_replaced_and_cancelled() {
    check(async || {
        let silo = start().await;
        let now = silo.clock().now();
        let schedules = [
            ("once", Schedule::after(HOUR), vec![60]),
            ("dated", Schedule::at(now + 2 * HOUR).then_every(HOUR), vec![120, 180, 240]),
            ("past", Schedule::at(now - HOUR), vec![0]),
            ("never", Schedule::every(Duration::MAX), vec![]),
        ];
        for (key, schedule, _) in &schedules {
            silo.remind(Sleeper::WAKE, *key, Schedule::every(HOUR / 60)).await.unwrap();
            silo.remind(Sleeper::WAKE, *key, *schedule).await.unwrap();
        }
        silo.advance(4 * HOUR).await;
        assert_eq!(stored(silo.store()).await, 2);
        for key in ["dated", "never", "unknown"] {
            silo.cancel_reminder(Sleeper::WAKE, key).await.unwrap();
        }
        silo.advance(4 * HOUR).await;
        for (key, _, expected) in schedules {
            assert_eq!(times(&silo, key).await, expected, "{key}");
        }
        assert_eq!(stored(silo.store()).await, 0);
    });
}

#[test]
fn after_a_long_stop_a_reminder_ticks_once_and_keeps_its_beat() {
    check(async || {
        let mut silo = start().await;
        silo.remind(Sleeper::WAKE, "a", Schedule::every(HOUR)).await.unwrap();
        silo.advance(HOUR).await;
        silo.clock().jump(5 * HOUR / 2);
        silo.crash().await.unwrap();
        silo.advance(HOUR).await;
        silo.restart().await.unwrap();
        silo.advance(HOUR).await;
        assert_eq!(times(&silo, "a").await, [60, 210, 240, 300]);
    });
}

#[test]
fn a_turn_can_set_and_cancel_the_reminder_that_called_it() {
    check(async || {
        let mut silo = start().await;
        silo.remind(Sleeper::SNOOZE, "a", Schedule::after(HOUR)).await.unwrap();
        silo.advance(HOUR).await;
        silo.crash().await.unwrap();
        silo.advance(24 * HOUR).await;
        assert_eq!((times(&silo, "a").await, stored(silo.store()).await), (vec![60, 120, 240], 0));
    });
}

#[test]
fn a_tick_is_tried_until_its_change_is_stored_but_a_panic_is_final() {
    check(async || {
        let silo = start().await;
        silo.remind(Sleeper::WAKE, "a", Schedule::after(HOUR)).await.unwrap();
        for fault in [StoreFault::RefuseRead, StoreFault::RefuseCommit] {
            silo.store().fail_all(fault);
            silo.advance(HOUR).await;
            silo.settle().await.unwrap_err();
        }
        silo.store().heal();
        silo.remind(Sleeper::SCREAM, "a", Schedule::after(HOUR)).await.unwrap();
        silo.advance(3 * HOUR).await;
        let report = silo.settle().await.unwrap_err().to_string();
        assert!(report.starts_with("1 message") && report.contains("a nightmare"), "{report}");
        assert_eq!((times(&silo, "a").await, stored(silo.store()).await), (vec![120], 0));
    });
}

#[test]
fn deleting_a_grain_removes_its_reminders_and_no_others() {
    check(async || {
        let silo = start().await;
        for key in ["a", "ab", "b"] {
            silo.remind(Sleeper::WAKE, key, Schedule::every(HOUR)).await.unwrap();
        }
        silo.delete::<Sleeper>("a").await.unwrap();
        silo.grain::<Sleeper>("b").leave().await.unwrap();
        silo.advance(HOUR).await;
        let woken = [times(&silo, "a").await, times(&silo, "ab").await, times(&silo, "b").await];
        assert_eq!((woken, stored(silo.store()).await), ([vec![], vec![60], vec![]], 1));
    });
}

#[test]
fn clearing_a_type_removes_the_reminders_of_grains_without_a_state_too() {
    check(async || {
        let silo =
            TestSilo::start(|silo| silo.grain::<Sleeper>().grain::<Account>()).await.unwrap();
        silo.remind(Sleeper::WAKE, "a", Schedule::every(HOUR)).await.unwrap();
        silo.remind(Account::PAY_INTEREST, "a", Schedule::every(HOUR)).await.unwrap();
        silo.stored::<Sleeper>().clear().await.unwrap();
        silo.advance(HOUR).await;
        assert_eq!((times(&silo, "a").await, stored(silo.store()).await), (vec![], 1));
        assert_eq!(silo.grain::<Account>("a").balance().await.unwrap(), 1);
    });
}

#[test]
fn a_tick_that_outlasts_a_calls_timeout_runs_once() {
    check(async || {
        let silo = TestSilo::start(|silo| silo.grain::<Sleeper>().timeout(Duration::from_secs(1)));
        let silo = silo.await.unwrap();
        silo.remind(Sleeper::DOZE, "a", Schedule::after(HOUR)).await.unwrap();
        silo.after(HOUR, Sleeper::DOZE, "b", ());
        silo.advance(HOUR + HOUR / 60).await;
        let silo = silo.with_timeout(HOUR);
        silo.settle().await.unwrap();
        assert_eq!([times(&silo, "a").await, times(&silo, "b").await], [[60], [60]]);
    });
}

#[test]
fn the_reminders_of_a_silo_that_starts_paused_wait_until_it_resumes() {
    check(async || {
        let mut silo = TestSilo::start(|silo| silo.grain::<Sleeper>().paused()).await.unwrap();
        for key in ["a", "b"] {
            silo.remind(Sleeper::WAKE, key, Schedule::after(HOUR)).await.unwrap();
        }
        silo.restart().await.unwrap();
        silo.advance(2 * HOUR).await;
        silo.cancel_reminder(Sleeper::WAKE, "b").await.unwrap();
        silo.resume();
        silo.advance(HOUR).await;
        assert_eq!([times(&silo, "a").await, times(&silo, "b").await], [vec![120], vec![]]);
    });
}

#[test]
fn thousands_of_reminders_survive_a_restart_and_a_silo_that_lacks_their_type() {
    check(async || {
        let mut silo = start().await;
        for key in 0..2500 {
            silo.remind(Sleeper::WAKE, key.to_string(), Schedule::after(HOUR)).await.unwrap();
        }
        let other = Silo::builder().store(silo.store().clone()).retired("Sleeper");
        other.start().await.unwrap().shutdown().await.unwrap();
        silo.restart().await.unwrap();
        silo.advance(HOUR).await;
        assert_eq!(silo.store().scan("Sleeper", b"", usize::MAX).await.unwrap().len(), 2500);
    });
}

#[test]
fn the_later_of_two_silos_on_one_store_has_the_reminders() {
    check(async || {
        let (store, clocks) = (MemoryStore::new(), [VirtualClock::new(), VirtualClock::new()]);
        let start = async |clock: &VirtualClock| {
            let silo = Silo::builder().store(store.clone()).clock(clock.clone());
            silo.grain::<Sleeper>().start().await.unwrap()
        };
        let earlier = start(&clocks[0]).await;
        for (key, hours) in [("earlier first", 1), ("later first", 2), ("cancelled", 2)] {
            earlier.remind(Sleeper::WAKE, key, Schedule::every(hours * HOUR)).await.unwrap();
        }
        let later = start(&clocks[1]).await;
        later.cancel_reminder(Sleeper::WAKE, "cancelled").await.unwrap();
        for (silo, hours) in [(0, 1), (1, 2), (0, 1)] {
            clocks[silo].advance(hours * HOUR).await;
        }
        for (key, expected) in
            [("earlier first", vec![60, 120]), ("later first", vec![120]), ("cancelled", vec![])]
        {
            let times: Option<Vec<u64>> = later.stored::<Sleeper>().peek(key).await.unwrap();
            assert_eq!(times.unwrap_or_default(), expected, "{key}");
        }
        assert_eq!(stored(&store).await, 2);
        let refused = earlier.remind(Sleeper::WAKE, "new", Schedule::after(HOUR)).await;
        assert!(refused.unwrap_err().to_string().contains("another silo"));
    });
}

#[test]
fn a_reminder_rings_by_the_real_clock() {
    check(async || {
        let silo = bank(MemoryStore::new()).await;
        let schedule = Schedule::every(Duration::from_millis(5));
        silo.remind(Account::PAY_INTEREST, "ada", schedule).await.unwrap();
        while silo.grain::<Account>("ada").balance().await.unwrap() < 3 {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        silo.shutdown().await.unwrap();
    });
}

#[test]
fn a_reminder_that_cannot_be_kept_is_refused() {
    #[derive(Default)]
    struct Twin<const N: u8>;

    #[grain]
    impl<const N: u8> Twin<N> {
        fn wake(&self) {}
    }

    check(async || {
        let hourly = Schedule::every(HOUR);
        let bare = Silo::builder().grain::<Twin<0>>().start().await.unwrap();
        assert_eq!(bare.remind(Twin::<0>::WAKE, 1, hourly).await, Err(ReminderError::NoStore));
        let twins =
            TestSilo::start(|silo| silo.grain::<Twin<0>>().grain::<Twin<1>>()).await.unwrap();
        assert_eq!(
            twins.remind(Twin::<0>::WAKE, 1, hourly).await,
            Err(ReminderError::Ambiguous("Twin"))
        );
        assert_eq!(
            twins.remind(Sleeper::WAKE, "a", hourly).await,
            Err(ReminderError::Unregistered("Sleeper"))
        );

        let mut silo = start().await;
        silo.store().fail_next(StoreFault::RefuseCommit);
        let refused = silo.remind(Sleeper::WAKE, "a", hourly).await;
        assert!(matches!(refused, Err(ReminderError::Store(StoreError::Unavailable(_)))));
        silo.advance(HOUR).await;
        assert_eq!(times(&silo, "a").await, [0; 0]);
        silo.shutdown().await.unwrap();
        assert_eq!(silo.remind(Sleeper::WAKE, "a", hourly).await, Err(ReminderError::ShutDown));
        silo.store().fail_all(StoreFault::RefuseRead);
        assert!(matches!(silo.restart().await, Err(StartError::Store(_))));
    });
}
