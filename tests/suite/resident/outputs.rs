//! What leaves a runtime, and what it holds back until a commit.

use futures::StreamExt;
use warpgrain_bridge::resident::Durability::{Checkpointed, Durable, Volatile};
use warpgrain_bridge::resident::{Durability, QueueOptions, Runtime, SettleError, Subscriber, To};
use warpgrain_bridge::{CallErrorKind, Device, DeviceData, Outcome, Topic, Turn, resident};
use warpgrain_tests::on_both_devices;

use super::grains::*;
use super::store::*;

pub const NOTICES: Topic<u64, u64> = Topic::new("notices");
/// Its messages fill no whole word.
const MARKS: Topic<u8, u16> = Topic::new("marks");

#[derive(DeviceData, Default)]
pub struct Payer(pub u64);

#[resident]
impl Payer {
    pub fn pay(&mut self, to: u64, amount: u64, turn: &mut Turn) {
        turn.send(Counter::ADD, to, amount);
    }

    pub fn lend(&mut self, to: u64, amount: u64, turn: &mut Turn) {
        turn.send(Payer::NOTIFY, to, amount);
    }

    pub fn notify(&mut self, amount: u64, turn: &mut Turn) {
        self.0 += amount;
        turn.send(NOTICES, turn.key(), amount);
    }

    pub fn keep(&mut self, amount: u64) -> u64 {
        self.0 += amount;
        self.0
    }

    pub fn bill(&mut self, step: u64, turn: &mut Turn) {
        turn.send(Counter::DIVIDE, turn.key(), step);
    }
}

#[derive(DeviceData, Default)]
struct Marker;

#[resident]
impl Marker {
    fn on_activate(&mut self, turn: &mut Turn) {
        turn.send(MARKS, 1000, 1);
    }

    fn mark(&mut self, mark: u8, turn: &mut Turn) {
        turn.send(MARKS, 2000, mark);
    }
}

pub async fn payers(device: Device, durability: Durability) -> Runtime {
    start_with(device, builder().grain_with::<Payer>(with(durability)).with_outputs()).await
}

