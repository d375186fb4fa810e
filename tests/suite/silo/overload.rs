//! Host subscribers that fall behind.

use std::time::Duration;

use futures::StreamExt;
use warpgrain::{CallErrorKind, Loss, Outcome, Overflow, Overload, Subscriber};
use warpgrain_tests::on_both_devices;

use super::fleet::{self, ALERTS, Desk, Meter, READINGS, hold, notes};

const FULL: &CallErrorKind = &CallErrorKind::Overloaded(Overload::Receiver);

on_both_devices! {
    async fn a_grain_whose_own_alerts_fill_its_mailbox_is_told_and_others_answer(device) {
        let silo = fleet::builder(device).mailbox(4).stall_timeout(Duration::from_millis(300));
        let silo = silo.start().await.unwrap();
        silo.subscribe(&READINGS, Subscriber::keyed(Meter::ALERT)).await.unwrap();
        silo.subscribe(&ALERTS, Subscriber::grain(Desk::NOTE, 1).capacity(8)).await.unwrap();

        let report = tokio::spawn(silo.grain::<Desk>(1).report(5000));
        let others = silo.clone();
        for n in 1.. {
            assert_eq!(others.grain::<Meter>(2).add(1).await.unwrap(), n);
            assert_eq!(others.grain::<Desk>(2).note(n).await.unwrap(), n);
            if report.is_finished() {
                break;
            }
        }

        let outcomes = report.await.unwrap().unwrap();
        let (ran, failed): (Vec<_>, Vec<_>) = outcomes.into_iter().partition(Result::is_ok);
        assert!(!ran.is_empty() && !failed.is_empty(), "{} ran", ran.len());
        for error in failed.into_iter().map(Result::unwrap_err) {
            assert_eq!(error.kind(), FULL);
            assert_ne!(error.outcome(), Outcome::MayHaveRun);
        }
        // Each reading that was answered is in the state and has its alert, and no other is.
        silo.settle().await.unwrap();
        let ran: Vec<_> = ran.into_iter().map(Result::unwrap).collect();
        assert_eq!(silo.grain::<Meter>(1).total().await.unwrap(), ran.len() as u64);
        assert_eq!(notes(&silo, 1).await, ran);
        assert!(silo.grain::<Desk>(1).report(2).await.unwrap().iter().all(Result::is_ok));
    }

    async fn with_default_settings_a_grain_can_take_its_own_alerts(device) {
        let silo = fleet::start(device).await;
        silo.subscribe(&READINGS, Subscriber::keyed(Meter::ALERT)).await.unwrap();
        silo.subscribe(&ALERTS, Subscriber::grain(Desk::NOTE, 1)).await.unwrap();
        assert!(silo.grain::<Desk>(1).report(3000).await.unwrap().iter().all(Result::is_ok));
        silo.settle().await.unwrap();
        assert_eq!(notes(&silo, 1).await, Vec::from_iter(1..=3000));
    }

    async fn turns_wait_for_a_slow_host_grain_and_lose_nothing(device) {
        let silo = fleet::builder(device).mailbox(2).stall_timeout(Duration::MAX).start().await.unwrap();
        silo.subscribe(&ALERTS, Subscriber::grain(Desk::NOTE, 0).capacity(4)).await.unwrap();
        let release = hold(&silo, 0).await;
        let alerts = silo.call_many(Meter::ALERT, &[(1, 1); 1000]);
        assert_eq!(silo.clone().grain::<Meter>(2).add(5).await.unwrap(), 5);
        drop(release);
        alerts.await.into_result().unwrap();
        silo.settle().await.unwrap();
        assert_eq!(notes(&silo, 0).await, Vec::from_iter(1..=1000));
    }

    async fn a_full_host_grain_refuses_or_drops_as_it_chose(device) {
        const SENT: u64 = 40;
        let silo = fleet::builder(device).mailbox(2).start().await.unwrap();
        let mut losses = silo.losses();
        let mut dropped = 0;
        for (desk, overflow) in (0..).zip([Overflow::Refuse, Overflow::DropNewest, Overflow::DropOldest]) {
            let subscriber = Subscriber::grain(Desk::NOTE, desk).capacity(4).overflow(overflow);
            let subscription = silo.subscribe(&ALERTS, subscriber).await.unwrap();
            let release = hold(&silo, desk).await;
            let mut accepted = Vec::new();
            for n in 0..SENT {
                match silo.topic(ALERTS).publish(n).await {
                    Ok(_) => accepted.push(n),
                    Err(error) => assert_eq!((error.kind(), overflow), (FULL, Overflow::Refuse)),
                }
            }
            drop(release);
            silo.settle().await.unwrap();
            subscription.unsubscribe().await;

            // The queue, the mailbox, and one message between them.
            let got = notes(&silo, desk).await;
            assert!(got.is_sorted() && (4..=7).contains(&got.len()), "{overflow:?}: {got:?}");
            match overflow {
                Overflow::Refuse => assert_eq!(got, accepted),
                Overflow::DropNewest => assert!(got.starts_with(&[0, 1, 2, 3]), "{got:?}"),
                _ => assert!(got.ends_with(&[36, 37, 38, 39]), "{got:?}"),
            }
            dropped += (accepted.len() - got.len()) as u64;
            assert_eq!(silo.stats().await.unwrap().dropped, dropped);
        }
        assert!(matches!(losses.next().await, Some(Loss::Dropped(topic)) if &*topic == "fleet.alerts"));
    }
}
