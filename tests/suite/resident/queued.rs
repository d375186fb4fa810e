//! Resident subscribers, one or keyed, that ask for a queue.

use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, TryStreamExt};
use warpgrain_bridge::resident::{
    Deliveries, Durability, GrainOptions, Limits, Loss, Overflow, QueueOptions, Runtime,
    RuntimeBuilder, SettleError, Subscriber,
};
use warpgrain_bridge::{CallErrorKind, Device, DeviceData, Overload, Topic, Turn, resident};
use warpgrain_tests::on_both_devices;

use super::grains::*;
use super::store::numbers;

const AMOUNTS: Topic<u64, u64, u64> = Topic::new("amounts");
const VOTES: Topic<u64, u64> = Topic::new("votes");
const FULL: &CallErrorKind = &CallErrorKind::Overloaded(Overload::Receiver);

/// Keeps the digits that it is sent, in their order.
#[derive(DeviceData, Default)]
struct Voter(u64);

#[resident]
impl Voter {
    fn vote(&self, turn: &mut Turn) {
        turn.send(VOTES, 1, turn.key());
        turn.send(Voter::COUNT, 1, 9);
    }

    fn double(&self, times: u64, turn: &mut Turn) {
        if times > 0 {
            turn.send(VOTES, turn.key(), times - 1);
            turn.send(VOTES, turn.key(), times - 1);
        }
    }

    fn count(&mut self, digit: u64) {
        self.0 = 10 * self.0 + digit;
    }
}

/// A runtime in which every `echo` waits until the stream is read, however long that takes.
async fn blocked(device: Device, builder: RuntimeBuilder) -> (Runtime, Deliveries<Echo>) {
    let mut limits = Limits::default();
    limits.stall_timeout = Duration::from_secs(80);
    let runtime = start_with(device, builder.limits(limits)).await;
    let echoes = runtime.subscribe_host(&ECHOES, QueueOptions::new().capacity(1)).await.unwrap();
    runtime.sender().call(Counter::ECHO, 1000, 0).await.unwrap();
    (runtime, echoes)
}

