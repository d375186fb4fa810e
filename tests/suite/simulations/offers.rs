//! Spaces and boards, against a search through all offers.

use std::collections::BTreeMap;

use warpgrain::{
    Board, CallErrorKind, Device, DeviceData, FixedString, Silo, Space, Subscriber, Topic, Turn,
    device, resident,
};
use warpgrain_tests::on_both_devices;

use super::{builder, room, size};

const RADIUS: f32 = 3.0;
const OPEN: Space<u32, 3> = Space::new("open", RADIUS);
const SIDES: [f32; 2] = [7.0, 500.0];
const ROUND: Space<(u8, u64, u32), 2> = Space::new("round", RADIUS).wrapping(SIDES);
const SHELVES: Board<(u8, u64), [u8; 3]> = Board::new("shelves");

/// What a grain has found. The sum does not depend on the order, and the digest does.
#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq)]
pub struct Found {
    count: u32,
    sum: u64,
    digest: u64,
}

#[device]
impl Found {
    fn add(&mut self, value: u32, offset: f32) {
        let both = u64::from(value) * 1000 + (offset * 16.0 + 500.0) as u64;
        *self = Self {
            count: self.count + 1,
            sum: self.sum + both * both,
            digest: self.digest.wrapping_mul(31).wrapping_add(both),
        };
    }
}

#[derive(DeviceData, Clone, Copy, Default)]
pub struct Dot {
    position: [f32; 3],
    shelf: (u8, u64),
    is_quiet: bool,
}

#[resident(key = u32)]
impl Dot {
    fn show(&self, turn: &mut Turn) {
        if !self.is_quiet {
            let key = turn.key();
            turn.offer(OPEN, self.position, key);
            turn.offer(SHELVES, self.shelf, [key as u8, (key >> 8) as u8, 0]);
            turn.send(Dot::SHOW_MORE, key, ());
        }
    }

    fn show_more(&self, turn: &mut Turn) {
        let key = turn.key();
        turn.offer(ROUND, [self.position[0], self.position[1]], (1, 2, key));
        turn.offer(SHELVES, self.shelf, [key as u8, (key >> 8) as u8, 1]);
    }

    fn look(&self, turn: &mut Turn) -> [Found; 3] {
        let mut found = [Found::default(); 3];
        for near in turn.neighbours(OPEN, self.position) {
            found[0].add(near.value, near.offset[2] + near.distance_squared);
        }
        let round = turn.neighbours(ROUND, [self.position[0], self.position[1]]);
        round
            .iter()
            .filter(|near| near.value.1 == 2)
            .for_each(|near| found[1].add(near.value.2, near.offset[0] - near.offset[1]));
        for value in turn.offered(SHELVES, self.shelf) {
            found[2].add(u32::from(value[0]) | u32::from(value[1]) << 8, f32::from(value[2]));
        }
        found
    }

    fn quieten(&mut self) {
        self.is_quiet = true;
    }

    fn stray(&mut self, turn: &mut Turn) {
        self.is_quiet = true;
        turn.offer(OPEN, [0.0, 1.0 / (turn.key() as f32), 0.0], 0);
    }
}

/// Positions are multiples of a quarter, so that all arithmetic is exact, and many are a radius apart.
fn dots(seed: u64, count: usize) -> Vec<Dot> {
    let mut random = fastrand::Rng::with_seed(seed);
    let spans =
        [[80, 80, 80], [4, 4, 4], [40_000, 1, 1], [60, 4000, 8], [1, 1, 1]][seed as usize % 5];
    let dot = |number: usize| {
        let far = if number % 97 == 5 { 1e6 } else { 0.0 };
        let position =
            spans.map(|span| random.i32(-span..span) as f32 / 4.0 + far * random.i32(-1..2) as f32);
        Dot {
            position,
            shelf: (random.u8(..3), random.u64(..1 + count as u64 / 8) << (seed * 9)),
            is_quiet: false,
        }
    };
    (0..count).map(dot).collect()
}

fn search(dots: &[Dot], own: &Dot) -> [Found; 3] {
    let mut found = [Found::default(); 3];
    for (key, other) in (0..).zip(dots) {
        let offset = [0, 1, 2].map(|axis| other.position[axis] - own.position[axis]);
        let square = offset[0] * offset[0] + offset[1] * offset[1] + offset[2] * offset[2];
        if square < RADIUS * RADIUS {
            found[0].add(key, offset[2] + square);
        }
        let [x, y] = [0, 1].map(|axis| {
            (offset[axis] + SIDES[axis] / 2.0).rem_euclid(SIDES[axis]) - SIDES[axis] / 2.0
        });
        if x * x + y * y < RADIUS * RADIUS {
            found[1].add(key, x - y);
        }
        if other.shelf == own.shelf {
            [0.0, 1.0].into_iter().for_each(|round| found[2].add(key, round));
        }
    }
    found
}

async fn start(device: Device, dots: &[Dot], on_device: usize) -> Silo {
    let silo = builder(device).resident_with::<Dot>(room(on_device)).start().await.unwrap();
    let mut all = Vec::from_iter((0..).zip(dots.iter().copied()));
    fastrand::shuffle(&mut all);
    silo.load(all).await.unwrap();
    silo
}

async fn shown(device: Device, dots: &[Dot], on_device: usize) -> Vec<[Found; 3]> {
    let silo = start(device, dots, on_device).await;
    silo.steps(Dot::SHOW, 2).await.unwrap();
    silo.step(Dot::LOOK).await.unwrap().replies().map(|it| it.1).collect()
}

