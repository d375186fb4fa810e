//! Every kind of subscriber, and subscriptions that come and go.

use futures::StreamExt;
use futures::future::try_join_all;
use warpgrain::{CallErrorKind, Subscriber, Topic};
use warpgrain_tests::on_both_devices;

use super::fleet::{self, ALERTS, Desk, Meter, READINGS, hold, notes};

on_both_devices! {
    async fn readings_go_to_resident_grains_and_alerts_return_to_a_host_grain(device) {
        let silo = fleet::start(device).await;
        silo.subscribe(&READINGS, Subscriber::keyed(Meter::ALERT)).await.unwrap();
        silo.subscribe(&ALERTS, Subscriber::grain(Desk::NOTE, 0)).await.unwrap();
        let totals = silo.grain::<Desk>(5).report(500).await.unwrap();
        assert!(totals.into_iter().map(Result::unwrap).eq(1..=500));
        silo.settle().await.unwrap();
        assert_eq!(notes(&silo, 0).await, Vec::from_iter(1..=500));
    }

    async fn an_ask_gathers_every_kind_of_subscriber_by_priority(device) {
        let silo = fleet::start(device).await;
        let topic = silo.topic(READINGS);
        assert_eq!(topic.publish(1, 1).await.unwrap(), 0);
        silo.call_many(Meter::ADD, &[(1, 100), (2, 200)]).await.into_result().unwrap();
        silo.call_many(Desk::NOTE, &[(9, 0); 4]).await.into_result().unwrap();
        let subscribers = [
            Subscriber::keyed(Desk::NOTE),
            Subscriber::keyed(Meter::ADD),
            Subscriber::grain(Meter::ADD, 2),
            Subscriber::grain(Desk::NOTE, 9).high_priority(),
        ];
        for subscriber in subscribers {
            silo.subscribe(&READINGS, subscriber).await.unwrap();
        }
        let mut stream = silo.stream(&READINGS).await.unwrap();
        let asked = topic.ask(1, 7);
        let delivery = stream.next().await.unwrap();
        assert_eq!((&*delivery.topic, delivery.key, delivery.message), ("fleet.readings", 1, 7));
        delivery.responder.reply(42);
        let answers: Vec<_> = asked.await.unwrap().into_iter().map(Result::unwrap).collect();
        assert_eq!(answers, [5, 1, 107, 207, 42]);

        silo.subscribe(&ALERTS, Subscriber::all(Meter::ADD)).await.unwrap();
        assert_eq!(silo.topic(ALERTS).publish(1000).await.unwrap(), 1);
        let totals = silo.call_many(Meter::TOTAL, &[(1, ()), (2, ()), (3, ())]).await;
        assert_eq!(totals.into_result().unwrap(), [1107, 1207, 0]);
    }

    async fn a_host_subscribers_panic_goes_to_the_asker_or_to_settle(device) {
        let silo = fleet::start(device).await;
        silo.subscribe(&READINGS, Subscriber::keyed(Desk::NOTE)).await.unwrap();
        let error = silo.topic(READINGS).ask(3, u64::MAX).await.unwrap().remove(0).unwrap_err();
        assert!(matches!(error.kind(), CallErrorKind::Panicked(_)), "{error}");
        silo.settle().await.unwrap();
        silo.topic(READINGS).publish_many(&[(3, u64::MAX), (3, 8)]).await.into_result().unwrap();
        let error = silo.settle().await.unwrap_err().to_string();
        assert!(error.starts_with("1 message") && error.contains("Desk(3).note"), "{error}");
        assert_eq!(notes(&silo, 3).await, [8]);
    }

    async fn a_host_grain_that_matches_twice_gets_a_message_once(device) {
        let silo = fleet::start(device).await;
        let patterns = ["fleet.alerts", "fleet.*", "*"].map(Topic::<u64>::new);
        let subscribe = |pattern| silo.subscribe(pattern, Subscriber::grain(Desk::NOTE, 0));
        let subscriptions = try_join_all(patterns.iter().map(subscribe)).await.unwrap();
        for (n, subscription) in (1..).zip(subscriptions) {
            silo.grain::<Meter>(n).alert(n).await.unwrap();
            silo.settle().await.unwrap();
            subscription.unsubscribe().await;
        }
        assert_eq!(silo.topic(ALERTS).publish(4).await.unwrap(), 0);
        silo.settle().await.unwrap();
        assert_eq!(notes(&silo, 0).await, [1, 2, 3]);
    }

    async fn no_wildcard_hears_what_a_turn_sends_to_a_host_grain(device) {
        let silo = fleet::start(device).await;
        let everything = Topic::<u64, u64>::new("*");
        silo.subscribe(&everything, Subscriber::grain(Desk::NOTE, 9)).await.unwrap();
        silo.grain::<Meter>(1).volley(0).await.unwrap();
        silo.settle().await.unwrap();
        assert_eq!((notes(&silo, 1).await, notes(&silo, 9).await), (vec![0], vec![]));
    }

    async fn a_publisher_keeps_its_order_while_a_busy_grain_subscribes_again_and_again(device) {
        let silo = fleet::builder(device).mailbox(2).start().await.unwrap();
        let release = hold(&silo, 0).await;
        let mut expected = Vec::new();
        for round in 0..20 {
            let subscription = silo.subscribe(&ALERTS, Subscriber::grain(Desk::NOTE, 0)).await.unwrap();
            let heard = [1, 2, 3, 4].map(|n| ((), 10 * round + n));
            silo.topic(ALERTS).publish_many(&heard).await.into_result().unwrap();
            expected.extend(heard.map(|(_, value)| value));
            subscription.unsubscribe().await;
            assert_eq!(silo.topic(ALERTS).publish(0).await.unwrap(), 0);
        }
        drop(release);
        silo.settle().await.unwrap();
        assert_eq!(notes(&silo, 0).await, expected);
    }
}
