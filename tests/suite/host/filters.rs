//! Call filters, and the values that travel with a call.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::try_join_all;
use tower::filter::FilterLayer;
use tower::limit::ConcurrencyLimitLayer;
use tower::timeout::TimeoutLayer;
use tower::util::{MapRequestLayer, MapResultLayer};
use warpgrain::filter::{BoxError, IncomingCall};
use warpgrain::testing::TestSilo;
use warpgrain::{CallError, CallErrorKind, Context, Outcome, Schedule, Subscriber, Topic, grain};

use super::check;
use super::journal::{self, Journal, SOON, hold};

#[derive(Default)]
struct Courier(Vec<String>);

#[grain]
impl Courier {
    /// Notes its request context, and passes on to the next key with a stamp.
    async fn pass(&mut self, hops: u8, cx: &Context<Self>) {
        self.0.push(format!("{:?}", cx.request()));
        let next = cx.grain::<Courier>(cx.key() + 1);
        match hops {
            0 => {}
            1 => next.one_way().pass(0).await.unwrap(),
            _ => next.with_request("via", cx.key().to_string()).pass(hops - 1).await.unwrap(),
        }
    }

    fn ring(&mut self) {
        self.0.push("ring".into());
    }

    fn seen(&self) -> Vec<String> {
        self.0.clone()
    }
}

#[track_caller]
fn rejected<T: std::fmt::Debug>(result: Result<T, CallError>, text: &str, outcome: Outcome) {
    let error = result.unwrap_err();
    assert!(matches!(error.kind(), CallErrorKind::Rejected(why) if why.contains(text)), "{error}");
    assert_eq!(error.outcome(), outcome);
}

