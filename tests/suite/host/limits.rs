//! The limits on timers and on what travels with a call.

use std::time::Duration;

use warpgrain::testing::TestSilo;
use warpgrain::{CallErrorKind, Context, Outcome, Timer, grain};

use super::check;
use super::journal::{self, Journal};

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Default)]
struct Cook(u32);

#[grain]
impl Cook {
    fn set(&self, cx: &Context<Self>) -> Timer {
        cx.after(HOUR, Self::RING, ())
    }

    fn ring(&mut self) -> u32 {
        self.0 += 1;
        self.0
    }
}

#[test]
fn one_timer_too_many_is_refused_until_another_has_ended() {
    check(async || {
        let silo = TestSilo::start(|silo| silo.grain::<Cook>().max_timers(2)).await.unwrap();
        // Those of two activations, and then those of the silo.
        for key in 0..3 {
            let cook = silo.grain::<Cook>(key);
            let set = async || match key {
                2 => silo.after(HOUR, Cook::RING, key, ()),
                _ => cook.set().await.unwrap(),
            };
            let (first, _, third) = (set().await, set().await, set().await);
            assert_eq!(third.refusal().unwrap().kind(), &CallErrorKind::TooManyTimers { limit: 2 });
            assert!(silo.settle().await.unwrap_err().to_string().contains("`max_timers`"));
            first.cancel();
            assert!(set().await.refusal().is_none());
        }
        silo.advance(HOUR).await;
        for key in 0..3 {
            let cook = silo.grain::<Cook>(key);
            assert_eq!(cook.ring().await.unwrap(), 3);
            assert!(cook.set().await.unwrap().refusal().is_none());
        }
        assert!(silo.after(HOUR, Cook::RING, 0, ()).refusal().is_none());
    });
}

#[test]
fn a_request_context_past_its_limit_is_refused() {
    check(async || {
        let silo = journal::builder().start().await.unwrap();
        let full = silo.with_request("a", "x".repeat(16_384 - 33)).grain::<Journal>(1);
        full.note(1).await.unwrap();
        let over = full.with_request("b", "");
        for error in [over.note(2).await.unwrap_err(), over.one_way().note(3).await.unwrap_err()] {
            assert_eq!(
                error.kind(),
                &CallErrorKind::RequestTooLarge { size: 16_417, limit: 16_384 }
            );
            assert_eq!(error.outcome(), Outcome::DidNotRun);
        }
        assert_eq!(full.read().await.unwrap(), [1]);
    });
}
