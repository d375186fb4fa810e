//! Ten times more grains than may be active. A GPU has room for the states of a quarter of those that are.

use std::collections::HashMap;

use futures::TryStreamExt;
use warpgrain_bridge::resident::{GrainOptions, Runtime, Subscriber};
use warpgrain_bridge::{CallErrorKind, Device, Topic};
use warpgrain_tests::{on_both_devices, on_emulator, sized};

use super::grains::*;

fn budget() -> u64 {
    if on_emulator() { 40 } else { sized(200, 20_000) as u64 }
}

async fn paged(device: Device) -> Runtime {
    let options = GrainOptions::new()
        .active_capacity(budget() as usize)
        .device_capacity(budget() as usize / 4);
    let builder = builder().grain_with::<Counter>(options);
    start_with(
        device,
        builder.grain_with::<Ledger>(GrainOptions::new().active_capacity(20).device_capacity(5)),
    )
    .await
}

async fn scan(runtime: &Runtime) -> HashMap<u64, Counter> {
    let all: Vec<_> = runtime.scan::<Counter>().await.unwrap().try_collect().await.unwrap();
    let by_key: HashMap<_, _> = all.iter().copied().collect();
    assert_eq!(by_key.len(), all.len());
    by_key
}

on_both_devices! {
    async fn every_reply_is_right_and_in_order(device: Device) within 200 {
        let (runtime, grains) = (paged(device).await, 10 * budget());
        let task = |task: u64| {
            let runtime = runtime.clone();
            tokio::spawn(async move {
                let (sender, mut random) = (runtime.sender(), fastrand::Rng::with_seed(task));
                let mut added: HashMap<u64, Vec<u64>> = HashMap::new();
                for _ in 0..4 {
                    let mut key = || task + 4 * if random.bool() { random.u64(..3) } else { random.u64(..grains / 4) };
                    let messages: Vec<_> = (0..grains / 2).map(|n| (key(), n)).collect();
                    let replies = sender.call_many(Counter::ADD, &messages).await.into_result().unwrap();
                    let mut totals: HashMap<_, u64> = added.iter().map(|(&key, all)| (key, all.iter().sum())).collect();
                    for ((key, amount), reply) in messages.into_iter().zip(replies) {
                        added.entry(key).or_default().push(amount);
                        *totals.entry(key).or_default() += amount;
                        assert_eq!(reply, totals[&key]);
                    }
                }
                added
            })
        };
        let added = futures::future::try_join_all((0..4).map(task)).await.unwrap();
        let expected: HashMap<_, _> = added.into_iter().flatten().map(|(key, all)| (key, counted(all))).collect();
        assert!(expected.len() as u64 > 5 * budget());
        assert_eq!(scan(&runtime).await, expected);
    }

    async fn states_stay_whole_while_the_busiest_move_to_the_device(device: Device) within 200 {
        let options = GrainOptions::new().device_capacity(16);
        let runtime = start_with(device, builder().grain_with::<Counter>(options)).await;
        let mut added = vec![Vec::new(); 64];
        for round in 0..24 {
            let busy = (0..4).map(|it| (16 * (round / 6) + it) % 64);
            for (keys, times) in [(Vec::from_iter(0..64), 1), (Vec::from_iter(busy), 12)] {
                for _ in 0..times {
                    let messages = Vec::from_iter(keys.iter().map(|&key| (key, key + round)));
                    runtime.sender().call_many(Counter::ADD, &messages).await.into_result().unwrap();
                    messages.into_iter().for_each(|(key, amount)| added[key as usize].push(amount));
                }
            }
            assert_eq!(scan(&runtime).await, (0..).zip(added.iter().cloned().map(counted)).collect());
        }
    }

    async fn string_keys_and_large_states_page_too(device: Device) {
        let sender = paged(device).await.sender();
        let name = |n: u64| Name::try_from(format!("ledger {}", n * 7 % 200).as_str()).unwrap();
        let messages: Vec<_> = (0..800).map(|n| (name(n), (n % 200) as u8)).collect();
        let replies = sender.call_many(Ledger::BUMP, &messages).await.into_result().unwrap();
        assert!(replies.into_iter().eq((0..800).map(|n| 8 + n / 200)));
    }

    async fn sends_and_broadcasts_reach_cold_grains(device: Device) within 200 {
        let (runtime, grains) = (paged(device).await, 10 * budget());
        let everybody = Topic::<u64, (), u64>::new("everybody");
        runtime.subscribe(&FORWARDED, Subscriber::keyed(Counter::ADD)).await.unwrap();
        runtime.subscribe(&everybody, Subscriber::all(Counter::ADD)).await.unwrap();
        let messages: Vec<_> = (0..3 * grains).map(|n| ((n + 1) % grains, (n % grains, 1 + n / grains))).collect();
        runtime.sender().call_many(Counter::FORWARD, &messages).await.into_result().unwrap();
        runtime.settle().await.unwrap();

        let answers = runtime.sender().ask(&everybody, (), 4).await.unwrap();
        assert_eq!(answers.into_iter().map(Result::unwrap).collect::<Vec<_>>(), vec![10; grains as usize]);
        assert_eq!(scan(&runtime).await, (0..grains).map(|key| (key, counted(1..=4))).collect());
    }

    async fn states_go_in_and_out_wherever_they_are(device: Device) {
        let (runtime, grains) = (paged(device).await, 10 * budget());
        assert_eq!(runtime.peek::<Counter>(1).await.unwrap(), None);
        assert!(scan(&runtime).await.is_empty());

        runtime.sender().call(Counter::ADD, 1, 99).await.unwrap();
        let states = || (0..grains).map(|key| (key, counted([key])));
        runtime.load([(2, counted([99]))].into_iter().chain(states())).await.unwrap();
        assert_eq!(scan(&runtime).await, states().collect());
        for key in [0, 1, grains / 2, grains - 1] {
            assert_eq!(runtime.peek(key).await.unwrap(), Some(counted([key])));
            assert_eq!(runtime.sender().call(Counter::ADD, key, 1).await.unwrap(), key + 1);
            runtime.deactivate::<Counter>(key).await.unwrap();
            assert_eq!(state(&runtime, key).await, counted([key, 1]));
        }

        for key in [1, grains - 2] {
            assert!(runtime.delete::<Counter>(key).await.unwrap());
            assert!(!runtime.delete::<Counter>(key).await.unwrap());
            assert_eq!(runtime.peek::<Counter>(key).await.unwrap(), None);
        }
        assert_eq!(runtime.sender().call(Counter::ADD, 1, 5).await.unwrap(), 5);
        assert_eq!(runtime.clear::<Counter>().await.unwrap() as u64, grains - 1);
        assert!(scan(&runtime).await.is_empty());
        assert_eq!(runtime.sender().call(Counter::ADD, 3, 5).await.unwrap(), 5);
    }

    async fn the_capacity_counts_cold_grains_too(device: Device) {
        let options = GrainOptions::new().active_capacity(10).capacity(50);
        let runtime = start_with(device, builder().grain_with::<Counter>(options)).await;
        let messages: Vec<_> = (0..80).map(|key| (key, 1)).collect();
        let replies = runtime.sender().call_many(Counter::ADD, &messages).await;
        assert_eq!(replies.iter().flatten().count(), 50);
        let full = CallErrorKind::TableFull { capacity: 50 };
        assert!(replies.iter().filter_map(Result::err).all(|error| error.kind() == &full));
        assert_eq!(runtime.load([(100, Counter::default())]).await.unwrap_err().kind(), &full);

        let known = replies.iter().position(|reply| reply.is_ok()).unwrap() as u64;
        assert!(runtime.delete::<Counter>(known).await.unwrap());
        assert_eq!(runtime.sender().call(Counter::ADD, 100, 1).await.unwrap(), 1);
    }
}
