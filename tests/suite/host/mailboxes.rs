//! Order, bounds and deadlines.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::join_all;
use warpgrain::{CallError, CallErrorKind, Context, Outcome, Overload, grain};

use super::check;
use super::journal::{self, Journal, SOON, hold};

#[derive(Default)]
struct Relay;

#[grain]
impl Relay {
    async fn deadline(&self, hops: u64, cx: &Context<Self>) -> Option<Instant> {
        match hops {
            0 => cx.deadline(),
            _ => cx.grain::<Relay>(cx.key() + 1).deadline(hops - 1).await.unwrap(),
        }
    }

    async fn note(&self, told: tokio::sync::oneshot::Sender<CallError>, cx: &Context<Self>) {
        _ = told.send(cx.grain::<Journal>(1).note(1).await.unwrap_err());
    }

    fn block(&self, until: std::sync::mpsc::Receiver<()>) {
        _ = until.recv();
    }
}

#[test]
fn senders_wait_for_room_and_keep_their_place() {
    check(async || {
        let silo = journal::builder().mailbox(3).start().await.unwrap();
        let journal = silo.grain::<Journal>(1);
        let (release, _) = hold(&journal).await;
        let mut sends: Vec<_> = (0..10).map(|entry| journal.one_way().note(entry)).collect();
        let waiting = sends.split_off(3);
        assert!(sends.into_iter().all(|send| matches!(send.now_or_never(), Some(Ok(())))));
        let mut waiting: Vec<_> = waiting.into_iter().rev().collect();
        assert!(waiting.iter_mut().all(|send| send.now_or_never().is_none()));
        drop(release);
        assert!(join_all(waiting).await.iter().all(Result::is_ok));
        assert_eq!(journal.read().await.unwrap(), Vec::from_iter(0..10));
    });
}

#[test]
fn a_call_that_did_not_run_never_does() {
    check(async || {
        let silo = journal::builder().mailbox(2).start().await.unwrap();
        let journal = silo.grain::<Journal>(1);
        let (release, _) = hold(&journal).await;
        let hasty = journal.with_timeout(SOON);
        let (queued, dropped_in_mailbox) = (hasty.note(1), journal.note(2));
        let (in_line, dropped_in_line, last) = (hasty.note(3), journal.note(4), journal.note(5));
        drop((dropped_in_mailbox, dropped_in_line));
        let (queued, in_line) = (queued.await.unwrap_err(), in_line.await.unwrap_err());
        assert_eq!(queued.kind(), &CallErrorKind::Timeout(SOON));
        assert_eq!(in_line.kind(), &CallErrorKind::Overloaded(Overload::Receiver));
        assert_eq!([queued.outcome(), in_line.outcome()], [Outcome::DidNotRun; 2]);
        drop(release);
        last.await.unwrap();
        assert_eq!(journal.read().await.unwrap(), [2, 5]);
    });
}

#[test]
fn a_deadline_comes_even_if_the_turn_blocks_its_thread() {
    check(async || {
        let silo = journal::builder().threads(1).grain::<Relay>().start().await.unwrap();
        let relay = silo.grain::<Relay>(1);
        relay.deadline(0).await.unwrap();
        // A loaded machine may need a few tries to start the turn in time.
        loop {
            let (_release, until) = std::sync::mpsc::channel();
            let error = relay.with_timeout(SOON).block(until).await.unwrap_err();
            assert_eq!(error.kind(), &CallErrorKind::Timeout(SOON));
            if error.outcome() == Outcome::MayHaveRun {
                break;
            }
        }
        relay.deadline(0).await.unwrap();
    });
}

#[test]
fn a_deadline_travels_with_the_call() {
    check(async || {
        let silo =
            journal::builder().timeout(Duration::MAX).grain::<Relay>().start().await.unwrap();
        let hour = Duration::from_secs(3600);
        let before = Instant::now();
        let call = silo.grain::<Relay>(1).with_timeout(hour).deadline(5);
        let sent = before + hour..=Instant::now() + hour;
        assert!(sent.contains(&call.await.unwrap().unwrap()));

        let _held = hold(&silo.grain::<Journal>(1)).await;
        let inner = loop {
            let (told, inner) = tokio::sync::oneshot::channel();
            _ = silo.grain::<Relay>(1).with_timeout(SOON).note(told).await;
            if let Ok(inner) = inner.await {
                break inner;
            }
        };
        assert_eq!(
            (inner.kind(), inner.outcome()),
            (&CallErrorKind::Timeout(SOON), Outcome::DidNotRun)
        );
    });
}

#[test]
fn order_and_outcomes_hold_under_random_haste() {
    check(async || {
        const SENDERS: u32 = 6;
        let silo = journal::builder().mailbox(4).start().await.unwrap();
        let senders = (0..SENDERS).map(|sender| {
            let journal = silo.clone().grain::<Journal>(1);
            tokio::spawn(async move {
                let mut random = fastrand::Rng::with_seed(sender.into());
                let mut calls = Vec::new();
                for entry in (0..1500).map(|n| n * SENDERS + sender) {
                    match random.u8(..4) {
                        0 => drop(journal.note(entry)),
                        1 => calls.push((
                            entry,
                            journal
                                .with_timeout(Duration::from_micros(random.u64(..300)))
                                .note(entry),
                        )),
                        _ => calls.push((entry, journal.note(entry))),
                    }
                    if random.u8(..16) == 0 {
                        tokio::task::yield_now().await;
                    }
                }
                join_all(calls.into_iter().map(async |(entry, call)| (entry, call.await))).await
            })
        });
        let outcomes = join_all(senders).await;
        let entries = silo.grain::<Journal>(1).read().await.unwrap();
        for sender in 0..SENDERS {
            assert!(
                entries
                    .iter()
                    .filter(|entry| *entry % SENDERS == sender)
                    .is_sorted_by(|a, b| a < b)
            );
        }
        let ran: HashSet<_> = entries.iter().collect();
        for (entry, outcome) in outcomes.into_iter().flat_map(Result::unwrap) {
            match outcome {
                Ok(length) => assert_eq!(entries[length - 1], entry),
                Err(error) => {
                    assert_eq!(ran.contains(&entry), error.outcome() == Outcome::MayHaveRun)
                }
            }
        }
    });
}
