//! Publishing, asking, and the four kinds of subscriber.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use futures::{FutureExt, StreamExt};
use warpgrain_bridge::resident::{QueueOptions, Subscriber};
use warpgrain_bridge::topic::TopicError;
use warpgrain_bridge::{CallErrorKind, Device, Topic};
use warpgrain_tests::{on_both_devices, on_emulator};

use super::grains::*;

const TOTALS: Topic<u64, u64, u64> = Topic::new("totals");

on_both_devices! {
    async fn an_ask_gathers_every_kind_of_subscriber(device: Device) {
        let runtime = start(device).await;
        let sender = runtime.sender();
        assert!(sender.ask(&TOTALS, 1, 1).await.unwrap().is_empty());
        sender.call_many(Counter::ADD, &[(1, 100), (2, 200)]).await.into_result().unwrap();

        runtime.subscribe(&TOTALS, Subscriber::keyed(Counter::ADD)).await.unwrap();
        let answers = sender.ask_many(&TOTALS, &[(1, 1), (2, 1), (1, 1)]).await;
        assert_eq!(answers.into_replies().into_result().unwrap(), [101, 201, 102]);

        let mut stream = runtime.subscribe_host(&TOTALS, QueueOptions::new()).await.unwrap();
        tokio::spawn(async move {
            while let Some(delivery) = stream.next().await {
                delivery.responder.reply(delivery.key + delivery.message);
            }
        });
        runtime.subscribe(&TOTALS, Subscriber::grain(Counter::ADD, 2).high_priority()).await.unwrap();
        runtime.subscribe(&TOTALS, Subscriber::grain(Counter::DIVIDE, 5)).await.unwrap();
        let answers = sender.ask(&TOTALS, 1, 0).await.unwrap();
        let answers: Vec<_> = answers.into_iter().map(|it| it.map_err(|it| it.target().to_owned())).collect();
        assert_eq!(answers, [Ok(201), Ok(102), Ok(1), Err("Counter(5).divide".to_owned())]);

        let everybody = Topic::<u64, (), u64>::new("everybody");
        runtime.subscribe(&everybody, Subscriber::all(Counter::ADD)).await.unwrap();
        let answers = sender.ask(&everybody, (), 1000).await.unwrap();
        assert_eq!(answers.into_iter().map(Result::unwrap).collect::<Vec<_>>(), [1102, 1201, 1000]);
    }

    async fn a_broadcast_reaches_each_subscriber_once_and_in_order(device: Device) {
        let runtime = start(device).await;
        let (some, all) = (Topic::<u64>::new("news.some"), Topic::<u64, u64>::new("news.all"));
        for key in 0..700 {
            runtime.subscribe(&some, Subscriber::grain(Counter::ADD, key)).await.unwrap();
        }
        runtime.subscribe(&Topic::<u64>::new("news.*"), Subscriber::grain(Counter::ADD, 3)).await.unwrap();
        runtime.subscribe(&all, Subscriber::all(Counter::ADD)).await.unwrap();

        let sender = runtime.sender();
        let messages: Vec<_> = (1..=20).map(|n| ((), n)).collect();
        assert_eq!(sender.publish_many(&some, &messages).await.into_result().unwrap(), [700; 20]);
        let messages: Vec<_> = (21..=25).map(|n| (0, n)).collect();
        assert_eq!(sender.publish_many(&all, &messages).await.into_result().unwrap(), [1; 5]);
        let keys: Vec<_> = (0..700).map(|key| (key, ())).collect();
        let states = sender.call_many(Counter::STATE, &keys).await.into_result().unwrap();
        assert_eq!(states, vec![counted(1..=25); 700]);
    }

    async fn a_broadcast_finds_subscribers_that_were_deleted_or_have_moved(device: Device) {
        let runtime = start(device).await;
        let (news, sender) = (Topic::<u64>::new("news"), runtime.sender());
        for key in 0..3 {
            runtime.subscribe(&news, Subscriber::grain(Counter::ADD, key)).await.unwrap();
        }
        sender.publish(&news, (), 1).await.unwrap();
        assert!(runtime.delete::<Counter>(0).await.unwrap());
        runtime.deactivate::<Counter>(1).await.unwrap();
        sender.publish(&news, (), 2).await.unwrap();
        assert_eq!(state(&runtime, 0).await, counted([2]));
        assert_eq!([state(&runtime, 1).await, state(&runtime, 2).await], [counted([1, 2]); 2]);

        runtime.clear::<Counter>().await.unwrap();
        sender.call(Counter::ADD, 9, 9).await.unwrap();
        sender.publish(&news, (), 3).await.unwrap();
        assert_eq!([state(&runtime, 9).await, state(&runtime, 2).await], [counted([9]), counted([3])]);
    }

    /// The table is full, so the load makes it give the deleted grain's record back.
    async fn a_broadcast_finds_subscribers_whose_records_were_compacted(device: Device) {
        let runtime = start_with(device, builder().grain_with_capacity::<Counter>(3)).await;
        let (news, sender) = (Topic::<u64>::new("news"), runtime.sender());
        sender.call(Counter::ADD, 0, 1).await.unwrap();
        for key in 1..3 {
            runtime.subscribe(&news, Subscriber::grain(Counter::ADD, key)).await.unwrap();
        }
        assert!(runtime.delete::<Counter>(0).await.unwrap());
        sender.publish(&news, (), 1).await.unwrap();
        runtime.load([(9, counted([9]))]).await.unwrap();
        sender.publish(&news, (), 2).await.unwrap();
        assert_eq!([state(&runtime, 1).await, state(&runtime, 2).await], [counted([1, 2]); 2]);
        assert_eq!(state(&runtime, 9).await, counted([9]));
    }

    async fn a_turn_publishes_to_every_kind_of_subscriber(device: Device) {
        let runtime = start(device).await;
        let sender = runtime.sender();
        sender.call(Counter::FORWARD, 1, (2, 1)).await.unwrap();
        runtime.settle().await.unwrap();
        assert_eq!(runtime.stats().await.unwrap().unheard, 1);

        runtime.subscribe(&FORWARDED, Subscriber::keyed(Counter::ADD)).await.unwrap();
        runtime.subscribe(&FORWARDED, Subscriber::grain(Counter::ADD, 3)).await.unwrap();
        let wildcard = Topic::<u64, u64>::new("counter.*");
        let stream = runtime.subscribe_host(&wildcard, QueueOptions::new()).await.unwrap();
        let messages: Vec<_> = (1..=500).map(|n| (1, (2, n))).collect();
        sender.call_many(Counter::FORWARD, &messages).await.into_result().unwrap();
        runtime.settle().await.unwrap();
        assert_eq!([state(&runtime, 2).await, state(&runtime, 3).await], [counted(1..=500); 2]);
        let heard: Vec<_> = stream.take(500).map(|it| (it.key, it.message)).collect().await;
        assert_eq!(heard, (1..=500).map(|n| (2, n)).collect::<Vec<_>>());

        runtime.subscribe(&FORWARDED, Subscriber::all(Counter::ECHO)).await.unwrap();
        sender.call(Counter::FORWARD, 1, (2, 7)).await.unwrap();
        runtime.settle().await.unwrap();
        assert_eq!(state(&runtime, 1).await.total, 7);
        assert_eq!(state(&runtime, 2).await.total, counted(1..=500).total + 14);
    }

    async fn a_topic_has_one_set_of_types(device: Device) {
        let runtime = start(device).await;
        let wrong = Topic::<u32, u64>::new("counter.forwarded");
        let error = runtime.subscribe_host(&wrong, QueueOptions::new()).await.unwrap_err();
        assert!(matches!(error, TopicError::TypeMismatch { part: "message", expected: "u64", .. }));
        let error = runtime.sender().publish(&wrong, 1, 1).await.unwrap_err();
        assert!(matches!(error.kind(), CallErrorKind::Topic(TopicError::TypeMismatch { .. })));

        let floats = Topic::<u64, u64, f64>::new("floats");
        let error = runtime.subscribe(&floats, Subscriber::keyed(Counter::ADD)).await.unwrap_err();
        assert!(matches!(error, TopicError::TypeMismatch { part: "reply", .. }));
        let error = runtime.sender().publish(&Topic::<u64>::new("a.*"), (), 1).await.unwrap_err();
        assert_eq!(error.kind(), &CallErrorKind::Topic(TopicError::PublishToWildcard("a.*".into())));
        let error = runtime.sender().publish(&Topic::<[u8; 3000]>::new("big"), (), [0; 3000]).await;
        assert!(matches!(error.unwrap_err().kind(), CallErrorKind::Topic(TopicError::TooLarge { .. })));

        let mut others = runtime.subscribe_host(&Topic::<u8>::new("*"), QueueOptions::new()).await.unwrap();
        assert_eq!(runtime.sender().publish(&FORWARDED, 1, 1).await.unwrap(), 0);
        assert!(others.next().now_or_never().is_none());
    }

    async fn subscriptions_change_while_traffic_runs(device: Device) {
        let (runtime, topic) = (start(device).await, Topic::<u64>::new("ticks"));
        runtime.subscribe(&topic, Subscriber::grain(Counter::ADD, 0)).await.unwrap();
        let (started, finished) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicU64::new(0)));
        let stop = Arc::new(AtomicBool::new(false));
        let publisher = tokio::spawn({
            let (sender, topic) = (runtime.sender(), topic.clone());
            let (started, finished, stop) = (started.clone(), finished.clone(), stop.clone());
            async move {
                while !stop.load(SeqCst) {
                    let first = started.fetch_add(8, SeqCst);
                    let messages: Vec<_> = (first..first + 8).map(|n| ((), n)).collect();
                    sender.publish_many(&topic, &messages).await.into_result().unwrap();
                    finished.store(first + 8, SeqCst);
                }
            }
        });

        for _ in 0..if on_emulator() { 10 } else { 100 } {
            let stream = runtime.host_subscriber(QueueOptions::new().capacity(1 << 24)).unwrap();
            let subscription = runtime.subscribe(&topic, Subscriber::host(&stream)).await.unwrap();
            let from = started.load(SeqCst);
            while finished.load(SeqCst) < from + 16 {
                tokio::task::yield_now().await;
            }
            let through = finished.load(SeqCst);
            subscription.unsubscribe().await;
            let before = started.load(SeqCst);

            let heard: Vec<u64> = stream.map(|delivery| delivery.message).collect().await;
            let (first, last) = (heard[0], heard[heard.len() - 1]);
            assert_eq!(heard, (first..=last).collect::<Vec<_>>());
            assert!(first <= from && through <= last + 1 && last < before);
        }
        stop.store(true, SeqCst);
        publisher.await.unwrap();
        assert_eq!(state(&runtime, 0).await, counted(0..finished.load(SeqCst)));
    }
}

#[test]
fn names_that_only_a_wildcard_matches_are_freed() {
    warpgrain_tests::within(120, || async {
        let runtime = start(Device::Cpu).await;
        let (sender, wildcard) = (runtime.sender(), Topic::<u64>::new("many.*"));
        runtime.subscribe(&wildcard, Subscriber::grain(Counter::ADD, 0)).await.unwrap();
        for number in 0..34_000 {
            let topic = Topic::<u64>::named(format!("many.{number}"));
            assert_eq!(sender.publish(&topic, (), 1).await.unwrap(), 1);
        }
        assert_eq!(sender.call(Counter::ADD, 0, 0).await.unwrap(), 34_000);
    });
}
