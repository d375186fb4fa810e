//! Call filters in front of resident grains. They run on the host, alike for both devices.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::try_join_all;
use tower::filter::{AsyncFilterLayer, FilterLayer};
use tower::limit::ConcurrencyLimitLayer;
use tower::util::{MapRequestLayer, MapResultLayer};
use warpgrain::filter::{BoxError, IncomingCall};
use warpgrain::{
    CallError, CallErrorKind, Context, Device, DeviceData, Outcome, ResidentOptions, Silo,
    SiloBuilder,
};
use warpgrain::{grain, resident};

use crate::host::check;

#[derive(DeviceData, Default)]
struct Safe(u64);

#[resident]
impl Safe {
    fn put(&mut self, coins: u64) -> u64 {
        self.0 += coins;
        self.0
    }
}

#[derive(Default)]
struct Teller;

#[grain]
impl Teller {
    async fn put(&self, coins: u64, cx: &Context<Self>) -> Result<u64, CallError> {
        cx.grain::<Safe>(9).put(coins).await
    }
}

fn builder() -> SiloBuilder {
    Silo::builder()
        .device(Device::Cpu)
        .threads(1)
        .grain::<Teller>()
        .resident_with::<Safe>(ResidentOptions::volatile().capacity(64))
}

fn guard(call: IncomingCall) -> Result<IncomingCall, String> {
    match call.argument::<u64>() {
        Some(13) => Err(format!("not {call}")),
        Some(666) => panic!("the filter's own fault"),
        _ => Ok(call),
    }
}

#[test]
fn a_filter_sees_each_message_and_its_end() {
    check(async || {
        let log = Arc::new(Mutex::new(Vec::new()));
        let (before, after) = (log.clone(), log.clone());
        let note = move |call: IncomingCall| {
            let seen = (call.is_resident(), call.key::<u64>(), call.request().get("user"));
            before.lock().unwrap().push(format!("{call} {seen:?}"));
            call
        };
        let end = move |ended: Result<(), BoxError>| {
            after.lock().unwrap().push(format!("ok: {}", ended.is_ok()));
            Ok::<(), BoxError>(())
        };
        let silo = builder().layer(MapRequestLayer::new(note)).layer(MapResultLayer::new(end));
        let silo = silo.start().await.unwrap();
        let teller = silo.with_request("user", "ada").grain::<Teller>(1);
        assert_eq!(teller.put(5).await.unwrap().unwrap(), 5);
        let overflow = silo.grain::<Safe>(9).put(u64::MAX).await.unwrap_err();
        assert!(matches!(overflow.kind(), CallErrorKind::Failed(_)));
        let expected = [
            r#"Teller(1).put (false, Some(1), Some("ada"))"#,
            r#"Safe(9).put (true, Some(9), Some("ada"))"#,
            "ok: true",
            "ok: true",
            "Safe(9).put (true, Some(9), None)",
            "ok: false",
        ];
        assert_eq!(*log.lock().unwrap(), expected);
    });
}

#[test]
fn a_refusal_costs_one_message_of_any_kind_of_call() {
    check(async || {
        let silo = builder().layer(FilterLayer::new(guard)).start().await.unwrap();
        let safe = silo.grain::<Safe>(1);
        let bulk = silo.call_many(Safe::PUT, &[(1, 1), (1, 13), (1, 666), (1, 2)]).await;
        assert_eq!(Vec::from_iter(bulk.iter().map(Result::ok)), [Some(1), None, None, Some(3)]);
        let refusals = [
            (bulk.get(1).unwrap().unwrap_err(), "not Safe(1).put"),
            (bulk.get(2).unwrap().unwrap_err(), "the filter's own fault"),
            (safe.put(13).await.unwrap_err(), "not Safe(1).put"),
            (safe.one_way().put(13).await.unwrap_err(), "not Safe(1).put"),
        ];
        for (error, why) in refusals {
            assert_eq!(error.kind(), &CallErrorKind::Rejected(why.into()));
            assert_eq!(error.outcome(), Outcome::DidNotRun);
        }
        assert!(silo.call_many(Safe::PUT, &[]).await.is_empty());
        drop(safe.put(10));
        silo.settle().await.unwrap();
        assert_eq!(silo.peek::<Safe>(1).await.unwrap().unwrap().0, 13);
        let unread = safe.put(13);
        silo.settle().await.unwrap();
        drop((unread, safe.put(13)));
        assert!(silo.settle().await.unwrap_err().to_string().starts_with("2 messages"));
        silo.shutdown().await.unwrap();
        let late = safe.put(1).await.unwrap_err();
        assert_eq!((late.kind(), late.outcome()), (&CallErrorKind::ShutDown, Outcome::DidNotRun));
    });
}

#[test]
fn a_type_can_be_exempt() {
    check(async || {
        let silo =
            builder().unfiltered::<Safe>().layer(FilterLayer::new(guard)).start().await.unwrap();
        assert_eq!(silo.grain::<Safe>(1).put(13).await.unwrap(), 13);
        silo.grain::<Teller>(1).put(13).await.unwrap_err();
    });
}

#[test]
fn filters_that_wait_keep_a_senders_order() {
    check(async || {
        let dawdle = |call: IncomingCall| async move {
            for _ in 0..call.argument::<u64>().map_or(0, |coins| coins * 7 % 11) {
                tokio::task::yield_now().await;
            }
            Ok::<_, BoxError>(call)
        };
        let silo =
            builder().layer(AsyncFilterLayer::new(dawdle)).layer(ConcurrencyLimitLayer::new(3));
        let silo = silo.start().await.unwrap();
        let first = Vec::from_iter((1..=100).map(|coins| silo.grain::<Safe>(1).put(coins)));
        let bulk = silo.call_many(Safe::PUT, &Vec::from_iter((101..=5000).map(|coins| (1, coins))));
        let last = silo.with_request("a", "b").grain::<Safe>(1).put(5001);
        let last = last.await.unwrap();
        let totals =
            [try_join_all(first).await.unwrap(), bulk.await.into_result().unwrap(), vec![last]];
        assert_eq!(totals.concat(), Vec::from_iter((1..=5001).map(|n| n * (n + 1) / 2)));
    });
}

#[test]
fn a_filter_that_never_answers_holds_up_only_its_sender_until_the_deadline() {
    check(async || {
        let hang = |call: IncomingCall| async move {
            if call.argument::<u64>() == Some(&13) {
                std::future::pending::<()>().await;
            }
            Ok::<_, BoxError>(call)
        };
        let silo = builder().layer(AsyncFilterLayer::new(hang)).start().await.unwrap();
        let (safe, soon) = (silo.grain::<Safe>(1), Duration::from_millis(50));
        let stuck = [safe.with_timeout(4 * soon).put(13), safe.with_timeout(soon).put(13)];
        let behind = safe.put(1);
        assert_eq!(silo.clone().grain::<Safe>(2).put(1).await.unwrap(), 1);
        for call in stuck {
            let error = call.await.unwrap_err();
            assert!(matches!(error.kind(), CallErrorKind::Timeout(_)), "{error}");
            assert_eq!(error.outcome(), Outcome::DidNotRun);
        }
        assert_eq!(behind.await.unwrap(), 1);
    });
}
