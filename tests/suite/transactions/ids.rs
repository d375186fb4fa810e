//! A call with an id runs once.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use warpgrain::testing::{StoreFault, TestSilo};
use warpgrain::{CallError, CallErrorKind, Context, Device, Outcome, Silo, grain};
use warpgrain_tests::on_both_devices;

use super::grains::*;
use crate::outbox::rig::{PATIENCE, builder, comes_true, small, volatile};

const HOUR: Duration = Duration::from_secs(3600);
const WAYS: [&str; 5] = ["resident call", "host call", "resident", "host", "mixed"];

/// Adds an amount to a balance that only this way changes, and gives that.
pub async fn add(silo: &Silo, way: &str, id: &str, amount: u64) -> Result<u64, CallError> {
    let id = &format!("{way} {id}");
    let moved = match way {
        "resident call" => return silo.grain::<Account>(1).with_call_id(id).deposit(amount).await,
        "host call" => return silo.grain::<Wallet>("1").with_call_id(id).deposit(amount).await,
        "resident" => silo.transact_once(id, TRANSFER, (2, 3), amount).await,
        "host" => silo.transact_once(id, GIVE, ("2", "3"), amount).await,
        _ => silo.transact_once(id, PAY_IN, ("4", 4), amount).await,
    };
    moved.map(Result::unwrap)
}

/// Repeats each way's call on all silos at once.
pub async fn each_runs_once(silos: &[Silo]) {
    for way in WAYS {
        let repeats = silos.iter().cycle().take(6).map(|silo| add(silo, way, "a", 5));
        assert_eq!(
            Vec::from_iter(join_all(repeats).await.into_iter().map(Result::unwrap)),
            [105; 6],
            "{way}"
        );
        assert_eq!(add(&silos[0], way, "b", 5).await.unwrap(), 110, "{way}");
        let taken = failure(add(&silos[silos.len() - 1], way, "a", 6).await);
        assert_eq!(taken, (CallErrorKind::IdTaken, Outcome::DidNotRun), "{way}");
    }
}

async fn start(device: Device) -> TestSilo {
    TestSilo::start(move |silo| with_all(small(silo, device)).remember_calls(HOUR)).await.unwrap()
}

on_both_devices! {
    async fn the_first_reply_comes_again_for_the_stated_time(device: Device) {
        let mut silo = start(device).await;
        each_runs_once(&[silo.clone(), silo.clone()]).await;
        silo.crash().await.unwrap();
        silo.advance(HOUR - Duration::from_secs(1)).await;
        each_runs_once(&[silo.clone()]).await;
        silo.advance(Duration::from_secs(2)).await;
        for way in WAYS {
            assert_eq!(add(&silo, way, "a", 1).await.unwrap(), 111, "{way}");
        }
    }

    async fn a_repeat_after_any_fault_of_the_store_counts_once(device: Device) within 200 {
        let silo = start(device).await;
        for (fault, round) in [StoreFault::LoseAnswer, StoreFault::LoseCommit, StoreFault::RefuseCommit].into_iter().zip(1..) {
            for way in WAYS {
                silo.settle().await.unwrap();
                silo.store().fail_next(fault);
                let (id, mut tries) = (format!("{fault:?}"), 0);
                while add(&silo, way, &id, 1).await.is_err() {
                    tries += 1;
                    assert!(tries < 5, "{way} {id}");
                }
                assert_eq!(add(&silo, way, &format!("after {id}"), 0).await.unwrap(), FUNDS + round, "{way} {id}");
            }
        }
    }

    async fn a_refusal_is_remembered_and_another_grain_or_method_is_not_the_same(device: Device) {
        let silo = start(device).await;
        for _ in 0..2 {
            assert_eq!(silo.transact_once("a", TRANSFER, (1, 2), 101).await.unwrap(), Err(TooPoor { lacks: 1 }));
            silo.grain::<Account>(1).deposit(5).await.unwrap();
        }
        assert_eq!(failure(silo.transact_once("a", TRANSFER, (1, 3), 101).await).0, CallErrorKind::IdTaken);
        assert_eq!(failure(silo.grain::<Wallet>("1").with_call_id("a").deposit(101).await).0, CallErrorKind::IdTaken);
    }

    async fn an_id_that_cannot_be_kept_is_refused(device: Device) {
        let silo = start(device).await;
        let (long, volatile) = ("x".repeat(513), with_accounts(builder(device), volatile()).start().await.unwrap());
        let refused = [
            silo.grain::<Wallet>("1").with_call_id("").deposit(1).await,
            silo.grain::<Account>(1).with_call_id(&long).deposit(1).await,
            silo.transact_once(&long, TOTAL, (1, 2, "1", "2"), ()).await,
            volatile.grain::<Account>(1).with_call_id("a").deposit(1).await,
            volatile.transact_once("a", TRANSFER, (1, 2), 1).await.map(Result::unwrap),
        ];
        for result in refused {
            assert!(matches!(failure(result), (CallErrorKind::Unsupported(_), Outcome::DidNotRun)));
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Porter(AtomicU64);

#[grain(durable)]
impl Porter {
    /// The first turn never ends.
    #[reentrant]
    async fn admit(&self) {
        if self.0.fetch_add(1, Relaxed) == 0 {
            std::future::pending::<()>().await;
        }
    }

    #[reentrant]
    async fn admitted(&self) -> u64 {
        self.0.load(Relaxed)
    }

    async fn finds_taken(&self, id: String, cx: &Context<Self>) -> bool {
        let nested = cx.grain::<Porter>(cx.key() + 1).with_call_id(&id).admitted().await;
        nested.is_err_and(|error| *error.kind() == CallErrorKind::IdTaken)
    }
}

#[test]
fn a_reentrant_turn_whose_change_another_has_stored_does_not_run_again() {
    warpgrain_tests::within(120, || async {
        let mut silo =
            TestSilo::start(|silo| small(silo, Device::Cpu).grain::<Porter>()).await.unwrap();
        let first = tokio::spawn(silo.grain::<Porter>(1).with_call_id("a").admit());
        assert!(
            comes_true(PATIENCE, async || silo.grain::<Porter>(1).admitted().await.unwrap() == 1)
                .await
        );
        silo.crash().await.unwrap();
        first.abort();
        let repeat = silo.grain::<Porter>(1).with_call_id("a").admit().await;
        assert_eq!(silo.grain::<Porter>(1).admitted().await.unwrap(), 1);
        assert!(matches!(failure(repeat).0, CallErrorKind::MaybeStored(_)));

        for _ in 0..2 {
            silo.grain::<Porter>(1).with_call_id("b").admit().await.unwrap();
            assert_eq!(silo.grain::<Porter>(1).admitted().await.unwrap(), 2);
        }
    });
}

#[test]
fn a_turn_that_passes_its_id_on_is_told_that_it_is_taken() {
    warpgrain_tests::within(120, || async {
        let silo =
            TestSilo::start(|silo| small(silo, Device::Cpu).grain::<Porter>()).await.unwrap();
        assert!(
            silo.grain::<Porter>(1).with_call_id("a").finds_taken("a".to_owned()).await.unwrap()
        );
    });
}
