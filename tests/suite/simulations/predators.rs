//! Predators and prey in a field that wraps round. Both are born and die.

use warpgrain::ResidentOptions;
use warpgrain::{Device, DeviceData, Rng, Space, Turn, Uuid, device, resident};
use warpgrain_tests::on_both_devices;

use super::{builder, size};
use crate::outbox::rig::all;

const SIDE: u64 = 24;
const RADIUS: f32 = 1.5;
const RABBITS: Space<(), 2> = Space::new("rabbits", RADIUS).wrapping([SIDE as f32; 2]);
const FOXES: Space<(), 2> = Space::new("foxes", RADIUS).wrapping([SIDE as f32; 2]);

/// The fewer there are of a kind, the more are born, so neither dies out.
const MOST_RABBITS: u64 = 100;
const MOST_FOXES: u64 = 24;

#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Body {
    seed: u64,
    place: [u64; 2],
    strength: u32,
    is_founder: bool,
}

#[device]
impl Body {
    fn position(&self) -> [f32; 2] {
        [self.place[0] as f32, self.place[1] as f32]
    }

    /// Moves, and may give a child.
    fn roam(&mut self, alive: u64, most: u64) -> Option<Self> {
        let mut random = Rng::new(self.seed);
        self.place = [
            (self.place[0] + SIDE - 1 + random.below(3)) % SIDE,
            (self.place[1] + SIDE - 1 + random.below(3)) % SIDE,
        ];
        self.seed = random.next_u64();
        (random.below(most) >= alive + most / 4).then(|| Self {
            seed: random.next_u64(),
            place: self.place,
            strength: 3,
            is_founder: false,
        })
    }

    /// A rabbit's fate among so many foxes, or a fox's among so many rabbits. Founders do not die.
    fn survives(&mut self, is_fox: bool, others: usize) -> bool {
        self.strength = if (others > 0) == is_fox { 3 } else { self.strength.saturating_sub(2) };
        self.strength > 0 || self.is_founder
    }
}

#[derive(DeviceData, Default)]
pub struct Rabbit(Body);

#[resident(key = Uuid)]
impl Rabbit {
    fn begin(&mut self, body: Body, turn: &mut Turn) {
        self.0 = body;
        turn.offer(RABBITS, body.position(), ());
    }

    #[reduce(sum)]
    fn live(&mut self, turn: &mut Turn) -> u64 {
        let (alive, foxes) = (
            turn.total(Self::LIVE).unwrap_or(0),
            turn.neighbours(FOXES, self.0.position()).iter().count(),
        );
        if !self.0.survives(false, foxes) {
            turn.delete();
            return 0;
        }
        if let Some(child) = self.0.roam(alive, MOST_RABBITS) {
            let key = turn.new_key();
            turn.send(Rabbit::BEGIN, key, child);
        }
        turn.offer(RABBITS, self.0.position(), ());
        1
    }
}

#[derive(DeviceData, Default)]
pub struct Fox(Body);

#[resident(key = Uuid)]
impl Fox {
    fn begin(&mut self, body: Body, turn: &mut Turn) {
        self.0 = body;
        turn.offer(FOXES, body.position(), ());
    }

    #[reduce(sum)]
    fn live(&mut self, turn: &mut Turn) -> u64 {
        let (alive, rabbits) = (
            turn.total(Self::LIVE).unwrap_or(0),
            turn.neighbours(RABBITS, self.0.position()).iter().count(),
        );
        if !self.0.survives(true, rabbits) {
            turn.delete();
            return 0;
        }
        if let Some(child) = self.0.roam(alive, MOST_FOXES) {
            let key = turn.new_key();
            turn.send(Fox::BEGIN, key, child);
        }
        turn.offer(FOXES, self.0.position(), ());
        1
    }
}

#[derive(Default)]
struct Kind {
    bodies: Vec<Body>,
    alive: u64,
    births: u64,
}

impl Kind {
    fn step(&mut self, is_fox: bool, others: &[Body], most: u64) {
        let apart = |a: u64, b: u64| a.abs_diff(b).min(SIDE - a.abs_diff(b));
        let mut children = Vec::new();
        self.bodies.retain_mut(|own| {
            let near = others
                .iter()
                .filter(|it| (0..2).all(|axis| apart(own.place[axis], it.place[axis]) <= 1));
            let near = near.count();
            let survives = own.survives(is_fox, near);
            children.extend(own.roam(self.alive, most).filter(|_| survives));
            survives
        });
        (self.alive, self.births) = (self.bodies.len() as u64, self.births + children.len() as u64);
        self.bodies.extend(children);
    }

    fn sorted(mut self) -> Vec<Body> {
        self.bodies.sort_unstable();
        self.bodies
    }
}

on_both_devices! {
    /// The tables have room for a small part of all that are born, so the dead must leave nothing behind.
    async fn they_live_as_in_a_plain_loop_in_tables_of_a_fixed_size(device: Device) within 400 {
        const ROOM: usize = 400;
        let steps = size(device, [12, 1000, 10_000]);
        let body = |seed: u64| Body { seed, place: [seed * 7 % SIDE, seed * 5 % SIDE], strength: 3, is_founder: seed.is_multiple_of(4) };
        let [mut rabbits, mut foxes] = [0..50, 100..110].map(|seeds| Kind { bodies: seeds.map(body).collect(), ..Kind::default() });
        let silo = builder(device).resident_with::<Rabbit>(ResidentOptions::volatile().capacity(ROOM));
        let silo = silo.resident_with::<Fox>(ResidentOptions::volatile().capacity(ROOM)).start().await.unwrap();
        silo.load(rabbits.bodies.iter().map(|it| (Uuid::from_u128(it.seed.into()), Rabbit(*it)))).await.unwrap();
        silo.load(foxes.bodies.iter().map(|it| (Uuid::from_u128(it.seed.into()), Fox(*it)))).await.unwrap();

        for step in 0..steps {
            rabbits.step(false, if step == 0 { &[] } else { &foxes.bodies }, MOST_RABBITS);
            foxes.step(true, &rabbits.bodies, MOST_FOXES);
            let alive = (silo.step(Rabbit::LIVE).await.unwrap().total(), silo.step(Fox::LIVE).await.unwrap().total());
            assert_eq!(alive, (Some(rabbits.alive), Some(foxes.alive)), "step {step}");
        }
        assert!(rabbits.births > steps && foxes.births > steps / 2, "{} {}", rabbits.births, foxes.births);
        let sorted = |bodies: Vec<Body>| Kind { bodies, ..Kind::default() }.sorted();
        assert_eq!(sorted(all::<Rabbit>(&silo).await.into_values().map(|it| it.0).collect()), rabbits.sorted());
        assert_eq!(sorted(all::<Fox>(&silo).await.into_values().map(|it| it.0).collect()), foxes.sorted());
    }
}
