//! Stopping a silo.

use std::time::Duration;

use futures::future::{join_all, try_join_all};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use warpgrain::{CallErrorKind, Outcome, ShutdownError, Silo, grain};

use super::check;
use super::journal::{self, Journal, SOON, hold};

/// Hands in its total when it deactivates.
struct Till {
    total: u32,
    bank: UnboundedSender<u32>,
}

#[grain]
impl Till {
    fn add(&mut self) {
        self.total += 1;
    }

    async fn on_deactivate(&mut self) {
        tokio::time::sleep(Duration::from_millis(1)).await;
        _ = self.bank.send(self.total);
    }
}

#[test]
fn what_was_sent_runs_and_what_comes_later_is_refused() {
    check(async || {
        let silo = journal::builder().mailbox(2).start().await.unwrap();
        let journal = silo.grain::<Journal>(1);
        let (release, _) = hold(&journal).await;
        let calls: Vec<_> = (0..5).map(|entry| journal.note(entry)).collect();
        let stopped = silo.shutdown();
        let late = journal.note(9).await.unwrap_err();
        assert_eq!((late.kind(), late.outcome()), (&CallErrorKind::ShutDown, Outcome::DidNotRun));
        drop(release);
        stopped.await.unwrap();
        assert_eq!(try_join_all(calls).await.unwrap(), [1, 2, 3, 4, 5]);
        silo.shutdown().await.unwrap();
    });
}

#[test]
fn a_turn_that_outlasts_the_shutdown_is_cut_off() {
    check(async || {
        let silo = journal::builder().start().await.unwrap();
        let journal = silo.grain::<Journal>(1);
        let (_release, held) = hold(&journal).await;
        let queued = journal.note(1);
        let error = silo.with_timeout(SOON).shutdown().await.unwrap_err();
        assert!(matches!(error, ShutdownError::CutOff { grains: 1, .. }), "{error}");
        let (held, queued) = (held.await.unwrap_err(), queued.await.unwrap_err());
        assert_eq!([held.kind(), queued.kind()], [&CallErrorKind::ShutDown; 2]);
        assert_eq!([held.outcome(), queued.outcome()], [Outcome::MayHaveRun, Outcome::DidNotRun]);
    });
}

#[test]
fn dropping_the_last_handle_deactivates_the_grains_and_frees_the_silo() {
    check(async || {
        let (bank, mut paid) = unbounded_channel();
        let silo =
            Silo::builder().grain_with::<Till>(move |_| Till { total: 0, bank: bank.clone() });
        let till = silo.start().await.unwrap().grain::<Till>(1);
        till.add().await.unwrap();
        till.one_way().add().await.unwrap();
        drop(till);
        assert_eq!(paid.recv().await, Some(2));
        assert_eq!(paid.recv().await, None);
    });
}

#[test]
fn calls_that_race_a_shutdown_run_or_say_that_they_did_not() {
    check(async || {
        for round in 0..20 {
            let (bank, mut paid) = unbounded_channel();
            let silo = Silo::builder()
                .threads(2)
                .grain_with::<Till>(move |_| Till { total: 0, bank: bank.clone() });
            let silo = silo.start().await.unwrap();
            let callers: Vec<_> = (0..3)
                .map(|_| {
                    let silo = silo.clone();
                    tokio::spawn(async move {
                        for answered in 0.. {
                            if let Err(error) =
                                silo.grain::<Till>(u64::from(answered / 2)).add().await
                            {
                                assert_eq!(
                                    (error.kind(), error.outcome()),
                                    (&CallErrorKind::ShutDown, Outcome::DidNotRun)
                                );
                                return answered;
                            }
                        }
                        0u32
                    })
                })
                .collect();
            tokio::time::sleep(Duration::from_micros(200 * round)).await;
            silo.shutdown().await.unwrap();
            let answered: u32 = join_all(callers).await.into_iter().map(Result::unwrap).sum();
            assert_eq!(std::iter::from_fn(|| paid.try_recv().ok()).sum::<u32>(), answered);
        }
    });
}