/// Waits until one message is held for its grain, and so many are in the queue of a subscriber.
async fn until_queued(runtime: &Runtime, subscription: &warpgrain::Subscription, count: usize) {
    loop {
        if (runtime.census().held, subscription.queue().unwrap().depth()) == (1, count) {
            return;
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

/// The amounts that the next echoes of a new grain tell of.
async fn amounts(echoes: &mut Deliveries<Echo>, count: usize) -> Vec<u64> {
    let totals = echoes.take(1 + count).map(|echo| echo.message.total);
    totals.collect::<Vec<_>>().await.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

on_both_devices! {
    /// The grain is stuck in its first message while five more come for a queue of two.
    async fn a_grain_that_falls_behind_overflows_as_it_chose(device: Device) {
        let (runtime, mut echoes) = blocked(device, builder()).await;
        let (sender, mut losses, mut key) = (runtime.sender(), runtime.losses(), 0);
        for (overflow, run, turned_away) in [
            (Overflow::Wait, &[1, 2, 3, 4, 5, 6][..], 0..0),
            (Overflow::Refuse, &[1, 2, 3], 2..5),
            (Overflow::DropNewest, &[1, 2, 3], 2..5),
            (Overflow::DropOldest, &[1, 5, 6], 0..3),
        ] {
            for keyed in [true, false] {
                key += 1;
                let (subscriber, to) = match keyed {
                    true => (Subscriber::keyed(Counter::ECHO), key),
                    false => (Subscriber::grain(Counter::ECHO, key), 77),
                };
                let subscriber = subscriber.capacity(2).overflow(overflow);
                let subscription = runtime.subscribe(&AMOUNTS, subscriber).await.unwrap();
                let first = sender.ask(&AMOUNTS, to, 1);
                until_queued(&runtime, &subscription, 0).await;
                let mut asks = Vec::from_iter((2..=6).map(|amount| sender.ask(&AMOUNTS, to, amount)));
                for answers in join_all(asks.drain(turned_away.clone())).await {
                    assert_eq!(answers.unwrap()[0].as_ref().unwrap_err().kind(), FULL);
                    if overflow != Overflow::Refuse {
                        assert!(matches!(losses.next().await, Some(Loss::Dropped(it)) if &*it == "amounts"));
                    }
                }
                until_queued(&runtime, &subscription, asks.len()).await;

                subscription.unsubscribe().await;
                assert_eq!(sender.publish(&AMOUNTS, to, 100).await.unwrap(), 0);
                assert_eq!(amounts(&mut echoes, run.len()).await, run, "{overflow:?}");
                let mut total = 0;
                for (ask, amount) in [first].into_iter().chain(asks).zip(run) {
                    total += amount;
                    assert!(matches!(ask.await.unwrap()[..], [Ok(reply)] if reply == total));
                }
                assert_eq!(state(&runtime, key).await.total, total);
                sender.call(Counter::ECHO, 1000, 0).await.unwrap();
            }
        }
        runtime.settle().await.unwrap();
        let stats = runtime.stats().await.unwrap();
        assert_eq!((stats.dropped, stats.undeliverable), (12, 0));
    }

    async fn a_refusing_grain_rolls_back_the_turns_that_publish(device: Device) {
        let (runtime, mut echoes) = blocked(device, builder()).await;
        let subscriber = Subscriber::keyed(Counter::ECHO).capacity(2).overflow(Overflow::Refuse);
        let subscription = runtime.subscribe(&FORWARDED, subscriber).await.unwrap();
        let forward = |amount| runtime.sender().call(Counter::FORWARD, 1, (2, amount));
        for amount in 1..=3 {
            forward(amount).await.unwrap();
            until_queued(&runtime, &subscription, amount as usize - 1).await;
        }
        assert_eq!(forward(4).await.unwrap_err().kind(), FULL);
        let early = runtime.settle_within(Duration::from_millis(20)).await;
        assert!(matches!(early, Err(SettleError::Unsettled(_))));
        assert_eq!(amounts(&mut echoes, 3).await, [1, 2, 3]);
        runtime.settle().await.unwrap();
        assert_eq!(state(&runtime, 2).await.total, 6);
    }

    /// Most of the grains are not on the device when their messages come.
    async fn a_queue_keeps_each_publishers_order_and_reports_failures(device: Device) {
        let options = GrainOptions::new().active_capacity(8);
        let runtime = start_with(device, builder().grain_with::<Counter>(options)).await;
        runtime.subscribe(&FORWARDED, Subscriber::keyed(Counter::ADD).capacity(50)).await.unwrap();
        let sender = runtime.sender();
        let from_host = Vec::from_iter((0..300).map(|n| (n % 10, n)));
        let from_turns = Vec::from_iter((0..300).map(|n| (100, (10 + n % 10, n))));
        let (published, forwarded) =
            (sender.publish_many(&FORWARDED, &from_host), sender.call_many(Counter::FORWARD, &from_turns));
        assert_eq!(published.await.into_result().unwrap(), [1; 300]);
        forwarded.await.into_result().unwrap();
        runtime.settle().await.unwrap();
        let states = runtime.scan::<Counter>().await.unwrap().try_collect::<Vec<_>>().await.unwrap();
        assert_eq!(states.len(), 21);
        for (key, state) in states.into_iter().filter(|(key, _)| *key < 20) {
            assert_eq!(state, counted((key % 10..300).step_by(10)), "{key}");
        }

        runtime.subscribe(&FORWARDED, Subscriber::grain(Counter::DIVIDE, 7).capacity(1)).await.unwrap();
        assert_eq!(sender.publish(&FORWARDED, 1, 0).await.unwrap_err().target(), "Counter(7).divide");
        sender.call(Counter::FORWARD, 100, (1, 0)).await.unwrap();
        let Err(SettleError::Failed { count: 1, first, .. }) = runtime.settle().await else { panic!() };
        assert_eq!(first[0].target(), "Counter(7).divide");
    }

    async fn what_is_queued_outlasts_its_subscription_in_snapshots_and_in_order(device: Device) {
        let options = GrainOptions::new().durability(Durability::Checkpointed).capacity(100);
        let (runtime, mut echoes) = blocked(device, builder().grain_with::<Counter>(options)).await;
        let subscriber = Subscriber::grain(Counter::ECHO, 2).capacity(10);
        let subscription = runtime.subscribe(&FORWARDED, subscriber.clone()).await.unwrap();
        for amount in 1..=3 {
            runtime.sender().call(Counter::FORWARD, 1, (77, amount)).await.unwrap();
            until_queued(&runtime, &subscription, amount as usize - 1).await;
        }
        let _from_the_host = runtime.sender().publish(&FORWARDED, 77, 4);
        until_queued(&runtime, &subscription, 3).await;
        let in_flight = async || {
            let messages = numbers(&runtime.snapshot().await.unwrap().in_flight).into_iter();
            Vec::from_iter(messages.map(|(key, amount)| (key.unwrap(), amount)))
        };
        assert_eq!(in_flight().await, [(2, 1), (2, 2), (2, 3)]);

        subscription.unsubscribe().await;
        let subscription = runtime.subscribe(&FORWARDED, subscriber).await.unwrap();
        runtime.sender().call(Counter::FORWARD, 1, (77, 5)).await.unwrap();
        until_queued(&runtime, &subscription, 1).await;
        assert_eq!(in_flight().await, [(2, 1), (2, 2), (2, 3), (2, 5)]);
        assert_eq!(amounts(&mut echoes, 5).await, [1, 2, 3, 4, 5]);
    }

    async fn a_grain_that_feeds_its_own_full_queue_overfills_it(device: Device) {
        let runtime = start_with(device, Runtime::builder().grain_with_capacity::<Voter>(8)).await;
        runtime.subscribe(&VOTES, Subscriber::keyed(Voter::DOUBLE).capacity(1)).await.unwrap();
        runtime.sender().call(Voter::DOUBLE, 1, 4).await.unwrap();
        runtime.settle().await.unwrap();
        super::store::until(|| runtime.turns()[0].1 == 31).await;
    }

    async fn letters_pass_a_queue_by_and_keep_their_fixed_order(device: Device) {
        let runtime = start_with(device, Runtime::builder().grain_with_capacity::<Voter>(8)).await;
        let subscriber = Subscriber::keyed(Voter::COUNT).capacity(1).overflow(Overflow::DropNewest);
        runtime.subscribe(&VOTES, subscriber).await.unwrap();
        runtime.load([3, 1, 4, 2].map(|key| (key, Voter(0)))).await.unwrap();
        runtime.step(Voter::VOTE).await.unwrap();
        assert_eq!(runtime.peek::<Voter>(1).await.unwrap().unwrap().0, 19_29_39_49);
    }
}
