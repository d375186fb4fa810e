//! Many single calls in flight: awaited late, never polled, dropped, held and overdue.

use std::time::Duration;

use futures::StreamExt;
use warpgrain_bridge::resident::{QueueOptions, SettleError};
use warpgrain_bridge::{CallErrorKind, Device, Outcome};
use warpgrain_tests::on_both_devices;

use super::grains::*;

on_both_devices! {
    /// There are more calls than a lane has cells, so early replies outlive their cells.
    async fn each_call_has_its_own_outcome_whenever_it_is_awaited(device: Device) within 300 {
        let runtime = start(device).await;
        let (sender, mut random) = (runtime.sender(), fastrand::Rng::with_seed(8));
        let (mut open, mut totals, mut unheard_failures) = (Vec::new(), [0; 16], 0);
        for _ in 0..36_000 {
            let (key, amount) = (random.usize(..totals.len()), random.u64(1..100));
            let fails = random.u8(..50) == 0;
            let (method, amount) = if fails { (Counter::DIVIDE, 0) } else { (Counter::ADD, amount) };
            totals[key] += amount;
            if random.u8(..20) == 0 {
                sender.send(method, key as u64, amount).await.unwrap();
                unheard_failures += u64::from(fails);
                continue;
            }
            open.push((sender.call(method, key as u64, amount), (!fails).then_some(totals[key])));
            if random.u8(..3) == 0 {
                let (call, expected) = open.swap_remove(random.usize(..open.len()));
                if random.bool() {
                    assert_eq!(call.await.ok(), expected);
                } else {
                    unheard_failures += u64::from(expected.is_none());
                }
            }
        }
        for (call, expected) in open {
            assert_eq!(call.await.ok(), expected);
        }
        let Err(SettleError::Failed { count, .. }) = runtime.settle().await else { panic!() };
        assert_eq!(count, unheard_failures);
        for (key, total) in (0..).zip(totals) {
            assert_eq!(state(&runtime, key).await.total, total);
        }
    }

    async fn calls_run_without_being_polled(device: Device) {
        let runtime = start(device).await;
        let echoes = runtime.subscribe_host(&ECHOES, QueueOptions::new()).await.unwrap();
        let sender = runtime.sender();
        let _calls: Vec<_> = (0..5).map(|_| sender.call(Counter::ECHO, 1, 1)).collect();
        let totals: Vec<_> = echoes.take(5).map(|echo| echo.message.total).collect().await;
        assert_eq!(totals, [1, 2, 3, 4, 5]);
    }

    async fn calls_outlive_every_handle(device: Device) {
        let runtime = start(device).await;
        let stream = runtime.subscribe_host(&ECHOES, QueueOptions::new()).await.unwrap();
        let sender = runtime.sender();
        let mut calls: Vec<_> = (0..100).map(|_| sender.call(Counter::ADD, 1, 1)).collect();
        drop((runtime, sender));
        tokio::time::sleep(Duration::from_millis(50)).await;
        calls.truncate(90);
        for (total, call) in (1..).zip(calls) {
            assert_eq!(call.await.unwrap(), total);
        }
        // The stream ends when the runtime stops.
        assert_eq!(stream.count().await, 0);
    }

    async fn an_overdue_call_leaves_its_neighbours_alone(device: Device) {
        let runtime = start(device).await;
        runtime.pause().await;
        let (sender, timeout) = (runtime.sender(), Duration::from_millis(30));
        let before = sender.call(Counter::ADD, 1, 1);
        let overdue = sender.clone().with_timeout(timeout).call(Counter::ADD, 1, 10);
        let after = sender.call(Counter::ADD, 1, 100);
        let error = overdue.await.unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (&CallErrorKind::Timeout(timeout), Outcome::MayHaveRun));
        runtime.resume();
        assert_eq!((after.await.unwrap(), before.await.unwrap()), (111, 1));
    }

    /// Each grain's first message finds the subscriber full, so all that follow are replayed.
    async fn many_held_grains_keep_their_order_across_methods(device: Device) {
        let runtime = start(device).await;
        let mut echoes = runtime.subscribe_host(&ECHOES, QueueOptions::new().capacity(1)).await.unwrap();
        let (sender, mut random) = (runtime.sender(), fastrand::Rng::with_seed(9));
        sender.call(Counter::ECHO, 1000, 1).await.unwrap();
        let (mut totals, mut calls) = ([0; 100], Vec::new());
        for number in 0..3000 {
            let key = if number < totals.len() { number } else { random.usize(..totals.len()) };
            let method = if number < totals.len() || random.bool() { Counter::ECHO } else { Counter::ADD };
            totals[key] += number as u64;
            calls.push((sender.call(method, key as u64, number as u64), totals[key]));
        }
        assert_eq!(sender.call(Counter::ADD, 2000, 1).await.unwrap(), 1);
        assert_eq!(echoes.next().await.unwrap().message.key, 1000);
        drop(echoes);
        for (call, total) in calls {
            assert_eq!(call.await.unwrap(), total);
        }
        runtime.settle().await.unwrap();
    }
}

#[tokio::test]
async fn the_cpu_counts_the_turns_of_each_type() {
    let runtime = start(Device::Cpu).await;
    let sender = runtime.sender();
    sender.call_many(Counter::ADD, &[(1, 1); 700]).await.into_result().unwrap();
    sender.call(Counter::DIVIDE, 1, 0).await.unwrap_err();
    sender.call(Badge::SWIPE, uuid::Uuid::nil(), ()).await.unwrap();
    // A pause waits for every tile's end.
    runtime.pause().await;
    let mut turns = runtime.turns();
    turns.sort_unstable();
    assert_eq!(turns, [("Badge", 1), ("Counter", 701), ("Ledger", 0)]);
}