#[test]
fn a_request_context_travels_with_its_own_call_only() {
    check(async || {
        let silo = journal::builder().grain::<Courier>().start().await.unwrap();
        silo.with_request("user", "ada")
            .with_request("via", "x")
            .clone()
            .grain::<Courier>(1)
            .pass(2)
            .await
            .unwrap();
        silo.settle().await.unwrap();
        silo.grain::<Courier>(2).pass(0).await.unwrap();
        let seen = silo.call_many(Courier::SEEN, &[(1, ()), (2, ()), (3, ())]).await;
        let (first, later) = (r#"{"user": "ada", "via": "x"}"#, r#"{"user": "ada", "via": "1"}"#);
        assert_eq!(seen.into_result().unwrap(), [vec![first], vec![later, "{}"], vec![later]]);
    });
}

#[test]
fn filters_nest_in_order_and_see_the_call_and_its_end() {
    check(async || {
        let log = Arc::new(Mutex::new(Vec::new()));
        let (before, after) = (log.clone(), log.clone());
        let stamp = |mut call: IncomingCall| {
            call.request_mut().insert("stamp", "outer");
            call
        };
        let note = move |call: IncomingCall| {
            let parts = (call.grain(), call.key::<u64>(), call.method(), call.argument::<u8>());
            before.lock().unwrap().push(format!("{parts:?} {:?}", call.request().get("stamp")));
            call
        };
        let swallow = move |ended: Result<(), BoxError>| {
            after.lock().unwrap().push(format!("{:?}", ended.map_err(|error| error.to_string())));
            Ok::<(), BoxError>(())
        };
        let silo = journal::builder().grain::<Courier>().layer(MapRequestLayer::new(stamp));
        let silo = silo.layer(MapRequestLayer::new(note)).layer(MapResultLayer::new(swallow));
        let silo = silo.start().await.unwrap();
        silo.grain::<Courier>(4).pass(0).await.unwrap();
        let panic = silo.grain::<Journal>(5).fail("ink".into()).await.unwrap_err();
        assert_eq!(panic.kind(), &CallErrorKind::Panicked("ink".into()));
        let expected = [
            r#"("Courier", Some(4), "pass", Some(0)) Some("outer")"#,
            "Ok(())",
            r#"("Journal", Some(5), "fail", None) Some("outer")"#,
            r#"Err("the grain panicked: ink")"#,
        ];
        assert_eq!(*log.lock().unwrap(), expected);
        assert_eq!(silo.grain::<Courier>(4).seen().await.unwrap(), [r#"{"stamp": "outer"}"#]);
    });
}

#[test]
fn a_filter_that_refuses_or_panics_costs_one_call_and_not_the_state() {
    check(async || {
        let guard = |call: IncomingCall| match (call.method(), call.argument::<u32>()) {
            ("delete", _) | (_, Some(13)) => Err(format!("not {call}")),
            (_, Some(666)) => panic!("the filter's own fault"),
            _ => Ok(call),
        };
        let silo = journal::builder().layer(FilterLayer::new(guard)).start().await.unwrap();
        let journal = silo.grain::<Journal>(1);
        journal.note(1).await.unwrap();
        rejected(journal.note(13).await, "not Journal(1).note", Outcome::DidNotRun);
        rejected(journal.note(666).await, "the filter's own fault", Outcome::DidNotRun);
        journal.one_way().note(13).await.unwrap();
        assert!(silo.settle().await.unwrap_err().to_string().contains("not Journal(1).note"));
        assert_eq!(journal.read().await.unwrap(), [1]);
        rejected(silo.delete::<Journal>(1).await, "not Journal(1).delete", Outcome::DidNotRun);
        assert_eq!(journal.read().await.unwrap(), [1]);
    });
}

#[test]
fn a_filter_that_fails_later_says_whether_the_turn_ran() {
    check(async || {
        let veto = MapResultLayer::new(|_: Result<(), BoxError>| {
            Err::<(), BoxError>("second thoughts".into())
        });
        let silo = journal::builder().layer(veto).start().await.unwrap();
        rejected(silo.grain::<Journal>(1).note(1).await, "second thoughts", Outcome::Ran);

        let silo = journal::builder().layer(TimeoutLayer::new(SOON)).start().await.unwrap();
        let journal = silo.grain::<Journal>(1);
        let (release, held) = hold(&journal).await;
        let behind = journal.note(1);
        rejected(held.await, "timed out", Outcome::MayHaveRun);
        assert!(!release.is_closed(), "the turn goes on");
        drop(release);
        assert_eq!(behind.await.unwrap(), 1);
    });
}

#[test]
fn a_concurrency_limit_holds_across_grains() {
    check(async || {
        let silo = journal::builder().layer(ConcurrencyLimitLayer::new(1)).start().await.unwrap();
        let (release, held) = hold(&silo.grain::<Journal>(1)).await;
        let mut others =
            Box::pin(try_join_all((2..6).map(|key| silo.grain::<Journal>(key).note(1))));
        tokio::time::timeout(SOON, &mut others).await.unwrap_err();
        drop(release);
        held.await.unwrap();
        assert_eq!(others.await.unwrap(), [1; 4]);
    });
}

#[test]
fn topics_timers_and_reminders_pass_no_filter() {
    const BELL: Topic<()> = Topic::new("bell");
    check(async || {
        let closed =
            |call: IncomingCall| if call.method() == "seen" { Ok(call) } else { Err("closed") };
        let silo =
            TestSilo::start(move |silo| silo.grain::<Courier>().layer(FilterLayer::new(closed)));
        let silo = silo.await.unwrap();
        rejected(silo.grain::<Courier>(1).ring().await, "closed", Outcome::DidNotRun);
        silo.subscribe(&BELL, Subscriber::grain(Courier::RING, 1)).await.unwrap();
        silo.topic(BELL).publish(()).await.unwrap();
        silo.after(SOON, Courier::RING, 1, ());
        silo.remind(Courier::RING, 1, Schedule::after(SOON)).await.unwrap();
        silo.advance(Duration::from_secs(1)).await;
        silo.settle().await.unwrap();
        assert_eq!(silo.grain::<Courier>(1).seen().await.unwrap(), ["ring"; 3]);
    });
}