#[derive(DeviceData, Default)]
pub struct Bidder;

const BIDS: Board<FixedString<12>, u32> = Board::new("bids");

#[resident(key = FixedString<20>)]
impl Bidder {
    fn bid(&self, step: u64, lot: FixedString<12>, turn: &mut Turn) -> u32 {
        let mut digest = 0;
        for &bid in turn.offered(BIDS, lot) {
            digest = digest * 10 + bid;
        }
        turn.offer(BIDS, lot, u32::from(turn.key().as_bytes()[0] - b'0') + step as u32);
        digest
    }
}

const CALLS: Topic<u32> = Topic::new("calls");
const ANSWERS: Board<u8, u32> = Board::new("answers");

#[derive(DeviceData, Default)]
pub struct Echo;

#[resident]
impl Echo {
    fn call(&self, _step: u64, times: u32, turn: &mut Turn) {
        for call in 0..times {
            turn.publish(CALLS, call);
        }
    }

    fn answer(&self, call: u32, turn: &mut Turn) {
        turn.offer(ANSWERS, 0, call);
    }

    fn count(&self, turn: &mut Turn) -> u32 {
        turn.offered(ANSWERS, 0).len() as u32
    }
}

on_both_devices! {
    async fn a_subscribers_offers_are_replaced_by_a_step_that_could_reach_it(device: Device) {
        let silo = builder(device).resident::<Echo>().start().await.unwrap();
        silo.load([(0, Echo)]).await.unwrap();
        let after = async |times| {
            silo.step_with(Echo::CALL, times).await.unwrap();
            silo.grain::<Echo>(0).count().await.unwrap()
        };
        let one = || Subscriber::grain(Echo::ANSWER, 0);
        for subscriber in [one(), one().capacity(8), Subscriber::all(Echo::ANSWER)] {
            let subscription = silo.subscribe(&CALLS, subscriber).await.unwrap();
            assert_eq!([after(2).await, after(0).await, after(1).await], [2, 0, 1]);
            subscription.unsubscribe().await;
            assert_eq!(after(3).await, 1);
        }
    }

    async fn each_grain_finds_what_a_full_search_does_in_one_order(device: Device) within 300 {
        for seed in 0..5 {
            let count = size(device, [90, 400, 2600]);
            let dots = dots(seed, count);
            let found = shown(device, &dots, 2 * count).await;
            assert_eq!(found.len(), count);
            for (own, found) in dots.iter().zip(&found) {
                let expected = search(&dots, own);
                assert_eq!(found.map(|it| (it.count, it.sum)), expected.map(|it| (it.count, it.sum)), "seed {seed}");
                assert_eq!(found[2], expected[2], "seed {seed}");
            }
            assert!(found == shown(Device::Cpu, &dots, 2 * count).await, "seed {seed}");
        }
    }

    async fn grains_that_are_paged_out_offer_and_find_the_same(device: Device) within 200 {
        let dots = dots(3, 100);
        assert_eq!(shown(device, &dots, 16).await, shown(Device::Cpu, &dots, 200).await);
    }

    async fn offers_last_until_a_step_that_can_make_them(device: Device) {
        let silo = start(device, &[Dot::default(); 3], 10).await;
        let counts = async || silo.grain::<Dot>(0_u32).look().await.unwrap().map(|it| it.count);
        assert_eq!(counts().await, [0; 3]);
        silo.step(Dot::SHOW).await.unwrap();
        silo.step(Dot::LOOK).await.unwrap();
        assert_eq!(counts().await, [3, 3, 6]);
        silo.grain::<Dot>(1_u32).quieten().await.unwrap();
        silo.step(Dot::SHOW).await.unwrap();
        assert_eq!(counts().await, [2, 2, 4]);
        silo.step(Dot::QUIETEN).await.unwrap();
        assert_eq!(counts().await, [2, 2, 4]);
        silo.step(Dot::SHOW).await.unwrap();
        assert_eq!(counts().await, [0; 3]);
    }

    async fn an_offer_outside_a_step_or_at_no_position_fails_its_turn(device: Device) {
        let silo = start(device, &[Dot::default(); 3], 10).await;
        let outside = silo.grain::<Dot>(1_u32).stray().await.unwrap_err();
        assert!(matches!(outside.kind(), CallErrorKind::Unsupported(why) if why.contains("only a step's turns")));
        let astray = silo.steps(Dot::STRAY, 5).await.unwrap_err().to_string();
        assert!(astray.contains("Dot(0).stray") && astray.contains("infinite or NaN"), "{astray}");
        let quiet = crate::outbox::rig::all::<Dot>(&silo).await.into_iter().map(|(key, dot)| (key, dot.is_quiet));
        assert_eq!(BTreeMap::from_iter(quiet), [(0, false), (1, true), (2, true)].into());
        let next = silo.step(Dot::LOOK).await.unwrap();
        assert_eq!((next.number(), next.replies().next().unwrap().1[0].count), (1, 2));
    }

    async fn a_board_is_in_the_order_of_its_senders_whole_keys(device: Device) {
        let silo = builder(device).resident::<Bidder>().start().await.unwrap();
        let bidders = [3, 1, 2].map(|n| (format!("{n} has a long name").as_str().try_into().unwrap(), Bidder));
        silo.load(bidders).await.unwrap();
        let last = silo.steps_with(Bidder::BID, "a vase".try_into().unwrap(), 3).await.unwrap();
        assert!(last.replies().map(|it| it.1).eq([234; 3]));
    }
}
