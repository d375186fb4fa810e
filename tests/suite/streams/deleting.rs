//! A resident turn deletes its grain.

use std::collections::HashMap;
use std::time::Duration;

use warpgrain::resident::Runtime;
use warpgrain::testing::{TestSilo, VirtualClock};
use warpgrain::{Bridge, Device, DeviceData, ResidentOptions, Schedule, Topic, Turn, resident};
use warpgrain_tests::{on_both_devices, on_emulator};

use super::{builder, keys, waiting};

const LAST_WORDS: Topic<u64> = Topic::new("last words");
const NEWS: Topic<u64> = Topic::new("news");

#[derive(DeviceData)]
pub struct Cart(u64);

impl Default for Cart {
    fn default() -> Self {
        Self(100)
    }
}

#[resident]
impl Cart {
    /// Ends the cart if `amount` is 0.
    fn add(&mut self, amount: u64, turn: &mut Turn) -> u64 {
        if amount == 0 {
            turn.delete();
        }
        self.0 += amount;
        self.0
    }

    fn end(&self, divisor: u64, turn: &mut Turn) {
        turn.delete();
        turn.publish(LAST_WORDS, self.0 / divisor);
    }

    fn tick(&mut self) {
        self.0 += 1;
    }

    /// Odd ones die, and tell the next, which may have died too.
    fn cull(&self, turn: &mut Turn) -> u64 {
        if turn.key() % 4 != 0 {
            turn.delete();
        }
        if turn.key() % 4 == 1 {
            turn.send(Self::ADD, turn.key() + 1, 7);
        }
        self.0
    }
}

/// It is large, and only the host can start it anew.
#[derive(DeviceData)]
pub struct Member([u64; 40]);

impl Default for Member {
    fn default() -> Self {
        Self([0; 40])
    }
}

#[resident]
impl Member {
    fn on_activate(&mut self) {
        self.0[39] = self.0[39].max(100);
    }

    fn add(&mut self, amount: u64, turn: &mut Turn) -> u64 {
        if amount == 0 {
            turn.delete();
        }
        self.0[39] += amount;
        self.0[39]
    }

    fn listen(&self, turn: &mut Turn) {
        turn.subscribe(NEWS, Self::ADD);
    }

    fn cull(&self, turn: &mut Turn) -> u64 {
        if turn.key() % 4 != 0 {
            turn.delete();
        }
        if turn.key() % 4 == 1 {
            turn.send(Self::ADD, turn.key() + 1, 7);
        }
        self.0[39]
    }
}

#[derive(DeviceData, Default)]
struct Mayfly(u8);

#[resident]
impl Mayfly {
    fn on_activate(&self, turn: &mut Turn) {
        turn.delete();
    }
}

