//! Calls that nobody waits for.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, mpsc, oneshot};
use tower::filter::AsyncFilterLayer;
use warpgrain::filter::{BoxError, IncomingCall};
use warpgrain::{CallErrorKind, Context, Device, Outcome, Subscriber, Topic, grain};
use warpgrain_tests::on_both_devices;

use super::check;
use super::journal::{self, Journal, SOON, hold};

const NOTES: Topic<u32> = Topic::new("notes");

/// Says whether its caller has gone, whenever it is asked.
struct Watcher(mpsc::UnboundedSender<oneshot::Sender<oneshot::Sender<bool>>>);

#[grain]
impl Watcher {
    async fn watch(&self, _: u32, cx: &Context<Self>) {
        loop {
            let (questions, question) = oneshot::channel();
            _ = self.0.send(questions);
            let Ok(answer) = question.await else { return };
            _ = answer.send(cx.caller_has_gone());
        }
    }
}

type Turns = mpsc::UnboundedReceiver<oneshot::Sender<oneshot::Sender<bool>>>;

async fn has_gone(turns: &mut Turns) -> bool {
    let (answer, answered) = oneshot::channel();
    turns.recv().await.unwrap().send(answer).unwrap();
    answered.await.unwrap()
}

async fn end_turn(turns: &mut Turns) {
    drop(turns.recv().await.unwrap());
}

#[test]
fn late_calls_do_not_start_and_one_way_messages_do() {
    check(async || {
        let silo = journal::builder().start().await.unwrap();
        let (journal, hasty) = (silo.grain::<Journal>(1), silo.with_timeout(SOON));
        let (release, _) = hold(&journal).await;
        // Nobody polls these before the grain has come to them.
        let single = hasty.grain::<Journal>(1).note(1);
        let bulk = hasty.call_many(Journal::NOTE, &[(1, 2), (1, 3)]);
        hasty.grain::<Journal>(1).one_way().note(4).await.unwrap();
        tokio::time::sleep(SOON).await;
        drop(release);
        assert_eq!(journal.read().await.unwrap(), [4]);
        for outcome in bulk.await.into_iter().chain([single.await]) {
            let error = outcome.unwrap_err();
            assert_eq!(error.kind(), &CallErrorKind::Timeout(SOON));
            assert_eq!(error.outcome(), Outcome::DidNotRun);
        }
    });
}

#[test]
fn a_call_that_a_filter_holds_past_its_deadline_does_not_start() {
    check(async || {
        let ((arrives, mut arrived), gate) =
            (mpsc::unbounded_channel(), Arc::new(Semaphore::new(0)));
        let own = gate.clone();
        let holds = AsyncFilterLayer::new(move |call: IncomingCall| {
            let (gate, _) = (own.clone(), arrives.send(()));
            async move { gate.acquire().await.map(|_| call).map_err(BoxError::from) }
        });
        let silo = journal::builder().layer(holds).start().await.unwrap();
        let journal = silo.grain::<Journal>(1);
        // On a loaded machine a call may be late before it has come to the filter.
        let call = loop {
            let call = journal.with_timeout(SOON).note(1);
            if tokio::time::timeout(10 * SOON, arrived.recv()).await.is_ok() {
                break call;
            }
        };
        tokio::time::sleep(SOON).await;
        gate.add_permits(1);
        assert_eq!(journal.read().await.unwrap(), [0_u32; 0]);
        assert_eq!(call.await.unwrap_err().outcome(), Outcome::DidNotRun);
    });
}

on_both_devices! {
    async fn a_late_ask_does_not_start_and_a_dropped_one_does(device: Device) {
        let silo = journal::builder().device(device).start().await.unwrap();
        silo.subscribe(&NOTES, Subscriber::grain(Journal::NOTE, 1)).await.unwrap();
        let journal = silo.grain::<Journal>(1);
        let (release, _) = hold(&journal).await;
        let hasty = silo.with_timeout(SOON).topic(NOTES);
        let error = hasty.ask(1).await.unwrap().remove(0).unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (&CallErrorKind::Timeout(SOON), Outcome::DidNotRun));
        assert!(hasty.ask_many(&[((), 2), ((), 3)]).await.into_replies().iter().all(|it| it.is_err()));
        drop(silo.topic(NOTES).ask(4));
        let last = silo.topic(NOTES).ask(5);
        drop(release);
        last.await.unwrap().remove(0).unwrap();
        assert_eq!(journal.read().await.unwrap(), [4, 5]);
    }

    async fn a_turn_can_tell_whether_its_caller_has_gone(device: Device) {
        let (sender, mut turns) = mpsc::unbounded_channel();
        let silo = journal::builder().device(device).timeout(Duration::from_secs(3600));
        let silo = silo.grain_with::<Watcher>(move |_| Watcher(sender.clone())).start().await.unwrap();
        silo.subscribe(&NOTES, Subscriber::grain(Watcher::WATCH, 1)).await.unwrap();
        let (watcher, turns) = (silo.grain::<Watcher>(1), &mut turns);
        let calls: [&dyn Fn() -> Box<dyn Send>; 3] = [
            &|| Box::new(watcher.watch(0)),
            &|| Box::new(silo.call_many(Watcher::WATCH, &[(1, 0)])),
            &|| Box::new(silo.topic(NOTES).ask(0)),
        ];
        for call in calls {
            let call = call();
            assert!(!has_gone(turns).await);
            drop(call);
            assert!(has_gone(turns).await);
            end_turn(turns).await;
        }

        watcher.with_timeout(SOON).one_way().watch(0).await.unwrap();
        tokio::time::sleep(SOON).await;
        assert!(!has_gone(turns).await);
        end_turn(turns).await;

        // Its deadline passes while nobody polls it. On a loaded machine it may not start at all.
        let (_call, questions) = loop {
            let call = watcher.with_timeout(SOON).watch(0);
            if let Ok(questions) = tokio::time::timeout(10 * SOON, turns.recv()).await {
                break (call, questions.unwrap());
            }
        };
        tokio::time::sleep(SOON).await;
        let (answer, answered) = oneshot::channel();
        questions.send(answer).unwrap();
        assert!(answered.await.unwrap());
    }
}
