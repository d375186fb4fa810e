//! Snapshots for a store: each is one moment, and durable grains wait for them.

use std::collections::HashMap;

use futures::TryStreamExt;
use warpgrain_bridge::resident::{Durability, GrainOptions, Runtime, Snapshot, Subscriber};
use warpgrain_bridge::{
    CallErrorKind, Device, DeviceData, GrainType, Outcome, Topic, Turn, resident,
};
use warpgrain_tests::on_both_devices;

use super::grains::*;
use super::store::*;

const HOLDERS: u64 = 60;
const TOKENS: Topic<u64, u64> = Topic::new("tokens");

/// Keeps one of the tokens that it gets, and passes the rest on: directly, or through a topic.
#[derive(DeviceData, Default)]
struct Holder(u64);

#[resident]
impl Holder {
    fn give(&mut self, tokens: u64, turn: &mut Turn) {
        self.0 += 1;
        let next = (turn.key() * 7 + tokens) % HOLDERS;
        if tokens % 4 == 0 {
            turn.send(TOKENS, next, tokens - 1);
        } else if tokens > 1 {
            turn.send(Holder::GIVE, next, tokens - 1);
        }
    }
}

/// What a store would hold.
#[derive(Default)]
struct Stored(HashMap<Vec<u8>, Vec<u8>>);

impl Stored {
    /// Returns how many grains the snapshot wrote.
    fn apply(&mut self, snapshot: &Snapshot) -> usize {
        let [changes] = &snapshot.changes[..] else { panic!("{snapshot:?}") };
        if changes.cleared {
            self.0.clear();
        }
        changes.deleted.chunks(8).for_each(|key| drop(self.0.remove(key)));
        let entries = changes.written.chunks(8 + changes.grain.state.size);
        self.0.extend(entries.clone().map(|entry| (entry[..8].to_vec(), entry[8..].to_vec())));
        entries.len()
    }
}

/// Takes snapshots while tokens move, and then goes on in another runtime from a snapshot with messages in flight.
async fn conserve_tokens(device: Device, options: GrainOptions, each: u64) {
    let start = async || {
        let builder = Runtime::builder().grain_with::<Holder>(options).paused();
        let runtime = start_with(device, builder).await;
        runtime.subscribe(&TOKENS, Subscriber::keyed(Holder::GIVE).capacity(100)).await.unwrap();
        runtime
    };
    let (runtime, mut stored) = (start().await, Stored::default());
    let gifts = batch(number(&runtime, Holder::GIVE), (0..20).map(|key| (key, each)));
    runtime.inject(injection(&runtime, vec![gifts], None)).taken.await.unwrap();

    let mut halfway = None;
    loop {
        let mut snapshot = runtime.snapshot().await.unwrap();
        stored.apply(&snapshot);
        let kept: u64 = stored.0.values().map(|state| u64::load(state)).sum();
        let moving: u64 = numbers(&snapshot.in_flight).iter().map(|message| message.1).sum();
        assert_eq!(kept + moving, 20 * each);
        if moving == 0 {
            break;
        }
        let written: Vec<u8> =
            stored.0.iter().flat_map(|(key, state)| [&key[..], state].concat()).collect();
        halfway = Some((written, std::mem::take(&mut snapshot.in_flight)));
        snapshot.stored();
        runtime.resume();
    }

    let (next, (written, messages)) = (start().await, halfway.unwrap());
    next.restore(GrainType::of::<Holder>(), &written).await.unwrap();
    next.inject(injection(&next, messages, None)).taken.await.unwrap();
    next.resume();
    let commit = async {
        loop {
            next.snapshot_wanted().await;
            next.snapshot().await.unwrap().stored();
        }
    };
    let scan = async {
        next.settle().await.unwrap();
        next.scan::<Holder>().await.unwrap().try_collect::<Vec<_>>().await.unwrap()
    };
    let holders = tokio::select! { holders = scan => holders, never = commit => never };
    assert_eq!(holders.iter().map(|(_, holder)| holder.0).sum::<u64>(), 20 * each);
}

