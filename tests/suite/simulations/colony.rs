//! One model with all that could make two runs differ, for the tests of restarts and of clusters.
//!
//! Cells pass float shares to each other, straight and through topics. They read the last step's total and offers, and
//! some lay eggs under new keys.

use std::collections::BTreeMap;

use warpgrain::{
    Board, Device, DeviceData, Resident, ResidentOptions, Rng, Silo, SiloBuilder, Space,
    Subscriber, Topic, Turn, Uuid, resident,
};

use crate::outbox::rig::{all, small};

pub const CELLS: u32 = 60;

const FIELD: Space<f32, 2> = Space::new("field", 2.0);
const NOTES: Board<u8, [u8; 3]> = Board::new("notes");
pub const RUMOURS: Topic<u32, u32> = Topic::new("rumours");
const ALARMS: Topic<u32> = Topic::new("alarms");

#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq)]
pub struct Cell {
    rank: f32,
    incoming: f32,
    /// Depends on all that it has seen, and on the order.
    digest: u64,
}

#[resident(key = u32)]
impl Cell {
    /// Each cell also starts a message that makes so many `hops`, a round for each.
    #[reduce(sum)]
    pub fn tick(&mut self, step: u64, hops: u32, turn: &mut Turn) -> f32 {
        let key = turn.key();
        let mut random = Rng::new(step << 32 | u64::from(key));
        self.rank = 0.1 + 0.8 * self.incoming + turn.total(Cell::TICK).unwrap_or(7.0) / 977.0;
        self.incoming = 0.0;
        let position = [random.below(9) as f32, random.below(9) as f32 - 4.0];
        for near in turn.neighbours(FIELD, position) {
            self.rank = self.rank * 0.99 + near.value / 313.0;
        }
        for note in turn.offered(NOTES, key as u8 % 5) {
            self.digest = self.digest.wrapping_mul(31).wrapping_add(u64::from(note[1]));
        }
        turn.offer(FIELD, position, self.rank);
        // Cell 0 gets more shares than are merged at once.
        for target in [0, random.below(3) as u32, random.below(60) as u32] {
            turn.send(Cell::RECEIVE, target, self.rank / 3.0);
        }
        turn.send(Cell::PASS, random.below(60) as u32, (key, hops));
        turn.send(RUMOURS, random.below(60) as u32, key);
        if key % 20 == 0 {
            turn.publish(ALARMS, key);
            let egg = turn.new_key();
            turn.send(Egg::BEGIN, egg, key);
        }
        self.rank
    }

    #[combine(sum)]
    fn receive(&mut self, share: f32) {
        self.incoming += share;
    }

    fn pass(&mut self, from: u32, hops: u32, turn: &mut Turn) {
        self.hear(from);
        if hops > 0 {
            turn.send(Cell::PASS, (self.digest % 60) as u32, (turn.key(), hops - 1));
        } else {
            turn.offer(NOTES, from as u8 % 5, [0, turn.key() as u8, 0]);
        }
    }

    fn hear(&mut self, from: u32) {
        self.digest = self.digest.wrapping_mul(1_000_003).wrapping_add(u64::from(from) + 1);
    }

    fn overhear(&mut self, from: u32) {
        self.hear(from + 100);
    }

    /// What a turn outside steps finds.
    pub fn look(&self, turn: &mut Turn) -> (Option<f32>, u32, u32) {
        let near = turn.neighbours(FIELD, [4.0, 0.0]).iter().count() as u32;
        (turn.total(Cell::TICK), near, turn.offered(NOTES, turn.key() as u8 % 5).len() as u32)
    }
}

#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq)]
pub struct Egg {
    parent: u32,
    begun: u32,
}

#[resident(key = Uuid)]
impl Egg {
    fn begin(&mut self, parent: u32) {
        *self = Self { parent, begun: self.begun + 1 };
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kept {
    Volatile,
    Checkpointed,
    Durable,
}

impl Kept {
    pub fn options<G: Resident>(self) -> ResidentOptions<G> {
        let options = match self {
            Self::Volatile => ResidentOptions::volatile(),
            Self::Checkpointed => ResidentOptions::checkpointed(),
            Self::Durable => ResidentOptions::durable(),
        };
        options.capacity(4096)
    }
}

pub fn colony(silo: SiloBuilder, device: Device, kept: Kept) -> SiloBuilder {
    small(silo, device)
        .resident_with::<Cell>(kept.options())
        .resident_with::<Egg>(kept.options())
        .subscribe(&RUMOURS, Subscriber::keyed(Cell::HEAR))
        .subscribe(&RUMOURS, Subscriber::grain(Cell::OVERHEAR, 7_u32).high_priority())
        .subscribe(&ALARMS, Subscriber::all(Cell::HEAR))
}

pub async fn populate(silo: &Silo) {
    let cell = |key: u32| (key, Cell { incoming: 1.0 / (key + 3) as f32, ..Cell::default() });
    silo.load((0..CELLS).map(cell)).await.unwrap();
}

/// A lone silo of volatile cells on the CPU, which all others must equal.
pub async fn reference() -> Silo {
    let silo = colony(Silo::builder(), Device::Cpu, Kept::Volatile).start().await.unwrap();
    populate(&silo).await;
    silo
}

/// Gives the last step's number, its grains and the bits of its total.
pub async fn advance(silo: &Silo, steps: u64) -> (u64, usize, Option<u32>) {
    let last = silo.steps_with(Cell::TICK, 2, steps).await.unwrap();
    assert_eq!(last.steps(), steps);
    (last.number(), last.grains(), last.total().map(f32::to_bits))
}

/// All grains, and what each cell finds outside a step.
#[derive(Debug, PartialEq)]
pub struct Picture {
    cells: BTreeMap<u32, Cell>,
    pub eggs: BTreeMap<Uuid, Egg>,
    pub found: Vec<(Option<f32>, u32, u32)>,
}

pub async fn picture(silo: &Silo) -> Picture {
    let looks = Vec::from_iter((0..CELLS).map(|key| (key, ())));
    let found = silo.call_many(Cell::LOOK, &looks).await.into_result().unwrap();
    Picture { cells: all(silo).await, eggs: all(silo).await, found }
}
