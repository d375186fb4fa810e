//! Nodes against a model of the schema's `round`, through faults that a seed decides.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::limits::{BUSY_PAUSE, DEFAULT_LEASE, Timing};
use super::model::Leases;
use super::tenure::{Request, Roll, Tenure};
use super::view::{Node, NodeId, Profile, SHARDS, View};
use crate::store::Epoch;

const TICK: Duration = Duration::from_millis(100);
const HALF: usize = SHARDS / 2;

struct World {
    now: Instant,
    rng: Rng,
    leases: Leases,
    processes: BTreeMap<NodeId, Process>,
    /// Requests that their nodes have given up, and that may still arrive.
    strays: Vec<Request>,
    /// One request in so many is lost, late or unanswered; none with 0.
    faults: u32,
    started: NodeId,
}

struct Process {
    tenure: Tenure,
    view: Option<View>,
    next_round: Instant,
    /// When its request was sent, and the answer that is on its way.
    answer: Option<(Instant, Roll)>,
    released: Vec<Epoch>,
}

impl Process {
    fn serves(&self, shard: usize, now: Instant) -> bool {
        self.view.as_ref().is_some_and(|view| {
            let slot = view.slots[shard];
            let released =
                self.released.contains(&Epoch { shard: shard as u32, number: slot.epoch });
            slot.owner == view.me && view.has_lease(now) && !(slot.give_up && released)
        })
    }
}

impl World {
    fn new(seed: u64) -> Self {
        let (rng, leases) = (Rng::with_seed(seed), Leases::new(SHARDS, DEFAULT_LEASE));
        let (processes, strays) = Default::default();
        Self { now: Instant::now(), rng, leases, processes, strays, faults: 0, started: 0 }
    }

    fn start(&mut self, host_weight: u32, resident_weight: u32, resident_reserve: bool) -> NodeId {
        self.started += 1;
        let (name, address, device) = Default::default();
        let profile =
            Profile { name, address, device, host_weight, resident_weight, resident_reserve };
        let node = Node { id: self.started, profile, leaving: false };
        let tenure = Tenure::new(Some(node), Timing { lease: DEFAULT_LEASE });
        let process =
            Process { tenure, view: None, next_round: self.now, answer: None, released: vec![] };
        self.processes.insert(self.started, process);
        self.started
    }

    fn node(&mut self, id: NodeId) -> &mut Node {
        self.processes.get_mut(&id).unwrap().tenure.node.as_mut().unwrap()
    }

    fn apply(&mut self, request: Request) -> Roll {
        let (me, before) = (request.node.id, self.leases.slots.clone());
        let (roll, _) = self.leases.round(request, self.now);
        for shard in (0..SHARDS).filter(|&shard| roll.slots[shard].epoch != before[shard].epoch) {
            // Its own earlier epoch is the node's to end.
            let is_served =
                self.processes.iter().any(|(&id, it)| id != me && it.serves(shard, self.now));
            assert!(!is_served, "shard {shard} was given away while it was served");
        }
        roll
    }

    fn tick(&mut self) {
        self.now += TICK;
        if !self.strays.is_empty() && self.rng.u8(..20) == 0 {
            let stray = self.strays.swap_remove(self.rng.usize(..self.strays.len()));
            self.apply(stray);
        }
        let due = self.processes.iter().filter(|(_, process)| process.next_round <= self.now);
        let mut due: Vec<NodeId> = due.map(|(id, _)| *id).collect();
        self.rng.shuffle(&mut due);
        due.into_iter().for_each(|id| self.step(id));
    }

    fn step(&mut self, id: NodeId) {
        let (now, process) = (self.now, self.processes.get_mut(&id).unwrap());
        if let Some((sent, roll)) = process.answer.take() {
            let (view, pause) = process.tenure.answered(roll, sent, now);
            for epoch in &process.released {
                let slot = view.slots[epoch.shard as usize];
                let kept = slot.owner == view.me && slot.epoch == epoch.number && !slot.give_up;
                assert!(!kept, "{epoch:?} came back");
            }
            let given_up = (0..).zip(&view.slots).filter(|(_, slot)| slot.give_up);
            process.released =
                given_up.map(|(shard, it)| Epoch { shard, number: it.epoch }).collect();
            process.tenure.release(&process.released);
            process.next_round = if process.released.is_empty() { now + pause } else { now };
            process.view = Some(view);
            return;
        }
        let request = process.tenure.request().unwrap();
        process.next_round = now + BUSY_PAUSE;
        let fault = (self.faults > 0 && self.rng.u32(..self.faults) == 0).then(|| self.rng.u8(..3));
        if fault == Some(0) {
            return self.strays.push(request);
        }
        let roll = self.apply(request);
        let process = self.processes.get_mut(&id).unwrap();
        process.answer = (fault != Some(1)).then_some((now, roll));
        if fault == Some(2) {
            process.next_round += TICK * self.rng.u32(..200);
        }
    }

