//! A subscription on one node holds for publishes from all.

use futures::{FutureExt, StreamExt};
use warpgrain::{
    CallErrorKind, Device, DeviceData, FixedString, Subscriber, Topic, TopicError, grain,
};
use warpgrain_tests::on_both_devices;

use super::grains::*;
use super::nodes::*;
use super::with_postgres;

const NUMBERS: Topic<u64, u64, u64> = Topic::new("numbers");
const NAMED: Topic<u64, FixedString<12>> = Topic::new("named");
const BONUS: Topic<u64, (), u64> = Topic::new("bonus.all");

on_both_devices! {
    #[ignore = "needs PostgreSQL"]
    async fn subscribers_get_each_message_once(device: Device) within 180 {
        let site = Site::new();
        let [a, b] = site.nodes(device).await;
        let client = site.client().await;
        // Both nodes run the same start-up code.
        let of_a = a.subscribe(&NUMBERS, Subscriber::keyed(Tally::NEXT)).await.unwrap();
        let of_b = b.subscribe(&NUMBERS, Subscriber::keyed(Tally::NEXT)).await.unwrap();
        let messages = Vec::from_iter((0..300).map(|at| (at % 30, at / 30 + 1)));
        let answers = client.topic(NUMBERS).ask_many(&messages).await.into_replies();
        assert!(answers.into_result().unwrap().iter().eq(messages.iter().map(|it| &it.1)));

        let urgent = Subscriber::grain(Ledger::ADD, 9).high_priority();
        let urgent = b.subscribe(&NUMBERS, urgent).await.unwrap();
        let answers = a.topic(NUMBERS).ask(3, 100).await.unwrap();
        assert_eq!(Vec::from_iter(answers.into_iter().map(Result::unwrap)), [100, 11]);
        for (subscription, left) in [(of_a, 2), (urgent, 1), (of_b, 0)] {
            subscription.unsubscribe().await;
            assert_eq!(client.topic(NUMBERS).publish(0, 0).await.unwrap(), left);
        }

        a.subscribe(&NAMED, Subscriber::keyed(Notes::NOTE)).await.unwrap();
        a.subscribe(&NAMED, Subscriber::keyed(Vault::ADD)).await.unwrap();
        let named = Vec::from_iter((0..10).map(|key| (name(key), key)));
        assert_eq!(b.topic(NAMED).publish_many(&named).await.into_result().unwrap(), [2; 10]);
        for key in 0..10 {
            assert_eq!(b.grain::<Notes>(name(key)).read().await.unwrap(), [key.to_string()]);
            assert_eq!(b.peek::<Vault>(name(key)).await.unwrap(), Some(Vault(key)));
        }

        b.subscribe(&Topic::<u64, (), u64>::new("bonus.*"), Subscriber::all(Vault::ADD)).await.unwrap();
        a.subscribe(&BONUS, Subscriber::all(Ledger::ADD)).await.unwrap();
        assert_eq!(client.topic(BONUS).publish(100).await.unwrap(), 2);
        let mut totals = Vec::from_iter(client.topic(BONUS).ask(0).await.unwrap().into_iter().map(Result::unwrap));
        totals.sort_unstable();
        assert_eq!(totals, Vec::from_iter((100..110).chain([200])));
        let refused = client.subscribe(&BONUS, Subscriber::all(Ledger::ADD)).await;
        assert!(matches!(refused, Err(TopicError::Cluster(_))));
    }

    #[ignore = "needs PostgreSQL"]
    async fn streams_hear_the_turns_of_all_nodes(device: Device) within 180 {
        let site = Site::new();
        let [a, b] = site.nodes(device).await;
        let streams = [a.stream(&ECHOES).await.unwrap(), b.stream(&ECHOES).await.unwrap()];
        let echoes = Vec::from_iter((0..20).map(|key| (key, key)));
        a.call_many(Tally::ECHO, &echoes).await.into_result().unwrap();
        a.settle().await.unwrap();
        assert_eq!(b.topic(ECHOES).publish(20).await.unwrap(), 2);
        let [mut of_a, mut of_b] = streams;
        for stream in [&mut of_a, &mut of_b] {
            let mut heard: Vec<_> = stream.take(21).map(|it| it.message).collect().await;
            heard.sort_unstable();
            assert_eq!(heard, Vec::from_iter(0..=20));
        }
        b.shutdown().await.unwrap();
        assert_eq!(a.topic(ECHOES).publish(21).await.unwrap(), 1);
        assert_eq!(of_a.next().await.unwrap().message, 21);
    }
}

#[derive(Default)]
struct Screen(u64);

#[grain(resettable)]
impl Screen {
    fn show(&mut self, picture: [u64; 250]) -> u64 {
        self.0 += picture[249];
        self.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, DeviceData)]
struct Celsius(f32);

#[derive(Clone, Copy, Debug, PartialEq, DeviceData)]
struct Meters(f32);

with_postgres! {
    async fn types_that_look_alike_stay_apart_and_unheard_publishes_count() {
        let site = Site::new();
        let (node, client) = (site.node(Device::Cpu).await, site.client().await);
        let (warm, far) = (Topic::<Celsius>::new("probe.warm"), Topic::<Meters>::new("probe.far"));
        let mut all_warm = node.stream(&Topic::<Celsius>::new("probe.*")).await.unwrap();
        let mut only_far = node.stream(&far).await.unwrap();
        assert_eq!(client.topic(far).publish(Meters(1.0)).await.unwrap(), 1);
        assert_eq!(client.topic(warm).publish(Celsius(2.0)).await.unwrap(), 1);
        assert_eq!(only_far.next().await.unwrap().message, Meters(1.0));
        assert_eq!(all_warm.next().await.unwrap().message, Celsius(2.0));

        // A subscription whose future is dropped while the client has yet to confirm it is gone.
        let subscribed = node.subscribe(&NUMBERS, Subscriber::keyed(Tally::NEXT)).now_or_never();
        if let Some(subscription) = subscribed {
            subscription.unwrap().unsubscribe().await;
        }
        assert_eq!(node.topic(NUMBERS).publish(1, 1).await.unwrap(), 0);
        node.grain::<Tally>(1).echo(1).await.unwrap();
        node.settle().await.unwrap();
        assert_eq!(node.stats().await.unwrap().unheard, 2);

        node.subscribe(&BONUS, Subscriber::all(Tally::ADD)).await.unwrap();
        let flood = node.topic(BONUS).publish_many(&vec![((), 1); 70_000]).await.into_result().unwrap_err();
        assert!(matches!(flood.kind(), CallErrorKind::Overloaded(_)), "{flood}");
    }

    async fn a_publish_crosses_once_for_each_node() {
        const PICTURES: Topic<[u64; 250]> = Topic::new("pictures");
        let site = Site::new();
        let start = async |cluster| builder(Device::Cpu).grain::<Screen>().cluster(cluster).start().await;
        let (cluster, proxy) = site.behind_proxy().await;
        let node = start(cluster).await.unwrap();
        for key in 0..50 {
            node.subscribe(&PICTURES, Subscriber::grain(Screen::SHOW, key)).await.unwrap();
        }
        let client = start(site.cluster().await.client()).await.unwrap();
        assert_eq!(client.topic(PICTURES).publish([1; 250]).await.unwrap(), 50);

        let before = proxy.carried();
        assert_eq!(client.topic(PICTURES).publish([1; 250]).await.unwrap(), 50);
        let carried = proxy.carried() - before;
        assert!((2000..4000).contains(&carried), "{carried} bytes for a message of 2,000");
        assert_eq!(client.grain::<Screen>(49).show([0; 250]).await.unwrap(), 2);
    }
}
