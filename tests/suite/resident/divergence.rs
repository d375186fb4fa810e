//! Turns that take different ways through one handler, so that a warp's threads part and meet at many places.

use futures::StreamExt;
use warpgrain_bridge::resident::{QueueOptions, Runtime};
use warpgrain_bridge::{Device, DeviceData, Topic, Turn, resident};
use warpgrain_tests::{on_both_devices, on_emulator};

use super::grains::start_with;

const UNHEARD: Topic<u64, u64> = Topic::new("gossip.unheard");
const HEARD: Topic<u64> = Topic::new("gossip.heard");

/// How many messages a grain sends of each kind, if it talks.
const RUMOURS: u64 = 5;

#[derive(DeviceData, Default)]
struct Gossip(u64);

#[resident]
impl Gossip {
    fn talk(&mut self, round: u64, grains: u64, turn: &mut Turn) {
        let key = turn.key();
        if (key * 2_654_435_761 + round * 40_503) / 64 % 8 == 0 {
            for rumour in 0..RUMOURS {
                turn.send(Gossip::HEAR, (key * 7 + round + rumour) % grains, key);
                turn.send(UNHEARD, key, round);
            }
            if key % 4 == round % 4 {
                turn.publish(HEARD, key);
            }
        }
    }

    fn hear(&mut self, teller: u64) -> u64 {
        self.0 += teller;
        self.0
    }
}

/// Has all grains talk in many rounds, and checks that each message has arrived once.
async fn gossip(device: Device, in_steps: bool) {
    let is_gpu = device == Device::Cuda && !on_emulator();
    let (grains, rounds) = if is_gpu { (80_000, 300) } else { (600, 3) };
    let builder = Runtime::builder().grain_with_capacity::<Gossip>(2 * grains as usize);
    let runtime = start_with(device, builder).await;
    let mut heard = runtime.subscribe_host(&HEARD, QueueOptions::new()).await.unwrap();
    let (sender, asks) = (runtime.sender(), Vec::from_iter((0..grains).map(|key| (key, 0))));
    sender.call_many(Gossip::HEAR, &asks).await.into_result().unwrap();

    let (mut sums, mut unheard) = (vec![0; grains as usize], 0);
    for round in 0..rounds {
        if in_steps {
            runtime.step_with(Gossip::TALK, grains).await.unwrap();
        } else {
            let calls = Vec::from_iter((0..grains).map(|key| (key, (round, grains))));
            sender.call_many(Gossip::TALK, &calls).await.into_result().unwrap();
        }
        let mut tellers = Vec::new();
        for key in (0..grains).filter(|key| (key * 2_654_435_761 + round * 40_503) / 64 % 8 == 0) {
            (0..RUMOURS).for_each(|it| sums[((key * 7 + round + it) % grains) as usize] += key);
            unheard += RUMOURS;
            tellers.extend((key % 4 == round % 4).then_some(key));
        }
        let mut told: Vec<_> =
            (&mut heard).take(tellers.len()).map(|it| it.message).collect().await;
        told.sort_unstable();
        assert!(told == tellers, "round {round}");
    }
    runtime.settle().await.unwrap();
    assert!(sender.call_many(Gossip::HEAR, &asks).await.into_result().unwrap() == sums);
    assert_eq!(runtime.stats().await.unwrap().unheard, unheard);
}

on_both_devices! {
    async fn steps_in_which_some_grains_send_deliver_all(device: Device) within 300 {
        gossip(device, true).await;
    }

    async fn calls_in_which_some_grains_send_deliver_all(device: Device) within 300 {
        gossip(device, false).await;
    }
}
