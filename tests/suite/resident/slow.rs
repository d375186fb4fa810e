//! Host subscribers that fall behind.

use std::time::Duration;

use futures::{FutureExt, Stream, StreamExt};
use warpgrain_bridge::resident::{Limits, Loss, Overflow, QueueOptions};
use warpgrain_bridge::{CallError, CallErrorKind, Device, Outcome, Overload, Topic};
use warpgrain_tests::on_both_devices;

use super::grains::*;

const NUMBERS: Topic<u64> = Topic::new("numbers");

fn numbers(count: u64) -> Vec<((), u64)> {
    (0..count).map(|n| ((), n)).collect()
}

/// What a stream holds now.
fn held<S: Stream + Unpin>(stream: &mut S) -> Vec<S::Item> {
    std::iter::from_fn(|| tokio::task::unconstrained(stream.next()).now_or_never().flatten())
        .collect()
}

fn is_overload(error: &CallError) -> bool {
    let kind = CallErrorKind::Overloaded(Overload::Receiver);
    (error.kind(), error.outcome()) == (&kind, Outcome::DidNotRun)
}

on_both_devices! {
    /// The last message waits on the host for longer than a call may take.
    async fn a_held_grain_that_gets_on_loses_nothing_however_long_it_takes(device: Device) {
        let mut limits = Limits::default();
        (limits.call_timeout, limits.stall_timeout) = (Duration::from_secs(3), Duration::from_secs(60));
        let runtime = start_with(device, builder().limits(limits)).await;
        let mut echoes = runtime.subscribe_host(&ECHOES, QueueOptions::new().capacity(1)).await.unwrap();
        let sender = runtime.sender().with_timeout(Duration::from_secs(80));
        let replies = sender.call_many(Counter::ECHO, &[(1, 1); 40]);
        let reader = async {
            loop {
                echoes.next().await;
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::select! {
            replies = replies => assert_eq!(replies.into_result().unwrap(), Vec::from_iter(1..=40)),
            () = reader => {}
        }
    }

    async fn a_full_subscriber_drops_or_refuses_as_it_chose(device: Device) {
        let runtime = start(device).await;
        let mut losses = runtime.losses();
        for (overflow, kept, failed) in
            [(Overflow::DropNewest, 0..4, 0), (Overflow::DropOldest, 6..10, 0), (Overflow::Refuse, 0..4, 6)]
        {
            let options = QueueOptions::new().capacity(4).overflow(overflow);
            let mut stream = runtime.subscribe_host(&NUMBERS, options).await.unwrap();
            let published = runtime.sender().publish_many(&NUMBERS, &numbers(10)).await;
            assert_eq!(published.iter().filter(|it| it.as_ref().is_err_and(is_overload)).count(), failed);
            assert!(held(&mut stream).iter().map(|it| it.message).eq(kept), "{overflow:?}");
            assert_eq!(stream.dropped(), 6 - failed as u64);
        }
        assert_eq!(runtime.stats().await.unwrap().dropped, 12);
        let losses = held(&mut losses);
        assert!(losses.len() == 12 && losses.iter().all(|it| matches!(it, Loss::Dropped(topic) if &**topic == "numbers")));

        let stream = runtime.subscribe_host(&NUMBERS, QueueOptions::new()).await.unwrap();
        runtime.sender().publish_many(&NUMBERS, &numbers(3)).await.into_result().unwrap();
        drop(stream);
        assert_eq!(runtime.stats().await.unwrap().undeliverable, 3);
    }

    async fn a_refusing_subscriber_rolls_turns_back(device: Device) {
        let runtime = start(device).await;
        let options = QueueOptions::new().capacity(3).overflow(Overflow::Refuse);
        let mut echoes = runtime.subscribe_host(&ECHOES, options).await.unwrap();
        let replies = runtime.sender().call_many(Counter::ECHO, &[(1, 1); 5]).await;
        assert_eq!(replies.iter().flatten().collect::<Vec<_>>(), [1, 2, 3]);
        assert!(replies.iter().skip(3).all(|reply| reply.is_err_and(|error| is_overload(&error))));
        runtime.settle().await.unwrap();
        assert_eq!((held(&mut echoes).len(), state(&runtime, 1).await.total), (3, 3));
    }

    async fn publishers_wait_for_a_slow_subscriber(device: Device) {
        let runtime = start(device).await;
        let stream = runtime.subscribe_host(&NUMBERS, QueueOptions::new().capacity(2)).await.unwrap();
        let mut published = runtime.sender().publish_many(&NUMBERS, &numbers(6000));
        assert!(tokio::time::timeout(Duration::from_millis(200), &mut published).await.is_err());
        let heard: Vec<_> = stream.take(6000).map(|it| it.message).collect().await;
        assert!(heard.into_iter().eq(0..6000));
        assert_eq!(published.await.into_result().unwrap(), [1; 6000]);
    }

    async fn a_full_subscriber_holds_up_only_its_senders(device: Device) {
        let runtime = start(device).await;
        let mut echoes = runtime.subscribe_host(&ECHOES, QueueOptions::new().capacity(50)).await.unwrap();
        let sender = runtime.sender();
        let messages: Vec<_> = (0..2000).map(|n| (n % 4, 1)).collect();
        let mut echoed = sender.call_many(Counter::ECHO, &messages);
        let behind = sender.call(Counter::ADD, 0, 10_000);
        for turn in 1..=20 {
            assert_eq!(sender.call(Counter::ADD, 77, 1).await.unwrap(), turn);
        }
        assert!((&mut echoed).now_or_never().is_none());

        let mut totals = [0; 4];
        for _ in 0..2000 {
            let echo = echoes.next().await.unwrap().message;
            totals[echo.key as usize] += 1;
            assert_eq!(echo.total, totals[echo.key as usize]);
        }
        assert!(echoed.await.iter().map(Result::unwrap).eq((0..2000).map(|n| n / 4 + 1)));
        assert_eq!(behind.await.unwrap(), 10_500);
        runtime.settle().await.unwrap();
    }

    async fn a_stalled_subscriber_fails_its_senders_until_it_reads(device: Device) {
        let runtime = start_with(device, builder().limits(impatient())).await;
        let options = QueueOptions::new().capacity(5);
        let mut echoes = runtime.subscribe_host(&ECHOES, options).await.unwrap();
        let _numbers = runtime.subscribe_host(&NUMBERS, options).await.unwrap();
        let sender = runtime.sender();
        let (echoed, published) =
            (sender.call_many(Counter::ECHO, &[(1, 1); 100]), sender.publish_many(&NUMBERS, &numbers(100)));
        let errors = echoed.await.iter().map(Result::err).collect::<Vec<_>>();
        for errors in [errors, published.await.iter().map(Result::err).collect()] {
            assert!(errors[..5].iter().all(Option::is_none));
            assert!(errors[5..].iter().all(|error| error.as_ref().is_some_and(is_overload)));
        }
        assert_eq!(held(&mut echoes).len(), 5);
        assert_eq!(sender.call(Counter::ECHO, 1, 1).await.unwrap(), 6);
    }
}
