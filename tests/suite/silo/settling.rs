//! `settle` and `shutdown` follow messages from one kind of grain to the other.

use std::time::Duration;

use futures::FutureExt;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use warpgrain::{CallErrorKind, Context, SettleError, ShutdownError, grain};
use warpgrain_tests::on_both_devices;

use super::fleet::{self, Desk, Meter, hold, notes};

/// Starts a rally when it activates, and reads the meter when it leaves.
struct Umpire(UnboundedSender<u64>);

#[grain]
impl Umpire {
    async fn on_activate(&mut self, cx: &Context<Self>) {
        tokio::time::sleep(Duration::from_millis(20)).await;
        cx.grain::<Desk>(*cx.key()).one_way().volley(30).await.unwrap();
    }

    async fn on_deactivate(&mut self, cx: &Context<Self>) {
        _ = self.0.send(cx.grain::<Meter>(*cx.key()).total().await.unwrap());
    }

    fn wake(&self) {}

    async fn settle(&self, cx: &Context<Self>) -> Result<(), SettleError> {
        cx.silo().settle().await
    }
}

on_both_devices! {
    async fn settle_follows_rallies_between_host_and_resident_grains(device) {
        let silo = fleet::start(device).await;
        for round in 0..5 {
            let keys = 10 * round..10 * round + 4;
            for key in keys.clone() {
                silo.grain::<Meter>(key).one_way().volley(25).await.unwrap();
            }
            silo.settle().await.unwrap();
            for key in keys {
                assert_eq!(notes(&silo, key).await, Vec::from_iter((0..=25).rev()));
            }
        }
    }

    async fn settle_waits_for_a_host_turn_and_has_a_deadline(device) {
        let silo = fleet::start(device).await;
        let release = hold(&silo, 1).await;
        let late = silo.with_timeout(Duration::from_millis(30)).settle().await.unwrap_err();
        assert!(matches!(late, SettleError::Unsettled(CallErrorKind::Timeout(_))), "{late}");
        drop(release);
        silo.settle().await.unwrap();
    }

    async fn settle_reports_each_failure_without_a_caller_once(device) {
        let silo = fleet::builder(device).mailbox(2).start().await.unwrap();
        let desk = silo.grain::<Desk>(1);
        desk.note(u64::MAX).await.unwrap_err();
        silo.settle().await.unwrap();

        let release = hold(&silo, 1).await;
        desk.one_way().note(u64::MAX).await.unwrap();
        drop(desk.note(u64::MAX));
        assert!(desk.note(1).now_or_never().is_none());
        drop(release);
        silo.grain::<Meter>(1).one_way().divide(0).await.unwrap();
        let Err(SettleError::Failed { count: 4, first, .. }) = silo.settle().await else {
            panic!("four messages failed");
        };
        let count = |is: fn(&CallErrorKind) -> bool| first.iter().filter(|e| is(e.kind())).count();
        assert_eq!(count(|kind| matches!(kind, CallErrorKind::Panicked(_))), 2);
        assert_eq!(count(|kind| matches!(kind, CallErrorKind::Withdrawn)), 1);
        assert_eq!(count(|kind| matches!(kind, CallErrorKind::Failed(_))), 1);
        silo.settle().await.unwrap();

        desk.one_way().note(u64::MAX).await.unwrap();
        let error = silo.shutdown().await.unwrap_err();
        assert!(matches!(error, ShutdownError::Messages(SettleError::Failed { count: 1, .. })), "{error}");
    }

    async fn shutdown_finishes_rallies_and_lets_last_hooks_call_resident_grains(device) {
        let (scores, mut told) = unbounded_channel();
        let silo = fleet::builder(device).grain_with(move |_: &u64| Umpire(scores.clone()));
        let silo = silo.start().await.unwrap();
        let refused = silo.grain::<Umpire>(1).settle().await.unwrap().unwrap_err();
        assert!(matches!(refused, SettleError::Unsettled(CallErrorKind::Cycle(_))), "{refused}");
        silo.grain::<Umpire>(2).one_way().wake().await.unwrap();
        silo.shutdown().await.unwrap();
        assert_eq!([told.try_recv(), told.try_recv()], [Ok(30); 2]);
    }
}