    fn run(&mut self, seconds: u32) {
        (0..seconds * 10).for_each(|_| self.tick());
    }

    /// How many resident and host shards a node serves.
    fn served(&self, id: NodeId) -> [usize; 2] {
        let serves = |shard: &usize| self.processes[&id].serves(*shard, self.now);
        [0..HALF, HALF..SHARDS].map(|half| half.filter(serves).count())
    }

    fn all_are_served_once(&self) -> bool {
        let servers =
            |shard| self.processes.values().filter(|it| it.serves(shard, self.now)).count();
        (0..SHARDS).all(|shard| servers(shard) == 1)
    }
}

#[test]
fn no_shard_has_two_servers_and_all_have_one_once_faults_end() {
    for seed in 0..12 {
        println!("seed {seed}");
        let mut world = World::new(seed);
        world.faults = 6;
        for _ in 0..16 {
            let chosen = world.rng.choice(world.processes.keys().copied());
            let (weight, reserve) = (world.rng.u32(1..5), world.rng.bool());
            match (world.rng.u8(..6), chosen) {
                (0, Some(id)) => _ = world.processes.remove(&id),
                (1, Some(id)) => world.node(id).leaving = true,
                (2, Some(id)) => world.node(id).profile.resident_weight = weight - 1,
                _ => _ = world.start(weight, 5 - weight, reserve),
            }
            world.run(weight);
        }
        world.faults = 0;
        world.strays.clear();
        world.start(1, 1, true);
        world.run(40);
        assert!(world.all_are_served_once());
    }
}

#[test]
fn shares_follow_weights_and_only_the_needed_shards_move() {
    for seed in 0..6 {
        let mut world = World::new(seed);
        for _ in 0..7 {
            let before = world.leases.slots.clone();
            let leaves = world.processes.len() > 1 && world.rng.u8(..3) == 0;
            let (host, resident) = (world.rng.u32(1..9), world.rng.u32(1..81));
            let changed = match world.rng.choice(world.processes.keys().copied()) {
                Some(id) if leaves => id,
                _ => world.start(host, resident, false),
            };
            world.node(changed).leaving = leaves;
            world.run(4);
            for (old, new) in before.iter().zip(&world.leases.slots).filter(|(old, new)| old != new)
            {
                assert_eq!(
                    if leaves { old.owner } else { new.owner },
                    Some(changed),
                    "seed {seed}"
                );
                assert_eq!(new.epoch, old.epoch + 1, "seed {seed}: a shard moved twice");
            }
            if leaves {
                assert_eq!(world.served(changed), [0, 0]);
                world.processes.remove(&changed);
                world.leases.nodes.remove(&changed);
            }
            let weights = |node: &Node| [node.profile.resident_weight, node.profile.host_weight];
            for half in 0..2 {
                let total: u32 =
                    world.leases.nodes.values().map(|(node, _)| weights(node)[half]).sum();
                for (node, _) in world.leases.nodes.values() {
                    let fair = HALF as f64 * f64::from(weights(node)[half]) / f64::from(total);
                    assert!((world.served(node.id)[half] as f64 - fair).abs() < 2.0, "seed {seed}");
                }
            }
        }
    }
}

#[test]
fn resident_shards_go_to_reserves_only_when_no_gpu_is_left() {
    let mut world = World::new(0);
    let nodes = [world.start(1, 60, false), world.start(1, 20, false), world.start(2, 1, true)];
    for (failed, expected) in [(0, [192, 64, 0]), (1, [0, 256, 0]), (2, [0, 0, 256])] {
        world.run(4);
        assert_eq!(nodes.map(|id| world.served(id)[0]), expected);
        assert_eq!(nodes.map(|id| world.served(id)[1]), [64, 64, 128]);
        world.node(nodes[failed]).profile.resident_weight = 0;
    }
}

#[test]
fn a_dead_nodes_shards_are_served_within_a_second_of_its_lease() {
    let mut world = World::new(0);
    let [dead, ..] = [(); 3].map(|()| world.start(1, 1, false));
    world.run(5);
    world.processes.remove(&dead);
    world.run(8);
    assert!(!world.all_are_served_once());
    world.run(3);
    assert!(world.all_are_served_once());
}

#[test]
fn an_outage_of_the_database_stops_all_nodes_and_moves_nothing() {
    let mut world = World::new(0);
    let nodes = [(); 3].map(|()| world.start(1, 1, false));
    world.run(5);
    let before = world.leases.slots.clone();
    world.now += DEFAULT_LEASE;
    assert_eq!(nodes.map(|id| world.served(id)), [[0, 0]; 3]);
    world.now += DEFAULT_LEASE;
    world.processes.get_mut(&nodes[2]).unwrap().next_round = world.now + TICK * 20;
    world.run(5);
    assert!(world.all_are_served_once() && world.leases.slots == before);
}
