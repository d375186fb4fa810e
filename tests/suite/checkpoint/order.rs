//! Stored messages are not overtaken by what their senders send after a restart.

use warpgrain::store::MemoryStore;
use warpgrain::{Device, DeviceData, Turn, resident};
use warpgrain_tests::{on_both_devices, on_emulator};

use super::grains::*;

#[derive(DeviceData, Default)]
struct Talker(u64);

#[resident]
impl Talker {
    /// Goes on by itself, until it has said `last`.
    fn talk(&mut self, last: u64, turn: &mut Turn) {
        self.0 += 1;
        if self.0 < last {
            turn.send(Talker::TALK, turn.key(), last);
        }
        for listener in 0..LISTENERS {
            turn.send(Listener::HEAR, turn.key() * LISTENERS + listener, self.0);
        }
    }
}

const LISTENERS: u64 = 200;

#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq)]
struct Listener {
    count: u64,
    disorder: u64,
}

#[resident]
impl Listener {
    fn hear(&mut self, number: u64) {
        self.count += 1;
        self.disorder += u64::from(number != self.count);
    }
}

on_both_devices! {
    async fn each_sender_keeps_its_order_across_restarts(device: Device) within 120 {
        let (talkers, last, queues) = if on_emulator() { (2, 12, 1 << 20) } else { (24, 40, 64 << 20) };
        for on_device in [1 << 13, 1 << 8] {
            let store = MemoryStore::new();
            let start = async || {
                let listeners = checkpointed::<Listener>().active_capacity(on_device);
                let silo = builder(device).store(store.clone()).resident_with(checkpointed::<Talker>());
                silo.resident_with(listeners).queue_bytes(queues).start().await.unwrap()
            };
            let mut silo = start().await;
            let first = Vec::from_iter((0..talkers).map(|key| (key, last)));
            silo.call_many(Talker::TALK, &first).await.into_result().unwrap();
            // Each stays paused, and can store nothing once the next has started.
            let mut earlier = Vec::new();
            for _ in 0..3 {
                silo.pause().await;
                silo.save().await.unwrap();
                earlier.push(std::mem::replace(&mut silo, start().await));
            }
            silo.settle().await.unwrap();
            let heard = Vec::from_iter(all::<Listener>(&silo).await.into_values());
            assert_eq!(heard.len() as u64, talkers * LISTENERS);
            let wrong = heard.iter().find(|&&it| it != Listener { count: last, disorder: 0 });
            assert_eq!(wrong, None);
        }
    }
}
