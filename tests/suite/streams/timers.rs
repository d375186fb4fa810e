//! Resident grains' wall timers.

use std::collections::BTreeMap;
use std::time::Duration;

use warpgrain::testing::{TestSilo, VirtualClock};
use warpgrain::{
    Device, DeviceData, QueueOptions, ResidentOptions, Silo, Subscriber, Topic, Turn, WallTimer,
    resident,
};
use warpgrain_tests::{on_both_devices, on_emulator};

use super::{builder, cluster, eventually, keys, waiting};

const SECOND: u64 = 1_000_000_000;
/// A key, a timer, and for how long it was overdue.
const RINGS: Topic<(u64, u8, u64)> = Topic::new("rings");

#[derive(DeviceData, Default)]
pub struct Alarm {
    rung: u32,
    first: WallTimer,
    second: WallTimer,
    repeats: u64,
}

#[resident]
impl Alarm {
    /// Cancels it if `wait` is 0.
    fn set(&mut self, which: u8, wait: u64, turn: &mut Turn) {
        let timer = if which == 0 { &mut self.first } else { &mut self.second };
        if wait == 0 {
            timer.cancel();
        } else {
            timer.set(turn.now() + wait);
        }
        assert!(which < 2);
    }

    fn repeat(&mut self, times: u64, turn: &mut Turn) {
        self.repeats = times;
        self.second.set(turn.now() + SECOND);
    }

    #[timer(first)]
    fn ring_first(&mut self, due: u64, turn: &mut Turn) {
        self.rung += 1;
        turn.publish(RINGS, (turn.key(), 0, turn.now() - due));
        assert!(turn.key() != 666, "a bad alarm");
    }

    #[timer(second)]
    fn ring_second(&mut self, due: u64, turn: &mut Turn) {
        self.rung += 1;
        turn.publish(RINGS, (turn.key(), 1, turn.now() - due));
        if self.repeats > 0 {
            self.repeats -= 1;
            self.second.set(due + SECOND);
        }
    }
}

/// It is large, and has a timer from its start.
#[derive(DeviceData)]
pub struct Lease {
    notes: [u64; 40],
    end: WallTimer,
}

impl Default for Lease {
    fn default() -> Self {
        let mut end = WallTimer::default();
        end.set(1);
        Self { notes: [0; 40], end }
    }
}

#[resident]
impl Lease {
    fn look(&self) {}

    fn renew(&mut self, wait: u64, turn: &mut Turn) {
        self.notes[39] += 1;
        self.end.set(turn.now() + wait);
    }

    #[timer(end)]
    fn lapse(&self, turn: &mut Turn) {
        turn.delete();
    }
}

#[derive(DeviceData, Default)]
struct Log(u64);

#[resident]
impl Log {
    fn hear(&mut self, _ring: (u64, u8, u64)) {
        self.0 += 1;
    }
}

#[derive(DeviceData, Default)]
struct Forgetful([WallTimer; 2]);

#[resident]
impl Forgetful {
    fn nothing(&self) {}
}

async fn rung(silo: &Silo, key: u64) -> u32 {
    silo.peek::<Alarm>(key).await.unwrap().map_or(0, |alarm| alarm.rung)
}

