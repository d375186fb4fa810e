//! Topics cost nothing once they are dead, and many can live.

use warpgrain::{Device, DeviceData, Silo, Subscriber, Topic, Turn, grain, resident};
use warpgrain_tests::{on_both_devices, on_emulator, sized};

use super::builder;
use crate::host::check;

const BELLS: Topic<u64> = Topic::new("bells");

#[derive(DeviceData, Default)]
struct Counter(u64);

#[resident]
impl Counter {
    fn add(&mut self, amount: u64) -> u64 {
        self.0 += amount;
        self.0
    }

    fn ring(&self, turn: &mut Turn) {
        turn.publish(BELLS, 1);
    }
}

#[derive(Default)]
struct Ear(u64);

#[grain]
impl Ear {
    fn add(&mut self, amount: u64) -> u64 {
        self.0 += amount;
        self.0
    }
}

fn topic(number: u64) -> Topic<u64, (), u64> {
    Topic::named(format!("many.{number}"))
}

async fn start(device: Device) -> Silo {
    builder(device).resident::<Counter>().grain::<Ear>().start().await.unwrap()
}

#[test]
fn more_topics_than_a_registry_has_names_come_and_go() {
    check(async || {
        let silo = start(Device::Cpu).await;
        let wildcard = Topic::<u64, (), u64>::new("many.*");
        silo.subscribe(&wildcard, Subscriber::grain(Counter::ADD, 0)).await.unwrap();
        for number in 1..=34_000 {
            let subscription =
                silo.subscribe(&topic(number), Subscriber::grain(Counter::ADD, 1)).await.unwrap();
            if number % 500 == 0 {
                assert_eq!(silo.topic(topic(number)).publish(1).await.unwrap(), 2);
                silo.settle().await.unwrap();
            }
            subscription.unsubscribe().await;
        }
        let others = futures::future::try_join_all(
            (34_001..=68_000).map(|it| silo.topic(topic(it)).publish(1)),
        );
        assert!(others.await.unwrap().iter().all(|&count| count == 1));
        let totals = silo.call_many(Counter::ADD, &[(0, 0), (1, 0)]).await;
        assert_eq!(totals.into_result().unwrap(), [34_068, 68]);

        // A dead topic has no types any more.
        let texts = Topic::<String>::new("many.1");
        let _stream = silo.topic(&texts).stream().await.unwrap();
        assert_eq!(silo.topic(&texts).publish("new".into()).await.unwrap(), 1);
    });
}

#[test]
fn host_grains_and_streams_have_more_subscriptions_than_a_registry() {
    check(async || {
        let (silo, count) = (start(Device::Cpu).await, sized(66_000, 1_000_000));
        let mut streams = Vec::new();
        for number in 0..count {
            silo.subscribe(&BELLS, Subscriber::grain(Ear::ADD, number)).await.unwrap();
            streams.push(silo.stream(&topic(number)).await.unwrap());
        }
        assert_eq!(silo.topic(topic(count - 1)).publish(5).await.unwrap(), 1);
        assert_eq!(streams.pop().unwrap().recv().await.unwrap().message, 5);
        assert_eq!(silo.topic(topic(count - 1)).publish(5).await.unwrap(), 0);
        silo.grain::<Counter>(0).ring().await.unwrap();
        silo.settle().await.unwrap();
        let heard = silo.call_many(Ear::ADD, &Vec::from_iter((0..count).map(|key| (key, 0)))).await;
        assert!(heard.into_result().unwrap().iter().all(|&heard| heard == 1));
    });
}

on_both_devices! {
    /// A few changes lie on top of the registry, and more make a new one.
    async fn each_change_among_many_holds_for_the_next_publish(device) {
        let (silo, mut random) = (start(device).await, fastrand::Rng::with_seed(7));
        let (mut live, mut totals) = (Vec::new(), [0; 40]);
        for round in 0..if on_emulator() { 260 } else { 900 } {
            let (number, key) = (random.u64(..150), random.usize(..totals.len()));
            if round < 200 || random.bool() {
                let subscription = silo.subscribe(&topic(number), Subscriber::grain(Counter::ADD, key as u64)).await;
                live.push((number, key, subscription.unwrap()));
            } else {
                live.swap_remove(random.usize(..live.len())).2.unsubscribe().await;
            }
            if round < 200 {
                continue;
            }
            for number in [number, random.u64(..150)] {
                let mut keys = Vec::from_iter(live.iter().filter(|it| it.0 == number).map(|it| it.1));
                keys.sort_unstable();
                keys.dedup();
                keys.iter().for_each(|&key| totals[key] += 1);
                let answers = silo.topic(topic(number)).ask(1).await.unwrap();
                let mut answers = Vec::from_iter(answers.into_iter().map(Result::unwrap));
                let mut expected = Vec::from_iter(keys.iter().map(|&key| totals[key]));
                answers.sort_unstable();
                expected.sort_unstable();
                assert_eq!(answers, expected, "round {round}");
            }
        }
    }
}
