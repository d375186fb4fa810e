//! Reminders that are far off stay in the store, and are read again in time.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use warpgrain::store::MemoryStore;
use warpgrain::testing::{StoreFault, TestSilo, VirtualClock};
use warpgrain::{Context, Schedule, Silo, grain};

use super::check;

const MINUTE: Duration = Duration::from_secs(60);
const DAY: Duration = Duration::from_secs(24 * 3600);

type Log = Arc<std::sync::Mutex<Vec<(u64, SystemTime)>>>;

struct Bell(Log);

#[grain]
impl Bell {
    fn ring(&self, cx: &Context<Self>) {
        self.0.lock().unwrap().push((*cx.key(), cx.now()));
    }
}

async fn start() -> (TestSilo, Log) {
    let log = Log::default();
    let own = log.clone();
    let silo = TestSilo::start(move |silo| {
        let log = own.clone();
        silo.grain_with(move |_: &u64| Bell(log.clone()))
    });
    (silo.await.unwrap(), log)
}

fn rung(log: &Log) -> Vec<(u64, SystemTime)> {
    std::mem::take(&mut log.lock().unwrap())
}

#[test]
fn each_ticks_once_on_its_date_however_far_off() {
    check(async || {
        let (mut silo, log) = start().await;
        let (now, delay) = (silo.clock().now(), |key: u64| (key * key + 1) as u32 * MINUTE);
        for key in 0..600 {
            silo.remind(Bell::RING, key, Schedule::after(delay(key))).await.unwrap();
        }
        silo.advance(10 * DAY).await;
        silo.restart().await.unwrap();
        silo.advance(365 * DAY).await;
        assert_eq!(rung(&log), Vec::from_iter((0..600).map(|key| (key, now + delay(key)))));
    });
}

#[test]
fn one_that_is_only_in_the_store_can_be_replaced_cancelled_and_deleted() {
    check(async || {
        for restarts in [false, true] {
            let (mut silo, log) = start().await;
            let now = silo.clock().now();
            for key in 0..5 {
                silo.remind(Bell::RING, key, Schedule::after(DAY)).await.unwrap();
            }
            if restarts {
                silo.restart().await.unwrap();
            }
            silo.remind(Bell::RING, 0, Schedule::after(MINUTE)).await.unwrap();
            silo.remind(Bell::RING, 1, Schedule::after(2 * DAY)).await.unwrap();
            silo.cancel_reminder(Bell::RING, 2).await.unwrap();
            silo.delete::<Bell>(3).await.unwrap();
            assert_eq!(silo.reminders_of::<Bell>(3).await.unwrap(), []);
            silo.advance(3 * DAY).await;
            assert_eq!(rung(&log), [(0, now + MINUTE), (4, now + DAY), (1, now + 2 * DAY)]);
        }
    });
}

#[test]
fn a_store_that_fails_while_it_is_read_again_delays_no_tick() {
    check(async || {
        let (silo, log) = start().await;
        let now = silo.clock().now();
        silo.remind(Bell::RING, 7, Schedule::after(DAY)).await.unwrap();
        silo.store().fail_all(StoreFault::RefuseRead);
        silo.advance(DAY - MINUTE).await;
        silo.store().heal();
        silo.advance(DAY).await;
        assert_eq!(rung(&log), [(7, now + DAY)]);
    });
}

#[test]
fn a_silo_that_has_lost_the_reminders_does_not_bring_them_back() {
    check(async || {
        let (store, clock, log) = (MemoryStore::new(), VirtualClock::new(), Log::default());
        let start = async || {
            let (silo, log) = (Silo::builder().store(store.clone()), log.clone());
            let silo = silo.clock(clock.clone()).grain_with(move |_: &u64| Bell(log.clone()));
            silo.start().await.unwrap()
        };
        let (first, now) = (start().await, clock.now());
        first.remind(Bell::RING, 7, Schedule::every(DAY)).await.unwrap();
        let _second = start().await;
        clock.advance(2 * DAY).await;
        assert_eq!(rung(&log), [(7, now + DAY), (7, now + 2 * DAY)]);
    });
}

#[test]
fn one_whose_commit_had_no_answer_goes_with_its_grain() {
    check(async || {
        let (silo, _) = start().await;
        silo.remind(Bell::RING, 1, Schedule::after(DAY)).await.unwrap();
        silo.store().fail_next(StoreFault::LoseAnswer);
        silo.remind(Bell::RING, 7, Schedule::after(DAY)).await.unwrap_err();
        silo.delete::<Bell>(7).await.unwrap();
        assert_eq!(silo.reminders_of::<Bell>(7).await.unwrap(), []);
    });
}