on_both_devices! {
    async fn they_are_set_moved_and_cancelled_wherever_their_grains_are(device: Device) {
        // All on the device, in a table that grows; and most of them paged out.
        for (seed, room) in [(1, 8000), (2, 200)] {
            let (clock, mut rng) = (VirtualClock::new(), fastrand::Rng::with_seed(seed));
            let options = ResidentOptions::volatile().active_capacity(room).device_capacity(room.div_ceil(2));
            let silo = builder(device).clock(clock.clone()).resident_with::<Alarm>(options).start().await.unwrap();
            let (mut rings, mut model) = (silo.topic(RINGS).stream().await.unwrap(), BTreeMap::new());
            for now in 0..12 {
                let count = if now >= 6 { 0 } else if on_emulator() { 300 } else { 1000 };
                let sets = Vec::from_iter((0..count).map(|_| (1000 + rng.u64(..3000), (rng.u8(..3), rng.u64(..6) * SECOND))));
                let _ = silo.call_many(Alarm::SET, &sets).await;
                // Those with the timer 2 fail, after they have changed the second.
                for &(key, (which, wait)) in sets.iter().filter(|(_, (which, _))| *which < 2) {
                    model.insert((key, which), if wait == 0 { u64::MAX } else { now + wait / SECOND });
                }
                clock.advance(Duration::from_secs(1)).await;
                silo.settle().await.unwrap();
                let mut rung = waiting(&mut rings).await;
                rung.sort();
                let due = model.iter().filter(|(_, due)| **due == now + 1).map(|(&(key, which), _)| (key, which, 0));
                assert_eq!(rung, Vec::from_iter(due), "seed {seed}, second {now}");
            }
        }
    }

    async fn they_go_by_the_real_clock(device: Device) {
        let silo = builder(device).resident::<Alarm>().resident::<Lease>().start().await.unwrap();
        let mut rings = silo.topic(RINGS).stream().await.unwrap();
        silo.grain::<Alarm>(1).set(1, 3600 * SECOND).await.unwrap();
        silo.grain::<Lease>(1).renew(3600 * SECOND).await.unwrap();
        silo.grain::<Lease>(2).renew(SECOND / 50).await.unwrap();
        silo.grain::<Lease>(3).look().await.unwrap();
        for key in 2..5 {
            silo.grain::<Alarm>(key).set(0, SECOND / 100).await.unwrap();
            assert_eq!(rings.recv().await.unwrap().message.0, key);
        }
        eventually(async || keys::<Lease>(&silo).await == [1]).await;
        assert_eq!(rung(&silo, 1).await, 0);
        silo.shutdown().await.unwrap();
    }

    async fn one_that_fails_is_a_dead_letter_and_fires_no_more(device: Device) {
        let clock = VirtualClock::new();
        let silo = builder(device).clock(clock.clone()).resident::<Alarm>().start().await.unwrap();
        silo.grain::<Alarm>(666).set(0, SECOND).await.unwrap();
        silo.grain::<Alarm>(666).repeat(2).await.unwrap();
        clock.advance(Duration::from_secs(60)).await;
        assert!(silo.settle().await.unwrap_err().to_string().starts_with("1 messages"));
        let letters = silo.dead_letters().list(10).await.unwrap();
        assert_eq!(Vec::from_iter(letters.iter().map(|it| (&*it.key, &*it.method))), [("666", "ring_first")]);
        assert_eq!(rung(&silo, 666).await, 3);
    }

    async fn they_wait_for_a_full_subscriber(device: Device) {
        let silo = builder(device).resident::<Alarm>().resident::<Lease>().start().await.unwrap();
        let mut rings = silo.topic(RINGS).stream_with(QueueOptions::new().capacity(4)).await.unwrap();
        for key in 0..40 {
            silo.grain::<Alarm>(key).set(0, 1).await.unwrap();
        }
        // Other timers go on meanwhile.
        silo.grain::<Lease>(1).renew(1).await.unwrap();
        eventually(async || keys::<Lease>(&silo).await.is_empty()).await;
        let mut heard = Vec::new();
        while heard.len() < 40 {
            heard.push(rings.recv().await.unwrap().message.0);
        }
        heard.sort();
        assert_eq!(heard, Vec::from_iter(0..40));
        silo.settle().await.unwrap();
        assert_eq!(waiting(&mut rings).await, []);
    }
}

#[tokio::test]
async fn they_are_stored_and_fire_once_with_the_last_runs_subscriptions() {
    let setup = |silo: warpgrain::SiloBuilder| {
        silo.resident_with::<Alarm>(ResidentOptions::durable())
            .resident_with::<Log>(ResidentOptions::durable())
    };
    let mut silo = TestSilo::start(setup).await.unwrap();
    silo.subscribe(&RINGS, Subscriber::grain(Log::HEAR, 0)).await.unwrap();
    silo.grain::<Alarm>(1).repeat(4).await.unwrap();
    for expected in [2, 4, 5] {
        silo.crash().await.unwrap();
        silo.advance(Duration::from_secs(2)).await;
        silo.settle().await.unwrap();
        assert_eq!(
            (rung(&silo, 1).await, silo.peek::<Log>(0).await.unwrap().unwrap().0),
            (expected, expected.into())
        );
    }
}

#[tokio::test]
async fn none_fires_while_the_silo_is_paused() {
    let silo = TestSilo::start(|silo| silo.resident::<Alarm>()).await.unwrap();
    silo.grain::<Alarm>(1).repeat(9).await.unwrap();
    silo.pause().await;
    silo.advance(Duration::from_secs(3)).await;
    assert_eq!(rung(&silo, 1).await, 0);
    silo.resume();
    silo.grain::<Alarm>(2).set(0, 0).await.unwrap();
    silo.advance(Duration::ZERO).await;
    assert_eq!(rung(&silo, 1).await, 3);
}

#[tokio::test]
async fn one_without_a_method_is_refused() {
    let error = builder(Device::Cpu).resident::<Forgetful>().start().await.unwrap_err();
    assert!(error.to_string().contains("`Forgetful` has a timer that would never fire"), "{error}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn they_move_with_their_grains_postgres() {
    warpgrain_tests::within(180, async || {
        let url = warpgrain_tests::postgres::url();
        let start = async || {
            let silo = builder(Device::Cpu)
                .resident::<Alarm>()
                .resident_with::<Lease>(ResidentOptions::durable());
            silo.cluster(cluster(&url).await).start().await.unwrap()
        };
        let first = start().await;
        first
            .call_many(Alarm::REPEAT, &Vec::from_iter((0..50).map(|key| (key, 2))))
            .await
            .into_result()
            .unwrap();
        let leases = Vec::from_iter(
            (0..50).map(|key| (key, if key == 7 { 3600 * SECOND } else { 2 * SECOND })),
        );
        first.call_many(Lease::RENEW, &leases).await.into_result().unwrap();
        let second = start().await;
        first.shutdown().await.unwrap();
        eventually(async || keys::<Lease>(&second).await == [7]).await;
        for key in 0..50 {
            eventually(async || {
                second.peek::<Alarm>(key).await.unwrap().unwrap().second.due().is_none()
            })
            .await;
            assert_eq!(rung(&second, key).await, 3, "{key}");
        }
    });
}
