//! Steps on several nodes, against a lone silo.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use warpgrain::cluster::Cluster;
use warpgrain::{
    CallErrorKind, Deliveries, Device, DeviceData, Outcome, Overflow, Overload, QueueOptions, Silo,
    SiloBuilder, Topic, Turn, resident,
};
use warpgrain_tests::proxy::{Link, Proxy, reserved_address};
use warpgrain_tests::{on_both_devices, postgres, within};

use super::colony::{CELLS, Cell, Kept, RUMOURS, advance, colony, picture, populate, reference};
use crate::outbox::rig::nodes::{cluster, shared_out};
use crate::outbox::rig::{PATIENCE, all, builder, comes_true, volatile};

async fn settings(url: &str) -> Cluster {
    cluster(url).await.residents_on_cpu().resident_weight(1)
}

async fn start(silo: SiloBuilder, cluster: Cluster) -> Silo {
    silo.timeout(2 * PATIENCE).cluster(cluster).start().await.unwrap()
}

async fn node(url: &str, device: Device, kept: Kept) -> Silo {
    start(colony(Silo::builder(), device, kept), settings(url).await).await
}

async fn balanced(nodes: &[Silo]) {
    for node in nodes {
        shared_out(node, nodes.len(), |it| it.resident_shards).await;
    }
}

/// The first is on `device`, and the others on the CPU.
async fn three(url: &str, device: Device, program: impl Fn(Device) -> SiloBuilder) -> Vec<Silo> {
    let mut nodes = Vec::new();
    for device in [device, Device::Cpu, Device::Cpu] {
        nodes.push(start(program(device), settings(url).await).await);
    }
    balanced(&nodes).await;
    nodes
}

async fn read(stream: &mut Deliveries<u32, u32>, steps: usize) -> Vec<(u32, u32)> {
    stream.take(steps * CELLS as usize).map(|it| (it.key, it.message)).collect().await
}

#[derive(DeviceData, Debug, Default, PartialEq)]
pub struct Vertex {
    distance: Option<u32>,
    is_new: bool,
}

#[resident(key = u32, active = is_new)]
impl Vertex {
    fn spread(&mut self, turn: &mut Turn) -> u32 {
        self.is_new = false;
        for next in [turn.key() + 1, 2 * turn.key()] {
            if next <= 100 {
                turn.send(Vertex::REACH, next, self.distance.unwrap() + 1);
            }
        }
        self.distance.unwrap()
    }

    #[combine(min)]
    fn reach(&mut self, distance: u32) {
        if self.distance.is_none() {
            *self = Self { distance: Some(distance), is_new: true };
        }
    }
}

const WHISTLES: Topic<u32> = Topic::new("whistles");

#[derive(DeviceData, Debug, Default, PartialEq)]
pub struct Player(u32);

#[resident(key = u32)]
impl Player {
    /// That of player 0 fails.
    fn divide(&mut self, turn: &mut Turn) {
        self.0 += 100 / turn.key();
    }

    fn rally(&self, turn: &mut Turn) {
        turn.send(Player::RALLY, (turn.key() + 1) % 20, ());
    }

    fn listen(&self, turn: &mut Turn) {
        turn.subscribe(WHISTLES, Player::FORGET);
    }

    fn forget(&mut self, _whistle: u32) {
        self.0 = 0;
    }

    fn retire(&self, turn: &mut Turn) {
        if turn.key() % 2 == 0 {
            turn.delete();
        }
    }
}

async fn as_a_lone_silo(device: Device, kept: Kept) {
    let (url, lone) = (postgres::url(), reference().await);
    let mut nodes = three(&url, device, |device| colony(Silo::builder(), device, kept)).await;
    let client = colony_client(&url, kept).await;
    // Without grains there is no step, so new keys do not depend on this moment.
    assert_eq!(client.steps_with(Cell::TICK, 2, 3).await.unwrap().steps(), 0);
    populate(&client).await;
    // A step's messages enter a stream however full it is.
    let small = || QueueOptions::new().capacity(4).overflow(Overflow::Refuse);
    let mut heard = nodes[2].stream_with(&RUMOURS, small()).await.unwrap();
    let mut expected = lone.stream_with(&RUMOURS, small()).await.unwrap();
    for caller in nodes.iter().chain([&client]) {
        assert_eq!(advance(caller, 1).await, advance(&lone, 1).await);
    }
    assert_eq!(read(&mut heard, 4).await, read(&mut expected, 4).await);
    assert_eq!(picture(&client).await, picture(&lone).await);
    drop((heard, expected));

    // In the end no node has been in the first steps.
    for _ in 0..3 {
        nodes.push(node(&url, Device::Cpu, kept).await);
        assert_eq!(advance(&client, 1).await, advance(&lone, 1).await);
        nodes.remove(0).shutdown().await.unwrap();
    }
    let last = node(&url, device, kept).await;
    for node in nodes {
        node.shutdown().await.unwrap();
    }
    assert_eq!(picture(&last).await, picture(&lone).await);
    assert_eq!(advance(&last, 2).await, advance(&lone, 2).await);
    last.shutdown().await.unwrap();

    let again = node(&url, Device::Cpu, kept).await;
    if kept == Kept::Volatile {
        populate(&again).await;
        assert_eq!(advance(&again, 1).await, advance(&reference().await, 1).await);
    } else {
        assert_eq!(advance(&again, 1).await, advance(&lone, 1).await);
        assert_eq!(picture(&again).await, picture(&lone).await);
    }
}

