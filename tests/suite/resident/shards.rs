//! A node's runtime, which owns only some shards.

use warpgrain_bridge::resident::Durability::Checkpointed;
use warpgrain_bridge::resident::{Limits, QueueOptions, Runtime, To};
use warpgrain_bridge::{CallErrorKind, Device, GrainType, Outcome};
use warpgrain_kernels::shard::shard_of;
use warpgrain_tests::on_both_devices;

use super::grains::*;
use super::outputs::{NOTICES, Payer};
use super::store::*;

fn is_even(key: &[u8]) -> bool {
    shard_of(key).is_multiple_of(2)
}

fn keys(even: bool) -> impl Iterator<Item = u64> {
    (0..).filter(move |key: &u64| is_even(&key.to_le_bytes()) == even)
}

async fn own(runtime: &Runtime, owns: impl Fn(usize) -> bool) {
    runtime.pause().await;
    runtime.own_shards(std::array::from_fn(owns)).await;
    runtime.resume();
}

async fn node(device: Device) -> Runtime {
    let mut limits = Limits::default();
    limits.queue_bytes = Some(64 << 10);
    let builder = builder().grain_with::<Payer>(with(Checkpointed)).limits(limits);
    start_with(device, builder.in_shards()).await
}

on_both_devices! {
    async fn messages_for_other_shards_and_all_publishes_leave(device: Device) {
        let runtime = node(device).await;
        let (sender, payer) = (runtime.sender(), keys(true).next().unwrap());
        let mut notices = runtime.subscribe_host(&NOTICES, QueueOptions::new()).await.unwrap();
        let error = sender.call(Payer::KEEP, payer, 1).await.unwrap_err();
        assert!(matches!(error.kind(), CallErrorKind::Unreachable(_)) && error.outcome() == Outcome::DidNotRun);
        own(&runtime, |shard| shard % 2 == 0).await;

        let names = Vec::from_iter((0..40).map(|n| (Name::try_from(format!("n{n}").as_str()).unwrap(), 0)));
        for ((name, _), reply) in names.iter().zip(sender.call_many(Ledger::BUMP, &names).await) {
            let mut key = vec![0; <Name as warpgrain_bridge::DeviceData>::SIZE];
            warpgrain_bridge::DeviceData::store(name, &mut key);
            assert_eq!(reply.is_ok(), is_even(&key));
        }

        let payments = Vec::from_iter((0..200).map(|to| (payer, (to, to))));
        sender.call_many(Payer::PAY, &payments).await.into_result().unwrap();
        let foreign = Vec::from_iter(keys(false).take_while(|&key| key < 200).map(|key| (Some(key), key)));
        assert_eq!(numbers(outputs(&runtime, foreign.len()).await.iter().map(|it| &it.batch)), foreign);
        runtime.settle().await.unwrap();
        assert_eq!(runtime.clear::<Counter>().await.unwrap(), 200 - foreign.len());

        sender.call(Payer::NOTIFY, payer, 5).await.unwrap();
        runtime.step(Payer::NOTIFY).await.unwrap();
        let published = outputs(&runtime, 2).await;
        assert!(published.iter().all(|it| matches!(it.batch.to, To::Topic(_)) && it.from == Checkpointed));
        assert_eq!(numbers(published.iter().map(|it| &it.batch)), [(Some(payer), 5), (Some(payer), 0)]);
        assert!(waits(notices.recv()).await);
        assert_eq!(runtime.stats().await.unwrap().unheard, 0);
    }

    /// Some messages are stashed when their shard goes, and others wait in rings.
    async fn what_waits_for_a_shard_leaves_with_it_once_and_in_order(device: Device) {
        let runtime = node(device).await;
        own(&runtime, |_| true).await;
        let [payer, kept, moved] = [keys(true).next(), keys(true).nth(1), keys(false).next()].map(Option::unwrap);
        let sender = runtime.sender();
        sender.call(Counter::STATE, moved, ()).await.unwrap();
        let payments = Vec::from_iter((0..6000).map(|n| (payer, (if n % 2 == 0 { kept } else { moved }, n / 2))));
        let paid = sender.call_many(Payer::PAY, &payments);
        until(|| runtime.turns().iter().any(|it| it.0 == "Payer" && it.1 > 0)).await;

        runtime.pause().await;
        let stashed = batch(number(&runtime, Counter::ECHO), [(moved, u64::MAX)]);
        let injected = runtime.inject(injection(&runtime, vec![stashed], None));
        injected.taken.await.unwrap();
        runtime.own_shards(std::array::from_fn(|shard| shard % 2 == 0)).await;
        injected.ran.await.unwrap();
        let counters = GrainType::of::<Counter>();
        runtime.deactivate_chosen(counters, |key| !is_even(key)).await.unwrap();
        let show = |all: &mut Vec<Counter>, _: &[u8], state: &[u8]| all.push(warpgrain_bridge::DeviceData::load(state));
        let [before] = runtime.remove_chosen(counters, |key| !is_even(key), show).await.unwrap()[..] else { panic!() };
        assert_eq!(before, counted(0..before.turns));

        runtime.resume();
        paid.await.into_result().unwrap();
        let left = outputs(&runtime, 3001 - before.turns as usize).await;
        let amounts = numbers(left.iter().map(|it| &it.batch)).into_iter().map(|it| it.1);
        assert!(amounts.filter(|&amount| amount != u64::MAX).eq(before.turns..3000));
        drop(left);
        runtime.settle().await.unwrap();
        assert_eq!(state(&runtime, kept).await, counted(0..3000));
    }
}
