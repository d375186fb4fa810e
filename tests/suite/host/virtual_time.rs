//! Timers and idle collection, to the second, on a clock that the test moves.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use warpgrain::testing::{TestSilo, VirtualClock};
use warpgrain::{Context, grain};

use super::check;

const SECOND: Duration = Duration::from_secs(1);

type Log = Arc<Mutex<Vec<(&'static str, u64)>>>;

/// Logs what happens to it, with the seconds since the clock's start.
struct Diarist(Log);

#[grain(idle = 100 * SECOND)]
impl Diarist {
    fn on_deactivate(&self, cx: &Context<Self>) {
        self.write("left", cx);
    }

    fn write(&self, what: &'static str, cx: &Context<Self>) {
        let start: SystemTime = VirtualClock::new().now();
        self.0.lock().unwrap().push((what, cx.now().duration_since(start).unwrap().as_secs()));
    }

    fn plan(&self, cx: &Context<Self>) {
        cx.every(30 * SECOND, Self::WRITE, "every");
        cx.after(45 * SECOND, Self::POSTPONE, ());
        cx.after(Duration::MAX, Self::WRITE, "never");
    }

    fn postpone(&self, cx: &Context<Self>) {
        cx.after(5 * SECOND, Self::WRITE, "postponed");
    }
}

async fn start() -> (TestSilo, impl Fn() -> Vec<(&'static str, u64)>) {
    let log = Log::default();
    let own = log.clone();
    let silo = TestSilo::start(move |silo| {
        let log = own.clone();
        silo.grain_with(move |_: &u64| Diarist(log.clone()))
    });
    (silo.await.unwrap(), move || std::mem::take(&mut log.lock().unwrap()))
}

#[test]
fn one_advance_runs_timers_in_order_until_the_grain_is_idle() {
    check(async || {
        let (silo, log) = start().await;
        silo.grain::<Diarist>(1).plan().await.unwrap();
        silo.advance(1000 * SECOND).await;
        let expected =
            [("every", 30), ("postponed", 50), ("every", 60), ("every", 90), ("left", 100)];
        assert_eq!(log(), expected);
    });
}

#[test]
fn each_call_puts_idle_collection_off() {
    check(async || {
        let (silo, log) = start().await;
        for call in 0..50 {
            silo.grain::<Diarist>(1).write("call").await.unwrap();
            silo.advance(99 * SECOND).await;
            assert_eq!(log(), [("call", 99 * call)]);
        }
        silo.advance(SECOND).await;
        assert_eq!(log(), [("left", 99 * 49 + 100)]);
    });
}

#[test]
fn a_silos_timer_skips_missed_ticks_keeps_its_beat_and_can_be_cancelled() {
    check(async || {
        let (silo, log) = start().await;
        let timer = silo.every(10 * SECOND, Diarist::WRITE, 1, "tick");
        silo.clock().jump(35 * SECOND);
        silo.advance(15 * SECOND).await;
        timer.cancel();
        silo.advance(20 * SECOND).await;
        assert_eq!(log(), [("tick", 35), ("tick", 40), ("tick", 50)]);
    });
}

#[test]
fn a_crash_runs_no_hook_and_a_restart_does() {
    check(async || {
        let (mut silo, log) = start().await;
        silo.grain::<Diarist>(1).plan().await.unwrap();
        silo.every(SECOND, Diarist::WRITE, 1, "tick");
        silo.crash().await.unwrap();
        silo.advance(1000 * SECOND).await;
        silo.grain::<Diarist>(1).plan().await.unwrap();
        silo.restart().await.unwrap();
        assert_eq!(log(), [("left", 1000)]);
    });
}
