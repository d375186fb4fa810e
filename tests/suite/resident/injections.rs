//! Messages that enter a runtime in batches.

use warpgrain_bridge::resident::Durability::Durable;
use warpgrain_bridge::resident::{Batch, QueueOptions, To};
use warpgrain_bridge::{CallErrorKind, Device};
use warpgrain_tests::on_both_devices;

use super::grains::*;
use super::outputs::{NOTICES, Payer, payers};
use super::store::*;

on_both_devices! {
    async fn a_receipt_comes_with_all_its_messages(device: Device) {
        let runtime = payers(device, Durable).await;
        let options = QueueOptions::new().capacity(1).stored_from(Durable, 1);
        let _stored = runtime.subscribe_host(&NOTICES, options).await.unwrap();
        // More than a bulk call may have stashed.
        let notices = batch(number(&runtime, Payer::NOTIFY), (0..40_000).map(|n| (1, n)));
        let mut injected = runtime.inject(injection(&runtime, vec![notices], Some(17)));
        runtime.snapshot_wanted().await;
        let snapshot = runtime.snapshot().await.unwrap();
        let ran = runtime.take_outputs();
        let all = numbers(ran.iter().map(|it| &it.batch).chain(&snapshot.in_flight));
        assert!(all.into_iter().eq((0..40_000).map(|n| (Some(1), n))));
        assert_eq!(snapshot.receipts, [17]);
        assert!(runtime.snapshot().await.unwrap().receipts.is_empty());
        injected.taken.await.unwrap();
        assert!(waits(&mut injected.ran).await);

        runtime.forget_unstored(CallErrorKind::Unanswered).await.unwrap();
        assert_eq!(injected.ran.await, Err(CallErrorKind::Unanswered));
        assert!(runtime.snapshot().await.unwrap().in_flight.is_empty());
        assert_eq!(committing(&runtime, runtime.sender().call(Payer::KEEP, 1, 3)).await.unwrap(), 3);
    }

    async fn an_injection_into_a_paused_runtime_runs_first(device: Device) {
        let runtime = start(device).await;
        let (sender, add) = (runtime.sender(), number(&runtime, Counter::ADD));
        sender.call(Counter::ADD, 1, 1).await.unwrap();
        runtime.pause().await;
        let calls = sender.call_many(Counter::ADD, &[(1, 4), (2, 4)]);
        let first = runtime.inject(injection(&runtime, vec![batch(add, [(1, 2), (2, 2)])], None));
        let mut second = runtime.inject(injection(&runtime, vec![batch(add, [(2, 3), (1, 3)])], None));
        second.taken.await.unwrap();
        assert!(waits(&mut second.ran).await);
        runtime.resume();
        calls.await.into_result().unwrap();
        futures::try_join!(first.taken, first.ran, second.ran).unwrap();
        assert_eq!((state(&runtime, 1).await, state(&runtime, 2).await), (counted(1..=4), counted(2..=4)));
    }

    async fn a_message_for_all_grains_is_in_flight_until_its_sweep(device: Device) {
        let runtime = payers(device, Durable).await;
        let (sender, to) = (runtime.sender(), To::All(number(&runtime, Payer::KEEP)));
        committing(&runtime, runtime.load([1, 2].map(|key| (key, Payer(0))))).await.unwrap();
        runtime.pause().await;
        let all = Batch { to, count: 1, key_size: 0, argument_size: 8, bytes: 5_u64.to_le_bytes().into() };
        let injected = runtime.inject(injection(&runtime, vec![all.clone()], Some(1)));
        injected.taken.await.unwrap();
        let snapshot = runtime.snapshot().await.unwrap();
        assert_eq!((snapshot.in_flight, snapshot.receipts), (vec![all.clone()], vec![1]));
        runtime.resume();
        injected.ran.await.unwrap();
        runtime.inject(injection(&runtime, vec![all], None)).taken.await.unwrap();
        let totals = committing(&runtime, sender.call_many(Payer::KEEP, &[(1, 0), (2, 0)])).await;
        assert_eq!(totals.into_result().unwrap(), [10, 10]);
    }

    async fn congestion_stashes_calls_that_send_but_no_injection(device: Device) {
        let runtime = start(device).await;
        let _echoes = runtime.subscribe_host(&ECHOES, QueueOptions::new()).await.unwrap();
        runtime.congest(true);
        let mut call = runtime.sender().call(Counter::ECHO, 1, 1);
        assert!(waits(&mut call).await);
        assert_eq!(runtime.sender().call(Counter::ADD, 2, 1).await.unwrap(), 1);
        let echo = batch(number(&runtime, Counter::ECHO), [(1, 10)]);
        runtime.inject(injection(&runtime, vec![echo], None)).ran.await.unwrap();
        assert!(waits(runtime.lanes_drained()).await);
        runtime.congest(false);
        runtime.lanes_drained().await;
        assert_eq!(call.await.unwrap(), 11);
    }

    async fn an_injection_into_a_closed_runtime_fails(device: Device) {
        let runtime = start(device).await;
        runtime.shutdown().await;
        let injected = runtime.inject(injection(&runtime, Vec::new(), Some(1)));
        assert_eq!((injected.taken.await, injected.ran.await), (Err(CallErrorKind::ShutDown), Err(CallErrorKind::ShutDown)));
    }
}