on_both_devices! {
    async fn a_durable_grains_messages_leave_only_for_less_durable_ones(device: Device) {
        let runtime = payers(device, Durable).await;
        runtime.subscribe(&NOTICES, Subscriber::keyed(Payer::KEEP)).await.unwrap();
        runtime.subscribe(&NOTICES, Subscriber::grain(Counter::ADD, 9)).await.unwrap();
        runtime.subscribe(&NOTICES, Subscriber::all(Counter::ADD)).await.unwrap();
        let sender = runtime.sender();
        for amount in 1..=3 {
            sender.send(Payer::PAY, 1, (5, amount)).await.unwrap();
        }
        sender.send(Payer::LEND, 1, (2, 40)).await.unwrap();
        let left = outputs(&runtime, 5).await;
        let to = |to| numbers(left.iter().map(|it| &it.batch).filter(|it| it.to == to));
        let add = number(&runtime, Counter::ADD);
        assert_eq!(to(To::Method(add)), [(Some(5), 1), (Some(5), 2), (Some(5), 3), (Some(9), 40)]);
        assert_eq!(to(To::All(add)), [(None, 40)]);
        assert!(left.iter().all(|it| (it.from, it.snapshot, it.recovered) == (Durable, 1, false)));

        assert!(waits(runtime.settle()).await);
        drop(left);
        runtime.settle().await.unwrap();
        assert_eq!(committing(&runtime, sender.call(Payer::KEEP, 2, 0)).await.unwrap(), 80);
        assert_eq!(runtime.peek::<Counter>(9).await.unwrap(), None);
    }

    async fn a_subscriber_with_a_token_lends_its_room_to_outputs(device: Device) {
        let runtime = payers(device, Checkpointed).await;
        let options = QueueOptions::new().capacity(2);
        let mut stored = runtime.subscribe_host(&NOTICES, options.stored_from(Checkpointed, 7)).await.unwrap();
        let choosy = QueueOptions::new().stored_from(Durable, 8);
        let choosy = runtime.subscribe_host(&NOTICES, choosy).await.unwrap();
        let mut calls = runtime.sender().call_many(Payer::NOTIFY, &[(1, 1), (1, 2), (1, 3)]);
        let first = outputs(&runtime, 2).await;
        assert!(waits(&mut calls).await && waits(stored.next()).await);
        assert!(first.iter().all(|it| (it.batch.to, it.from) == (To::Subscriber(7), Checkpointed)));
        assert_eq!(numbers(first.iter().map(|it| &it.batch)), [(Some(1), 1), (Some(1), 2)]);
        drop(first);
        calls.await.into_result().unwrap();
        assert_eq!(outputs(&runtime, 1).await[0].batch.count, 1);
        assert_eq!(choosy.take(3).map(|it| it.message).collect::<Vec<_>>().await, [1, 2, 3]);
    }

    async fn a_step_gets_past_room_that_only_a_commit_gives_back(device: Device) {
        let runtime = payers(device, Durable).await;
        let options = QueueOptions::new().capacity(1).stored_from(Durable, 7);
        let _stored = runtime.subscribe_host(&NOTICES, options).await.unwrap();
        for amount in 1..=3 {
            runtime.sender().send(Payer::NOTIFY, 1, amount).await.unwrap();
        }
        until(|| runtime.census().held > 0).await;
        assert_eq!(committing(&runtime, runtime.step(Payer::KEEP)).await.unwrap().grains(), 1);
        assert_eq!(numbers(runtime.take_outputs().iter().map(|it| &it.batch)).len(), 3);
    }

    async fn a_failed_message_without_a_caller_is_a_dead_letter(device: Device) {
        let runtime = payers(device, Checkpointed).await;
        let (sender, divide) = (runtime.sender(), To::Method(number(&runtime, Counter::DIVIDE)));
        sender.call(Counter::DIVIDE, 3, 0).await.unwrap_err();
        sender.send(Counter::DIVIDE, 4, 0).await.unwrap();
        sender.call(Payer::BILL, 5, 0).await.unwrap();
        let mut dead = outputs(&runtime, 2).await;
        runtime.step(Payer::BILL).await.unwrap_err();
        dead.extend(outputs(&runtime, 1).await);
        dead.sort_by_key(|it| it.from);
        for (letter, (key, from)) in dead.drain(..).zip([(4, Volatile), (5, Checkpointed), (5, Checkpointed)]) {
            assert_eq!((letter.batch.to, letter.from), (divide, from));
            assert_eq!(numbers([&letter.batch]), [(Some(key), 0)]);
            assert_eq!(letter.failure.unwrap().target(), format!("Counter({key}).divide"));
        }
        assert!(matches!(runtime.settle().await, Err(SettleError::Failed { count: 2, .. })));
        assert!(runtime.take_outputs().is_empty());
    }

    async fn what_a_recovered_message_causes_is_recovered(device: Device) {
        let runtime = payers(device, Volatile).await;
        runtime.sender().recovered().call(Payer::LEND, 1, (2, 5)).await.unwrap();
        let unheard = outputs(&runtime, 1).await.remove(0);
        assert!(matches!(unheard.batch.to, To::Topic(_)) && unheard.recovered);
        assert_eq!(numbers([&unheard.batch]), [(Some(2), 5)]);
        assert_eq!(runtime.stats().await.unwrap().unheard, 0);

        let mut notices = runtime.subscribe_host(&NOTICES, QueueOptions::new()).await.unwrap();
        for (sender, is_recovered) in [(runtime.sender().recovered(), true), (runtime.sender(), false)] {
            sender.call(Payer::LEND, 1, (2, 5)).await.unwrap();
            assert_eq!(notices.next().await.unwrap().responder.is_recovered(), is_recovered);
            assert_eq!(runtime.take_outputs().len(), usize::from(is_recovered));
        }
    }

    async fn a_durable_hook_and_turn_publish_on_one_topic(device: Device) {
        let runtime = start_with(device, Runtime::builder().grain_with::<Marker>(with(Durable))).await;
        let mut marks = runtime.subscribe_host(&MARKS, QueueOptions::new()).await.unwrap();
        runtime.sender().send(Marker::MARK, 1, 2).await.unwrap();
        runtime.lanes_drained().await;
        assert!(waits(marks.next()).await);
        let marks = marks.take(2).map(|it| (it.key, it.message)).collect::<Vec<_>>();
        assert_eq!(committing(&runtime, marks).await, [(1000, 1), (2000, 2)]);
    }

    async fn nothing_shows_a_step_that_is_lost(device: Device) {
        let runtime = payers(device, Durable).await;
        let mut echoes = runtime.subscribe_host(&ECHOES, QueueOptions::new()).await.unwrap();
        let sender = runtime.sender();
        committing(&runtime, sender.call(Payer::KEEP, 1, 1)).await.unwrap();
        let mut step = Box::pin(runtime.step(Payer::KEEP));
        tokio::select! { _ = &mut step => panic!("not stored"), () = runtime.snapshot_wanted() => {} }
        let call = sender.call(Counter::ECHO, 1, 1);
        runtime.lanes_drained().await;

        runtime.forget_unstored(CallErrorKind::Unanswered).await.unwrap();
        runtime.snapshot().await.unwrap().stored();
        let error = call.await.unwrap_err();
        assert_eq!((error.kind(), error.outcome()), (&CallErrorKind::Unanswered, Outcome::MayHaveRun));
        assert!(waits(echoes.next()).await);
        assert_eq!(sender.call(Counter::ECHO, 1, 7).await.unwrap(), 7);
    }


}
