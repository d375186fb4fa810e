//! Each limit gives a typed error that says what to do.

use std::time::Duration;

use warpgrain_bridge::resident::{
    Limits, ProgramError, QueueOptions, Runtime, StartError, Subscriber,
};
use warpgrain_bridge::topic::TopicError;
use warpgrain_bridge::{Bridge, CallErrorKind, Device, DeviceData, Outcome, Turn, resident};
use warpgrain_tests::on_both_devices;

use super::grains::*;

#[derive(DeviceData)]
struct Huge([u64; 4000]);

impl Default for Huge {
    fn default() -> Self {
        Self([0; 4000])
    }
}

#[resident]
impl Huge {
    fn first(&self) -> u64 {
        self.0[0]
    }
}

#[derive(DeviceData, Default)]
struct Wordy;

#[resident]
impl Wordy {
    fn first(&self, words: [u64; 300]) -> u64 {
        words[0]
    }
}

#[derive(DeviceData, Default)]
struct Caller;

#[resident]
impl Caller {
    fn pass(&self, turn: &mut Turn) {
        turn.send(Counter::ADD, 1, 1);
    }
}

on_both_devices! {
    async fn types_past_a_limit_are_refused_at_start(device: Device) {
        let bridge = Bridge::new(device).unwrap();
        let refusal = async |builder: warpgrain_bridge::resident::RuntimeBuilder| {
            builder.start(&bridge).await.unwrap_err()
        };
        let error = refusal(Runtime::builder().grain::<Huge>()).await;
        assert!(matches!(error, StartError::Program(ProgramError::TooLarge { size: 32_000, .. })));
        assert!(error.to_string().contains("the state of `Huge`"), "{error}");
        let error = refusal(Runtime::builder().grain::<Wordy>()).await;
        assert!(error.to_string().contains("the argument of `Wordy::first` is 2400 bytes"), "{error}");
        let error = refusal(Runtime::builder().grain::<Caller>()).await;
        assert_eq!(error, StartError::Program(ProgramError::Unregistered("Counter")));
        let error = refusal(Runtime::builder().grain_with_capacity::<Badge>(0)).await;
        assert!(error.to_string().contains("the capacity of `Badge` is 0"), "{error}");
        let mut limits = Limits::default();
        limits.queue_bytes = Some(1);
        assert!(matches!(refusal(builder().limits(limits)).await, StartError::Setting { .. }));
    }

    async fn an_unregistered_type_is_named(device: Device) {
        let runtime = start(device).await;
        let error = runtime.sender().call(Caller::PASS, 1, ()).await.unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (&CallErrorKind::Unregistered, Outcome::DidNotRun));
        assert!(error.to_string().starts_with("Caller: "), "{error}");
        let replies = runtime.sender().call_many(Caller::PASS, &[(1, ()), (2, ())]).await;
        assert_eq!(replies.iter().filter(Result::is_err).count(), 2);
        let topic = warpgrain_bridge::Topic::<()>::new("nothing");
        let error = runtime.subscribe(&topic, Subscriber::all(Caller::PASS)).await.unwrap_err();
        assert_eq!(error, TopicError::Unregistered("Caller"));
    }

    async fn a_full_table_refuses_only_new_grains(device: Device) {
        let runtime = start_with(device, builder().grain_with_capacity::<Counter>(100)).await;
        let messages: Vec<_> = (0..300).map(|key| (key, 1)).collect();
        let first = runtime.sender().call_many(Counter::ADD, &messages).await;
        let second = runtime.sender().call_many(Counter::ADD, &messages).await;
        assert_eq!(first.iter().flatten().count(), 100);
        for (first, second) in first.iter().zip(second.iter()) {
            match first {
                Ok(total) => assert_eq!((total, second.unwrap()), (1, 2)),
                Err(error) => {
                    assert_eq!(error.kind(), &CallErrorKind::TableFull { capacity: 100 });
                    assert_eq!(second.unwrap_err().outcome(), Outcome::DidNotRun);
                }
            }
        }
    }

    async fn shutdown_drains_and_then_refuses(device: Device) {
        let runtime = start(device).await;
        let sender = runtime.sender();
        let earlier = sender.call_many(Counter::ADD, &vec![(1, 1); 3000]);
        runtime.shutdown().await;
        assert_eq!(earlier.await.into_result().unwrap().last(), Some(&3000));

        let error = sender.call(Counter::ADD, 1, 1).await.unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (&CallErrorKind::ShutDown, Outcome::DidNotRun));
        assert_eq!(sender.publish(&FORWARDED, 1, 1).await.unwrap_err().kind(), &CallErrorKind::ShutDown);
        assert_eq!(runtime.step(Counter::ADD).await.unwrap_err().kind(), &CallErrorKind::ShutDown);
        let subscribed = runtime.subscribe_host(&ECHOES, QueueOptions::new()).await;
        assert_eq!(subscribed.unwrap_err(), TopicError::ShutDown);
        runtime.settle().await.unwrap_err();
        runtime.shutdown().await;
    }

    /// The subscriber never reads, so the grain is held and its bulk call stops writing.
    async fn a_deadline_says_which_messages_may_have_run(device: Device) {
        let runtime = start(device).await;
        let echoes = runtime.subscribe_host(&ECHOES, QueueOptions::new().capacity(1)).await.unwrap();
        let timeout = Duration::from_secs(2);
        let sender = runtime.sender().with_timeout(timeout);
        let replies = sender.call_many(Counter::ECHO, &vec![(1, 1); 100_000]).await;
        assert_eq!(replies.get(0).unwrap().unwrap(), 1);
        let errors: Vec<_> = replies.iter().filter_map(Result::err).collect();
        assert!(errors.iter().all(|error| error.kind() == &CallErrorKind::Timeout(timeout)));
        let unsent = errors.iter().filter(|error| error.outcome() == Outcome::DidNotRun).count();
        assert!(unsent > 0 && unsent < errors.len());

        drop(echoes);
        runtime.settle_within(Duration::from_secs(80)).await.unwrap();
        assert_eq!(state(&runtime, 1).await.total, 100_000 - unsent as u64);
    }
}
