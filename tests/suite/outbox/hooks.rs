//! What a resident grain's hooks send arrives, in order with what its turns send.

use futures::StreamExt;
use tokio::time::timeout;
use warpgrain::store::MemoryStore;
use warpgrain::{Device, DeviceData, ResidentOptions, Subscriber, Topic, Turn, resident};
use warpgrain_tests::{on_both_devices, on_emulator, sized};

use super::rig::*;

/// A GPU pads its messages, which do not fill their cells.
const GREETINGS: Topic<u64, u64> = Topic::new("greetings");

#[derive(Default, DeviceData)]
struct Greeter(u64);

#[resident]
impl Greeter {
    fn on_activate(&mut self, turn: &mut Turn) {
        self.0 += 1;
        turn.send(GREETINGS, turn.key(), self.0);
    }

    fn greet(&mut self, turn: &mut Turn) {
        self.0 += 1;
        turn.send(GREETINGS, turn.key(), self.0);
    }
}

#[derive(Default, DeviceData)]
struct Talker(u64);

#[resident]
impl Talker {
    fn talk(&mut self, count: u64, turn: &mut Turn) {
        for _ in 0..count {
            self.0 += 1;
            turn.send(Listener::HEAR, turn.key(), self.0);
        }
    }

    fn on_deactivate(&mut self, turn: &mut Turn) {
        self.0 += 1;
        turn.send(Listener::HEAR, turn.key(), self.0);
    }
}

#[derive(Default, DeviceData)]
struct Listener {
    count: u64,
    disorder: u64,
    noise: u64,
}

#[resident]
impl Listener {
    /// Slow, so that messages back up.
    fn hear(&mut self, number: u64) {
        self.count += 1;
        self.disorder += u64::from(number != self.count);
        for _ in 0..1000 {
            self.noise = (self.noise ^ (self.noise >> 7)).wrapping_mul(31).wrapping_add(1);
        }
    }
}

async fn a_farewell_comes_last(device: Device, talkers: ResidentOptions<Talker>) {
    let (keys, rounds, burst) = (8, sized(4, 40), if on_emulator() { 50 } else { 500 });
    let silo = builder(device).store(MemoryStore::new()).queue_bytes(16 << 20);
    let silo = silo.resident_with(talkers).resident_with::<Listener>(volatile());
    let silo = silo.start().await.unwrap();
    let bursts = Vec::from_iter((0..keys).map(|key| (key, burst)));
    for _ in 0..rounds {
        silo.call_many(Talker::TALK, &bursts).await.into_result().unwrap();
        // The pause keeps the backlog until the hooks have run.
        silo.pause().await;
        for key in 0..keys {
            silo.deactivate::<Talker>(key).await.unwrap();
        }
        silo.resume();
    }
    silo.settle().await.unwrap();
    let heard = all::<Listener>(&silo).await.into_values().map(|it| (it.count, it.disorder));
    assert_eq!(Vec::from_iter(heard), vec![(rounds * (burst + 1), 0); keys as usize]);
}

on_both_devices! {
    async fn a_durable_grains_hook_and_method_publish_on_one_topic(device: Device) {
        const KEYS: u64 = 40;
        let silo = builder(device).store(MemoryStore::new()).resident_with::<Greeter>(durable());
        let silo = silo.resident_with::<Listener>(durable()).start().await.unwrap();
        silo.subscribe(&GREETINGS, Subscriber::keyed(Listener::HEAR)).await.unwrap();
        let stream = silo.stream(&GREETINGS).await.unwrap();
        // In each batch but the first, a hook's message also follows a method's.
        for key in 0..KEYS {
            let greetings = Vec::from_iter((key.saturating_sub(1)..=key).map(|key| (key, ())));
            silo.call_many(Greeter::GREET, &greetings).await.into_result().unwrap();
        }
        silo.grain::<Greeter>(KEYS - 1).greet().await.unwrap();
        silo.settle().await.unwrap();

        let heard = all::<Listener>(&silo).await.into_values().map(|it| (it.count, it.disorder));
        assert_eq!(Vec::from_iter(heard), [(3, 0); KEYS as usize]);
        let streamed = stream.take(3 * KEYS as usize).map(|it| (it.key, it.message));
        let mut streamed: Vec<_> = timeout(PATIENCE, streamed.collect()).await.unwrap();
        streamed.sort_by_key(|it| it.0);
        assert_eq!(streamed, Vec::from_iter((0..KEYS).flat_map(|key| [(key, 1), (key, 2), (key, 3)])));
    }

    async fn a_volatile_grains_farewell_does_not_pass_its_backlog(device: Device) {
        a_farewell_comes_last(device, volatile()).await;
    }

    async fn a_durable_grains_farewell_does_not_pass_its_backlog(device: Device) {
        a_farewell_comes_last(device, durable()).await;
    }
}