on_both_devices! {
    async fn tokens_are_conserved_in_every_snapshot(device: Device) within 200 {
        let checkpointed = GrainOptions::new().durability(Durability::Checkpointed);
        conserve_tokens(device, checkpointed.capacity(100), 500).await;
        conserve_tokens(device, checkpointed.active_capacity(12).device_capacity(5), 60).await;
        conserve_tokens(device, GrainOptions::new().durability(Durability::Durable).capacity(100), 40).await;
    }

    async fn a_snapshot_has_only_what_changed(device: Device) {
        let options = GrainOptions::new().durability(Durability::Checkpointed).active_capacity(8);
        let runtime = start_with(device, builder().grain_with::<Counter>(options)).await;
        let (sender, mut stored) = (runtime.sender(), Stored::default());
        let messages: Vec<_> = (0..30).map(|key| (key, 1)).collect();
        sender.call_many(Counter::ADD, &messages).await.into_result().unwrap();
        assert_eq!(stored.apply(&runtime.snapshot().await.unwrap()), 30);

        for key in 0..30 {
            state(&runtime, key).await;
        }
        sender.call(Counter::DIVIDE, 4, 0).await.unwrap_err();
        assert_eq!(stored.apply(&runtime.snapshot().await.unwrap()), 0);

        sender.call(Counter::ADD, 5, 1).await.unwrap();
        runtime.delete::<Counter>(6).await.unwrap();
        runtime.expire(GrainType::of::<Counter>(), &[5_u64, 7].map(u64::to_le_bytes).concat()).await.unwrap();
        assert_eq!((stored.apply(&runtime.snapshot().await.unwrap()), stored.0.len()), (1, 28));
        assert_eq!(Counter::load(&stored.0[&5_u64.to_le_bytes()[..]]), counted([1, 1]));

        runtime.clear::<Counter>().await.unwrap();
        sender.call(Counter::ADD, 40, 1).await.unwrap();
        assert_eq!((stored.apply(&runtime.snapshot().await.unwrap()), stored.0.len()), (1, 1));
    }

    async fn calls_that_ran_before_a_snapshot_need_no_other(device: Device) {
        let options = GrainOptions::new().durability(Durability::Durable).capacity(100);
        let runtime = start_with(device, builder().grain_with::<Counter>(options)).await;
        let sender = runtime.sender();
        let calls: Vec<_> = (0..20).map(|_| sender.call(Counter::ADD, 1, 1)).collect();
        sender.call(Badge::SWIPE, uuid::Uuid::nil(), ()).await.unwrap();
        runtime.settle().await.unwrap();
        runtime.snapshot().await.unwrap().stored();
        for (total, call) in (1..).zip(calls) {
            assert_eq!(call.await.unwrap(), total);
        }
        assert!(waits(sender.call(Counter::ADD, 1, 1)).await);
    }

    async fn a_durable_turn_is_unseen_until_it_is_stored(device: Device) {
        let options = GrainOptions::new().durability(Durability::Durable).capacity(100);
        let runtime = start_with(device, builder().grain_with::<Counter>(options)).await;
        let mut echoes = runtime.subscribe_host(&ECHOES, Default::default()).await.unwrap();
        let mut call = runtime.sender().call(Counter::ECHO, 1, 5);
        runtime.snapshot_wanted().await;
        while runtime.snapshot().await.map(|snapshot| snapshot.changes[0].written.is_empty()).unwrap() {}
        let mut peek = Box::pin(runtime.peek::<Counter>(1));
        assert!(waits(&mut call).await && waits(futures::StreamExt::next(&mut echoes)).await && waits(&mut peek).await);
        assert_eq!(runtime.sender().call(Badge::SWIPE, uuid::Uuid::nil(), ()).await.unwrap(), 1);

        runtime.snapshot_wanted().await;
        let commit = async {
            loop {
                runtime.snapshot().await.unwrap().stored();
                runtime.snapshot_wanted().await;
            }
        };
        let (reply, peeked) = tokio::select! { both = async { tokio::join!(call, peek) } => both, never = commit => never };
        assert_eq!((reply.unwrap(), peeked.unwrap().unwrap().total), (5, 5));
        assert_eq!(futures::StreamExt::next(&mut echoes).await.unwrap().message.total, 5);

        let fail = async {
            loop {
                runtime.snapshot_wanted().await;
                runtime.snapshot().await.unwrap().failed(CallErrorKind::ShutDown);
            }
        };
        let error = tokio::select! { reply = runtime.sender().call(Counter::ADD, 1, 1) => reply.unwrap_err(), never = fail => never };
        assert_eq!((error.kind(), error.outcome()), (&CallErrorKind::ShutDown, Outcome::MayHaveRun));
    }
}