async fn colony_client(url: &str, kept: Kept) -> Silo {
    let silo = builder(Device::Cpu).resident_with::<Cell>(kept.options());
    start(silo.resident_with::<super::colony::Egg>(kept.options()), settings(url).await.client())
        .await
}

on_both_devices! {
    #[ignore = "needs PostgreSQL"]
    async fn volatile_grains_give_a_lone_silos_bits_while_nodes_come_and_go(device: Device) within 400 {
        as_a_lone_silo(device, Kept::Volatile).await;
    }

    #[ignore = "needs PostgreSQL"]
    async fn durable_grains_give_a_lone_silos_bits_while_nodes_come_and_go(device: Device) within 400 {
        as_a_lone_silo(device, Kept::Durable).await;
    }

    #[ignore = "needs PostgreSQL"]
    async fn a_search_ends_once_all_nodes_rest(device: Device) within 300 {
        // Most vertices are paged out.
        let program = |device| builder(device).resident_with::<Vertex>(volatile().active_capacity(16));
        let (nodes, lone) = (three(&postgres::url(), device, program).await, program(Device::Cpu).start().await.unwrap());
        let mut runs = Vec::new();
        for silo in [&nodes[1], &lone] {
            let mut run = Vec::new();
            for (wakes, most) in [(false, 5), (true, 0), (false, 6), (false, u64::MAX), (false, 1)] {
                if wakes {
                    silo.grain::<Vertex>(1_u32).reach(0).await.unwrap();
                }
                let last = silo.steps(Vertex::SPREAD, most).await.unwrap();
                run.push((last.steps(), last.number(), last.grains(), Vec::from_iter(last.replies())));
            }
            let idle = silo.step(Vertex::SPREAD).await.unwrap();
            assert_eq!((idle.number(), idle.grains()), (12, 0));
            runs.push((run, all::<Vertex>(silo).await));
        }
        assert_eq!(runs[0], runs[1]);
        assert!(runs[0].0.iter().map(|it| it.0).eq([0, 0, 6, 6, 0]));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn steps_that_begin_at_once_take_turns_while_nodes_join_and_leave() {
    within(300, async || {
        let (url, lone, kept) = (postgres::url(), reference().await, Kept::Checkpointed);
        let mut nodes = three(&url, Device::Cpu, |it| colony(Silo::builder(), it, kept)).await;
        let callers = [colony_client(&url, kept).await, colony_client(&url, kept).await];
        populate(&nodes[0]).await;
        let has_moved = AtomicBool::new(false);
        let run = async |caller: &Silo| {
            let mut steps = Vec::new();
            while !has_moved.load(SeqCst) {
                steps.push(advance(caller, 1).await);
            }
            steps
        };
        // One of those that leave is the leader.
        let replace = async {
            for _ in 0..3 {
                nodes.push(node(&url, Device::Cpu, kept).await);
                nodes.remove(0).shutdown().await.unwrap();
            }
            balanced(&nodes).await;
            has_moved.store(true, SeqCst);
        };
        let (steps, ()) = tokio::join!(join_all(callers.iter().map(run)), replace);
        assert!(steps.iter().all(|steps| !steps.is_empty()));
        let mut steps = steps.concat();
        steps.sort_unstable();
        for step in steps {
            assert_eq!(step, advance(&lone, 1).await);
        }
        assert_eq!(picture(&nodes[2]).await, picture(&lone).await);
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_step_fails_subscribes_and_deletes_as_in_a_lone_silo() {
    within(300, async || {
        let (url, timeout) = (postgres::url(), Duration::from_secs(5));
        let mut nodes = Vec::new();
        for _ in 0..2 {
            let silo = builder(Device::Cpu).resident_with::<Player>(Kept::Durable.options());
            nodes.push(silo.timeout(timeout).cluster(settings(&url).await).start().await.unwrap());
        }
        balanced(&nodes).await;
        let (silo, patient) = (&nodes[0], nodes[0].with_timeout(PATIENCE));
        patient.load((0..20).map(|key| (key, Player(0)))).await.unwrap();
        let error = silo.steps(Player::DIVIDE, 3).await.unwrap_err();
        assert!(matches!(error.kind(), CallErrorKind::Failed(_)), "{error}");
        assert_eq!((error.target(), error.outcome()), ("Player(0).divide", Outcome::Ran));
        let shares = (0..20).map(|key| Player(100_u32.checked_div(key).unwrap_or(0)));
        assert!(all::<Player>(&patient).await.into_values().eq(shares));

        let endless = silo.step(Player::RALLY).await.unwrap_err();
        assert_eq!(endless.kind(), &CallErrorKind::Overloaded(Overload::Step), "{endless}");

        silo.step(Player::LISTEN).await.unwrap();
        patient.topic(WHISTLES).publish(1).await.unwrap();
        assert!(all::<Player>(&patient).await.values().all(|player| player.0 == 0));

        nodes[1].pause().await;
        let error = silo.step(Player::RETIRE).await.unwrap_err();
        assert!(error.to_string().contains("paused"), "{error}");
        assert_eq!(error.outcome(), Outcome::DidNotRun);
        nodes[1].resume();
        for (number, grains) in [(3, 20), (4, 10)] {
            let step = silo.step(Player::RETIRE).await.unwrap();
            assert_eq!((step.number(), step.grains()), (number, grains));
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn nodes_with_different_programs_refuse_a_step() {
    within(300, async || {
        let (url, silo) = (postgres::url(), || builder(Device::Cpu));
        let nodes = [
            start(silo().resident::<Player>().resident::<Vertex>(), settings(&url).await).await,
            start(silo().resident::<Vertex>().resident::<Player>(), settings(&url).await).await,
        ];
        balanced(&nodes).await;
        let error = nodes[0].step(Player::DIVIDE).await.unwrap_err();
        assert!(matches!(error.kind(), CallErrorKind::Mismatch(_)), "{error}");
        assert_eq!(error.outcome(), Outcome::DidNotRun);
        let error = nodes[0].step_with(Cell::TICK, 0).await.unwrap_err();
        assert_eq!(error.kind(), &CallErrorKind::Unregistered);
        nodes[1].shutdown().await.unwrap();
        assert_eq!(nodes[0].step(Player::DIVIDE).await.unwrap().number(), 0);
    });
}

/// Three nodes, each of which reaches the database, and is reached by the others, through proxies of its own.
struct Fragile {
    nodes: Vec<Silo>,
    links: Vec<Proxy>,
    databases: Vec<Proxy>,
    lone: Silo,
}

/// Enough rounds for a fault to come in the middle of a step.
const HOPS: u32 = 100;

impl Fragile {
    async fn start(kept: Kept) -> Self {
        let url = postgres::url();
        let server = url.split(['@', '/']).find_map(|it| it.parse::<SocketAddr>().ok()).unwrap();
        let (mut nodes, mut links, mut databases) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..3 {
            let address = reserved_address();
            let (link, database) = (Proxy::to(address).await, Proxy::to(server).await);
            let url = url.replace(&server.to_string(), &database.address.to_string());
            let cluster = settings(&url).await.lease(Duration::from_secs(8));
            let cluster = cluster.listen(address).advertise(link.address.to_string());
            nodes.push(start(colony(Silo::builder(), Device::Cpu, kept), cluster).await);
            links.push(link);
            databases.push(database);
        }
        balanced(&nodes).await;
        let own = Self { nodes, links, databases, lone: reference().await };
        populate(&own.nodes[0]).await;
        assert_eq!(advance(&own.nodes[0], 2).await, advance(&own.lone, 2).await);
        own
    }

    /// Runs a long step, and does `harm` after some of its rounds.
    async fn interrupt(
        &self,
        caller: usize,
        harm: impl FnOnce(),
    ) -> Result<(), warpgrain::CallError> {
        let before = self.links[caller].carried();
        let harm = async {
            assert!(
                comes_true(PATIENCE, async || self.links[caller].carried() > before + 20_000).await
            );
            harm();
        };
        tokio::join!(self.nodes[caller].step_with(Cell::TICK, HOPS), harm).0.map(drop)
    }

    /// Checks that the grains have all of the interrupted step or none, and go on rightly. Gives which.
    async fn has_step(&self, caller: usize) -> bool {
        let (silo, mut next) = (&self.nodes[caller], None);
        let is_back = async || {
            next = silo.steps_with(Cell::TICK, 0, 0).await.ok();
            next.is_some()
        };
        assert!(comes_true(2 * PATIENCE, is_back).await);
        let has_step = next.unwrap().number() != advance(&self.lone, 0).await.0;
        if has_step {
            self.lone.step_with(Cell::TICK, HOPS).await.unwrap();
        }
        assert_eq!(picture(silo).await, picture(&self.lone).await);
        assert_eq!(advance(silo, 1).await, advance(&self.lone, 1).await);
        has_step
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_step_whose_link_breaks_is_undone_on_all_nodes() {
    within(400, async || {
        let cluster = Fragile::start(Kept::Checkpointed).await;
        // One of them leads.
        for (cut, link) in cluster.links.iter().enumerate() {
            let error = cluster.interrupt(cut, || link.set(Link::Cut)).await.unwrap_err();
            assert_eq!(error.outcome(), Outcome::MayHaveRun, "{error}");
            link.set(Link::Open);
            assert!(!cluster.has_step(cut).await);
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_step_is_undone_when_nodes_are_lost_in_it() {
    within(400, async || {
        let cluster = Fragile::start(Kept::Durable).await;
        let mut heard = cluster.nodes[2].stream(&RUMOURS).await.unwrap();
        let mut expected = cluster.lone.stream(&RUMOURS).await.unwrap();
        for lost in 0..2 {
            let lose =
                || [&cluster.links[lost], &cluster.databases[lost]].map(|it| it.set(Link::Cut));
            let error = cluster.interrupt(2, || _ = lose()).await.unwrap_err();
            assert_eq!(error.outcome(), Outcome::MayHaveRun, "{error}");
            assert!(!cluster.has_step(2).await);
            // Nobody has heard of the step that was undone.
            assert_eq!(read(&mut heard, 1).await, read(&mut expected, 1).await);
        }
        assert_eq!(cluster.nodes[2].members().len(), 1);
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_commit_that_comes_late_is_whole_or_nothing() {
    within(400, async || {
        let cluster = Fragile::start(Kept::Durable).await;
        for (frozen, database) in cluster.databases.iter().enumerate() {
            // The rounds need no database, so the step gets as far as its commit. That waits if this node leads.
            let other = &cluster.nodes[(frozen + 1) % 3];
            let thaw = async {
                assert!(comes_true(2 * PATIENCE, async || other.members().len() == 2).await);
                database.set(Link::Open);
            };
            let (stepped, ()) =
                tokio::join!(cluster.interrupt(frozen, || database.set(Link::Stalled)), thaw);
            balanced(&cluster.nodes).await;
            let has_step = cluster.has_step(frozen).await;
            assert!(has_step || stepped.is_err());
        }
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn volatile_grains_keep_half_a_step_and_its_number_is_used_up() {
    within(400, async || {
        let cluster = Fragile::start(Kept::Volatile).await;
        let (silo, link) = (&cluster.nodes[0], &cluster.links[0]);
        let error = cluster.interrupt(0, || link.set(Link::Cut)).await.unwrap_err();
        assert_eq!(error.outcome(), Outcome::MayHaveRun, "{error}");
        link.set(Link::Open);
        let (number, grains, _) = advance(silo, 1).await;
        assert_eq!((number, grains), (3, CELLS as usize));
        // The broken step's eggs have hatched, and the next has made other keys.
        assert_eq!(picture(silo).await.eggs.len(), 12);
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_that_does_not_hear_of_the_commit_finds_the_step_in_the_store() {
    within(400, async || {
        let cluster = Fragile::start(Kept::Checkpointed).await;
        for (deaf, link) in cluster.links.iter().enumerate() {
            let set_databases = |to| cluster.databases.iter().for_each(|database| database.set(to));
            let cut = async {
                // Once the rounds have ended, the links carry next to nothing.
                let mut before = 0;
                while std::mem::replace(&mut before, link.carried()) + 2000 < before {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
                link.set(Link::Cut);
                set_databases(Link::Open);
            };
            let (stepped, ()) =
                tokio::join!(cluster.interrupt(deaf, || set_databases(Link::Stalled)), cut);
            link.set(Link::Open);
            assert!(cluster.has_step(deaf).await || stepped.is_err());
        }
    });
}
