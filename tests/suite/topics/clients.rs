//! A cluster's client opens streams.

use futures::StreamExt;
use warpgrain::{
    CallErrorKind, Device, Outcome, Overflow, Overload, QueueOptions, Subscriber, Topic,
};
use warpgrain_tests::proxy::{Link, Proxy, reserved_address};

use super::{builder, cluster, pair_and_client};

const LINES: Topic<String, u32, u64> = Topic::new("town.lines");

#[derive(Default)]
struct Nobody;

#[warpgrain::grain]
impl Nobody {
    fn rest(&self) {}
}

#[test]
#[ignore = "needs PostgreSQL"]
fn it_hears_every_node_and_answers_until_its_node_leaves_postgres() {
    warpgrain_tests::within(180, async || {
        let [a, b, client] = pair_and_client(|silo| silo.grain::<Nobody>()).await;
        let mut stream = client.topic(LINES).stream().await.unwrap();
        let wildcard = Topic::<String, u32, u64>::new("town.*");
        let second = client.subscribe(&wildcard, Subscriber::stream(&stream)).await.unwrap();
        for (key, silo) in (0..).zip([&a, &b, &client]) {
            let lines = Vec::from_iter((0..100).map(|number| (key, number.to_string())));
            assert_eq!(
                silo.topic(LINES).publish_many(&lines).await.into_result().unwrap(),
                [1; 100]
            );
            let heard: Vec<_> =
                (&mut stream).take(100).map(|it| (it.key, it.message)).collect().await;
            assert_eq!(heard, lines);
        }
        second.unsubscribe().await;
        let asked = tokio::spawn(a.topic(LINES).ask(1, "how long?".into()));
        let delivery = stream.next().await.unwrap();
        delivery.responder.reply(delivery.message.len() as u64);
        assert_eq!(asked.await.unwrap().unwrap().remove(0).unwrap(), 9);

        // It has a queue on its node and one of its own, and some messages are between them.
        let refusing = QueueOptions::new().capacity(4).overflow(Overflow::Refuse);
        let counts = Topic::<u64>::new("counts");
        let mut small = client.stream_with(&counts, refusing).await.unwrap();
        let mut taken = Vec::new();
        for number in 0..40 {
            match a.topic(&counts).publish(number).await {
                Ok(_) => taken.push(number),
                Err(error) => {
                    assert_eq!(error.kind(), &CallErrorKind::Overloaded(Overload::Receiver))
                }
            }
        }
        assert!((4..=14).contains(&taken.len()), "{taken:?}");
        assert_eq!(
            (&mut small).take(taken.len()).map(|it| it.message).collect::<Vec<_>>().await,
            taken
        );
        drop(small);
        while b.topic(&counts).publish(0).await.is_ok_and(|count| count > 0) {}

        let (left, also) = tokio::join!(a.shutdown(), b.shutdown());
        left.and(also).unwrap();
        assert!(stream.next().await.is_none());
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn its_publishes_reach_a_node_that_has_just_started_postgres() {
    warpgrain_tests::within(180, async || {
        let url = warpgrain_tests::postgres::url();
        let start = async |cluster| builder(Device::Cpu).cluster(cluster).start().await.unwrap();
        let _first = start(cluster(&url).await).await;
        let client = start(cluster(&url).await.client()).await;
        let second = start(cluster(&url).await).await;
        let _stream = second.topic(LINES).stream().await.unwrap();
        assert_eq!(client.topic(LINES).publish(1, String::new()).await.unwrap(), 1);
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn its_publishes_wait_while_it_may_have_missed_a_subscription_postgres() {
    warpgrain_tests::within(180, async || {
        let url = warpgrain_tests::postgres::url();
        let address = reserved_address();
        let proxy = Proxy::to(address).await;
        let start = async |cluster| {
            builder(Device::Cpu).grain::<Nobody>().cluster(cluster).start().await.unwrap()
        };
        let node =
            start(cluster(&url).await.listen(address).advertise(proxy.address.to_string())).await;
        let client = start(cluster(&url).await.client()).await;
        let hasty = client.with_timeout(std::time::Duration::from_millis(200));
        client.grain::<Nobody>(0).rest().await.unwrap();

        proxy.set(Link::Cut);
        while !hasty
            .grain::<Nobody>(0)
            .rest()
            .await
            .is_err_and(|it| it.outcome() == Outcome::DidNotRun)
        {}
        let mut stream = node.topic(LINES).stream().await.unwrap();
        let first = client.topic(LINES).publish(1, String::new());
        drop(hasty.topic(LINES).publish(4, String::new()));
        let late = hasty.topic(LINES).publish(2, String::new()).await.unwrap_err();
        assert!(matches!(late.kind(), CallErrorKind::Unreachable(_)), "{late}");
        assert_eq!(late.outcome(), Outcome::DidNotRun);
        let asked = client.topic(LINES).ask(3, String::new());

        proxy.set(Link::Open);
        assert_eq!(first.await.unwrap(), 1);
        assert_eq!(stream.next().await.unwrap().key, 1);
        let question = stream.next().await.unwrap();
        question.responder.reply(question.key.into());
        assert_eq!(asked.await.unwrap().remove(0).unwrap(), 3);
        let lost = client.settle().await.unwrap_err();
        assert!(matches!(lost, warpgrain::SettleError::Failed { count: 1, .. }), "{lost}");
    });
}