on_both_devices! {
    async fn the_next_message_finds_a_new_grain(device: Device) {
        for seed in 0..2 {
            let small = || ResidentOptions::volatile().active_capacity(16).device_capacity(4);
            let silo = builder(device).resident_with::<Cart>(small());
            let silo = silo.resident_with::<Member>(ResidentOptions::volatile().active_capacity(16)).start().await.unwrap();
            let (mut rng, mut model) = (fastrand::Rng::with_seed(seed), HashMap::new());
            for _ in 0..4 {
                let messages = Vec::from_iter((0..100).map(|_| (rng.u64(..8 + 30 * seed), rng.u64(..5))));
                let run = |&(key, amount): &(u64, u64)| {
                    let total = *model.entry(key).and_modify(|it| *it += amount).or_insert(100 + amount);
                    model.retain(|&other, _| other != key || amount > 0);
                    total
                };
                let expected = Vec::from_iter(messages.iter().map(run));
                assert_eq!(silo.call_many(Cart::ADD, &messages).await.into_result().unwrap(), expected);
                assert_eq!(silo.call_many(Member::ADD, &messages).await.into_result().unwrap(), expected);
                let mut alive = Vec::from_iter(model.keys().copied());
                alive.sort();
                assert_eq!([keys::<Cart>(&silo).await, keys::<Member>(&silo).await], [&alive[..]; 2], "seed {seed}");
            }
        }
    }

    async fn it_goes_with_the_turn_and_what_that_sends(device: Device) {
        let silo = builder(device).resident::<Cart>().start().await.unwrap();
        let (cart, mut words) = (silo.grain::<Cart>(1), silo.topic(LAST_WORDS).stream().await.unwrap());
        cart.add(20).await.unwrap();
        cart.end(0).await.unwrap_err();
        assert_eq!(silo.peek::<Cart>(1).await.unwrap().unwrap().0, 120);
        cart.end(2).await.unwrap();
        assert!(silo.peek::<Cart>(1).await.unwrap().is_none());
        silo.settle().await.unwrap();
        assert_eq!(waiting(&mut words).await, [60]);
    }

    async fn the_room_is_used_again(device: Device) {
        let silo = builder(device).resident_with::<Cart>(ResidentOptions::volatile().capacity(100)).start().await.unwrap();
        for round in 0..if on_emulator() { 10 } else { 100 } {
            let messages = Vec::from_iter((0..200).map(|at| (100 * round + at % 100, 1 - at / 100)));
            assert_eq!(silo.call_many(Cart::ADD, &messages).await.into_result().unwrap(), [101; 200]);
        }
        assert_eq!(keys::<Cart>(&silo).await, [0; 0]);
    }

    async fn volatile_grains_expire(device: Device) {
        let (clock, options) = (VirtualClock::new(), |seconds| ResidentOptions::volatile().active_capacity(4).expire(Duration::from_secs_f64(seconds)));
        let silo = builder(device).clock(clock.clone()).resident_with::<Cart>(options(80.0)).start().await.unwrap();
        for _ in 0..2 {
            silo.call_many(Cart::TICK, &Vec::from_iter((0..20).map(|key| (key, ())))).await.into_result().unwrap();
            clock.advance(Duration::from_secs(45)).await;
            silo.call_many(Cart::TICK, &Vec::from_iter((0..10).map(|key| (key, ())))).await.into_result().unwrap();
            for (seconds, left) in [(34, 20), (11, 10), (34, 10), (11, 0)] {
                clock.advance(Duration::from_secs(seconds)).await;
                assert_eq!(keys::<Cart>(&silo).await, Vec::from_iter(0..left));
            }
        }
        let silo = builder(device).resident_with::<Cart>(options(0.02)).start().await.unwrap();
        for _ in 0..2 {
            assert_eq!(silo.grain::<Cart>(1).add(1).await.unwrap(), 101);
            super::eventually(async || keys::<Cart>(&silo).await.is_empty()).await;
        }
    }

    async fn grains_die_in_a_step(device: Device) {
        let silo = builder(device).resident::<Cart>().resident::<Member>().start().await.unwrap();
        let all = Vec::from_iter((0..8).map(|key| (key, 1)));
        silo.call_many(Cart::ADD, &all).await.into_result().unwrap();
        silo.call_many(Member::ADD, &all).await.into_result().unwrap();
        for expected in [Vec::from_iter((0..8).map(|key| (key, 101))), vec![(0, 101), (2, 107), (4, 101), (6, 107)]] {
            for step in [silo.step(Cart::CULL).await.unwrap(), silo.step(Member::CULL).await.unwrap()] {
                assert_eq!((step.grains(), Vec::from_iter(step.replies())), (expected.len(), expected.clone()));
            }
        }
        assert_eq!([keys::<Cart>(&silo).await, keys::<Member>(&silo).await], [[0, 4]; 2]);
    }
}

#[tokio::test]
async fn it_is_stored_with_the_end_of_its_subscriptions_and_reminders() {
    const HOUR: Duration = Duration::from_secs(3600);
    let setup = |silo: warpgrain::SiloBuilder| {
        silo.resident_with::<Cart>(ResidentOptions::durable())
            .resident_with::<Member>(ResidentOptions::durable())
    };
    let mut silo = TestSilo::start(setup).await.unwrap();
    for key in [1, 2] {
        silo.grain::<Member>(key).listen().await.unwrap();
        silo.grain::<Cart>(key).add(1).await.unwrap();
        silo.remind(Cart::TICK, key, Schedule::every(HOUR)).await.unwrap();
    }
    silo.grain::<Member>(1).add(0).await.unwrap();
    silo.grain::<Cart>(1).add(0).await.unwrap();
    for _ in 0..2 {
        assert_eq!(silo.topic(NEWS).publish(5).await.unwrap(), 1);
        silo.advance(HOUR).await;
        silo.settle().await.unwrap();
        assert_eq!([keys::<Cart>(&silo).await, keys::<Member>(&silo).await], [[2]; 2]);
        silo.crash().await.unwrap();
    }
    assert_eq!(silo.peek::<Cart>(2).await.unwrap().unwrap().0, 103);
}

#[tokio::test]
async fn a_hook_and_a_bare_runtime_are_refused() {
    let error = builder(Device::Cpu).resident::<Mayfly>().start().await.unwrap_err();
    assert!(
        error.to_string().contains("`Mayfly::on_activate` is a hook, which cannot delete"),
        "{error}"
    );
    let error = Runtime::builder()
        .grain::<Cart>()
        .start(&Bridge::new(Device::Cpu).unwrap())
        .await
        .unwrap_err();
    assert!(error.to_string().contains("needs a `Silo`"), "{error}");
}
