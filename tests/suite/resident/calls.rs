//! Single and bulk calls: keys, sizes, failed turns, and time.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::{FutureExt, StreamExt};
use warpgrain_bridge::resident::{QueueOptions, SettleError};
use warpgrain_bridge::{CallErrorKind, Device, FaultCause, Outcome};
use warpgrain_tests::on_both_devices;

use super::grains::*;

on_both_devices! {
    async fn types_and_sizes_share_a_runtime(device: Device) {
        let sender = start(device).await.sender();
        let (name, id) = (Name::try_from("température/salle 1").unwrap(), uuid::Uuid::from_u128(9));
        let amounts: [u64; 200] = std::array::from_fn(|row| row as u64);
        let calls = (
            sender.call(Counter::ADD, 0, 5),
            sender.call(Ledger::POST, name, amounts),
            sender.call(Badge::SWIPE, id, ()),
            sender.call(Ledger::BUMP, name, 199),
            sender.call(Counter::ADD, u64::MAX, 6),
            sender.call(Counter::ADD, 0, 2),
        );
        assert_eq!(calls.5.await.unwrap(), 7);
        assert_eq!(calls.4.await.unwrap(), 6);
        assert_eq!(calls.3.await.unwrap(), 207);
        assert_eq!(calls.2.await.unwrap(), 1);
        assert_eq!(calls.1.await.unwrap(), amounts.map(|amount| amount + 7));
        assert_eq!(calls.0.await.unwrap(), 5);
        assert_eq!(sender.call(Ledger::NAME, name, ()).await.unwrap(), name);
        assert_eq!(sender.call(Badge::SWIPE, uuid::Uuid::from_u128(9 | 1 << 127), ()).await.unwrap(), 1);
        assert!(sender.call_many(Counter::ADD, &[]).await.is_empty());
    }

    async fn large_messages_cross_tiles_and_laps(device: Device) {
        let sender = start(device).await.sender();
        let name = |n: u64| Name::try_from(format!("ledger {}", n % 7).as_str()).unwrap();
        let messages: Vec<_> = (0..700).map(|n| (name(n), [n; 200])).collect();
        let replies = sender.call_many(Ledger::POST, &messages).await.into_result().unwrap();
        for (n, rows) in (0_u64..).zip(replies) {
            assert_eq!(rows, [7 + (n % 7..=n).step_by(7).sum::<u64>(); 200], "message {n}");
        }
    }

    async fn keys_with_one_hash_stay_apart(device: Device) {
        let sender = start_with(device, builder().hash_mask(0)).await.sender();
        let name = |n: u32| Name::try_from(format!("{:>38}{n:02}", "a long shared prefix").as_str());
        let messages: Vec<_> =
            (0..60).flat_map(|n| vec![(name(n).unwrap(), 3); n as usize % 4 + 1]).collect();
        let replies = sender.call_many(Ledger::BUMP, &messages).await.into_result().unwrap();
        let expected: Vec<u64> = (0..60).flat_map(|n| 8..9 + n % 4).collect();
        assert_eq!(replies, expected);

        // A lone call takes another way to its grain.
        for round in 1..=2 {
            for key in 1..=20 {
                assert_eq!(sender.call(Counter::ADD, key, key).await.unwrap(), round * key);
            }
        }
    }

    async fn a_failed_turn_changes_and_sends_nothing(device: Device) {
        let runtime = start(device).await;
        let mut echoes = runtime.subscribe_host(&ECHOES, QueueOptions::new()).await.unwrap();
        let sender = runtime.sender();
        sender.call(Counter::ADD, 1, 12).await.unwrap();

        let replies = sender.call_many(Counter::DIVIDE, &[(1, 0), (1, 4), (1, 0)]).await;
        assert_eq!(replies.get(1).unwrap().unwrap(), 3);
        for failed in [0, 2] {
            let error = replies.get(failed).unwrap().unwrap_err();
            let CallErrorKind::Failed(fault) = error.kind() else { panic!("{error}") };
            assert_eq!(fault.cause, FaultCause::DivisionByZero);
            assert!(fault.file.ends_with("grains.rs"), "{fault}");
            assert_eq!((error.outcome(), error.target()), (Outcome::Ran, "Counter(1).divide"));
        }
        runtime.settle().await.unwrap();
        assert_eq!(state(&runtime, 1).await.turns, 2);
        assert_eq!(state(&runtime, 2).await, counted([1]));
        assert_eq!(echoes.next().await.unwrap().message, Echo { key: 1, total: 12 });
        assert!(echoes.next().now_or_never().is_none());
    }

    async fn a_large_state_is_rolled_back(device: Device) {
        let (sender, name) = (start(device).await.sender(), Name::try_from("books").unwrap());
        let mut overflowing = [1; 200];
        overflowing[150] = u64::MAX;
        let messages = [(name, [1; 200]), (name, overflowing), (name, [2; 200])];
        let replies = sender.call_many(Ledger::POST, &messages).await;
        assert!(replies.get(1).unwrap().is_err());
        assert_eq!(replies.get(2).unwrap().unwrap(), [10; 200]);
    }

    async fn settle_reports_failures_that_had_no_caller(device: Device) {
        let runtime = start(device).await;
        let sender = runtime.sender();
        sender.send(Counter::DIVIDE, 1, 0).await.unwrap();
        drop(sender.call(Counter::DIVIDE, 2, 0));
        sender.call(Counter::DIVIDE, 3, 0).await.unwrap_err();
        let Err(SettleError::Failed { count, first, .. }) = runtime.settle().await else { panic!() };
        let mut targets: Vec<_> = first.iter().map(|error| error.target()).collect();
        targets.sort_unstable();
        assert_eq!((count, targets), (2, vec!["Counter(1).divide", "Counter(2).divide"]));
        runtime.settle().await.unwrap();
        assert_eq!(runtime.stats().await.unwrap().failed, 2);
    }

    async fn a_turn_knows_the_time(device: Device) {
        let sender = start(device).await.sender();
        let clock = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
        let (before, mut times) = (clock(), Vec::new());
        for pause in [0, 0, 3, 12, 60, 0] {
            tokio::time::sleep(Duration::from_millis(pause)).await;
            times.extend(sender.call_many(Counter::TIME, &[(1, ()); 50]).await.into_result().unwrap());
        }
        assert!(times.is_sorted() && times[0] < times[times.len() - 1]);
        let slack = Duration::from_secs(5);
        let range = before - slack..clock() + Duration::from_millis(10);
        assert!(times.iter().all(|&time| range.contains(&Duration::from_nanos(time))));
    }
}
