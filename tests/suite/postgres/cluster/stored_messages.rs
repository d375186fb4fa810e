//! What resident turns send to stored grains runs once and in order, whatever becomes of the nodes.

use std::time::Duration;

use futures::StreamExt;
use warpgrain::cluster::Cluster;
use warpgrain::store::{Commit, Expect, PostgresStore, Store};
use warpgrain::{CallErrorKind, Device, DeviceData, Overload, ResidentOptions, Silo, SiloBuilder};
use warpgrain::{StartError, Subscriber, Topic, Turn, resident};
use warpgrain_tests::proxy::Link;
use warpgrain_tests::{on_both_devices, sized};

use super::nodes::*;
use super::with_postgres;

const CLOCKS: u64 = 24;
const CHIMES: Topic<u64, u64> = Topic::new("chimes");
const TICKS: Topic<u64, u64> = Topic::new("ticks");
const NEWS: Topic<u64> = Topic::new("news");

/// Counts messages that carry 1, 2, 3 and so on.
#[derive(Clone, Copy, Debug, Default, PartialEq, DeviceData)]
struct Clock {
    count: u64,
    disorder: u64,
    is_stopped: bool,
}

#[resident]
impl Clock {
    fn hear(&mut self, number: u64) {
        self.count += 1;
        if number != self.count {
            self.disorder += 1;
        }
    }

    /// Goes on by itself, and tells one clock directly and another through a topic.
    fn tick(&mut self, number: u64, turn: &mut Turn) {
        self.count += 1;
        if number != self.count {
            self.disorder += 1;
        }
        turn.send(Clock::HEAR, turn.key() + CLOCKS, number);
        turn.send(CHIMES, turn.key() + 2 * CLOCKS, number);
        if self.is_stopped {
            return;
        }
        // In a cluster a publish waits for a commit, which keeps the clock from outrunning the store.
        if number & 31 == 0 {
            turn.send(TICKS, turn.key(), number + 1);
        } else {
            turn.send(Clock::TICK, turn.key(), number + 1);
        }
    }

    fn wake(&self) {}

    fn stop(&mut self) {
        self.is_stopped = true;
    }

    /// Tells `count` clocks, each the next number.
    fn spread(&mut self, (first, count): (u64, u64), turn: &mut Turn) {
        self.count += 1;
        for key in first..first + count {
            turn.send(Clock::HEAR, key, self.count);
        }
    }

    fn announce(&self, number: u64, turn: &mut Turn) {
        turn.publish(NEWS, number);
    }

    fn double(&self, seed: [u64; 16], turn: &mut Turn) {
        for half in 0..2 {
            turn.send(Clock::DOUBLE, (2 * turn.key() + half) % 512, seed);
        }
    }
}

async fn start(silo: SiloBuilder, options: &ResidentOptions<Clock>) -> Result<Silo, StartError> {
    let silo = silo.resident_with(options.clone().active_capacity(1024));
    let silo = silo.subscribe(&TICKS, Subscriber::keyed(Clock::TICK));
    silo.subscribe(&CHIMES, Subscriber::keyed(Clock::HEAR)).start().await
}

async fn node(device: Device, options: &ResidentOptions<Clock>, cluster: Cluster) -> Silo {
    start(builder(device).cluster(cluster), options).await.unwrap()
}

async fn clock(silo: &Silo, key: u64) -> Clock {
    silo.peek::<Clock>(key).await.unwrap().unwrap_or_default()
}

/// Waits until each clock has ticked again, so its message to itself is not lost.
async fn all_tick(silo: &Silo) {
    let before = futures::future::join_all((0..CLOCKS).map(|key| clock(silo, key))).await;
    for (key, before) in (0..).zip(before) {
        while clock(silo, key).await.count < before.count + 2 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
}

/// A node is cut off and comes back. Then all stop at once, and a lone silo goes on.
async fn clocks_tick_through_faults(device: Device, options: ResidentOptions<Clock>) {
    let site = Site::new();
    let (far, proxy) = site.through_proxy().await;
    let cut_off = node(device, &options, far.cluster().await.lease(Duration::from_secs(2))).await;
    let other = node(Device::Cpu, &options, site.cluster().await).await;
    let shares = async |count| until(|| own(&other).resident_shards == count).await;
    shares(128).await;
    let firsts = Vec::from_iter((0..CLOCKS).map(|key| (key, 1)));
    other.call_many(Clock::TICK, &firsts).await.into_result().unwrap();
    all_tick(&other).await;

    proxy.set(Link::Stalled);
    shares(256).await;
    all_tick(&other).await;
    proxy.set(Link::Open);
    shares(128).await;
    all_tick(&other).await;

    let hasty = [&cut_off, &other].map(|it| it.with_timeout(Duration::from_millis(100)));
    _ = tokio::join!(hasty[0].shutdown(), hasty[1].shutdown());
    let lone = loop {
        let store = PostgresStore::connect(&site.0).await.unwrap();
        // It is refused while a lease lasts.
        match start(builder(device).store(store), &options).await {
            Ok(lone) => break lone,
            Err(error) => assert!(error.to_string().contains("is running on it"), "{error}"),
        }
    };
    all_tick(&lone).await;
    let stops = Vec::from_iter((0..CLOCKS).map(|key| (key, ())));
    lone.call_many(Clock::STOP, &stops).await.into_result().unwrap();
    lone.settle().await.unwrap();
    for key in 0..CLOCKS {
        let Clock { count, disorder, .. } = clock(&lone, key).await;
        assert_eq!(disorder, 0, "clock {key}");
        for hearer in [key + CLOCKS, key + 2 * CLOCKS] {
            assert_eq!(clock(&lone, hearer).await, Clock { count, ..Clock::default() }, "{hearer}");
        }
    }
    lone.shutdown().await.unwrap();
    let store = PostgresStore::connect(&site.0).await.unwrap();
    assert_eq!(store.scan("warpgrain.outbox", &[], 1).await.unwrap(), []);
}

on_both_devices! {
    #[ignore = "needs PostgreSQL"]
    async fn no_message_is_lost_or_repeated_when_a_node_is(device: Device) within 180 {
        tokio::join!(
            clocks_tick_through_faults(device, ResidentOptions::durable()),
            clocks_tick_through_faults(device, ResidentOptions::checkpointed()),
        );
    }

    #[ignore = "needs PostgreSQL"]
    async fn many_records_for_paged_grains_keep_their_order(device: Device) within 180 {
        let (site, options) = (Site::new(), ResidentOptions::durable().capacity(1 << 14));
        let node = async |device| {
            let silo = builder(device).queue_bytes(64 << 20).cluster(site.cluster().await);
            start(silo, &options).await.unwrap()
        };
        let (a, b, rounds) = (node(device).await, node(Device::Cpu).await, sized(8, 400));
        let spreads = Vec::from_iter((0..4 * rounds).map(|at| (at % 4, (10 + at % 4 * 600, 600))));
        a.call_many(Clock::SPREAD, &spreads).await.into_result().unwrap();
        b.settle().await.unwrap();
        let clocks: Vec<_> = b.scan::<Clock>().await.unwrap().map(|it| it.unwrap().1).collect().await;
        assert_eq!(clocks, [Clock { count: rounds, ..Clock::default() }; 2404]);
    }
}

with_postgres! {
    async fn a_publish_reaches_all_stored_grains_and_a_stream_past_a_damaged_record() {
        let (site, options) = (Site::new(), ResidentOptions::checkpointed());
        let a = node(Device::Cpu, &options, site.cluster().await).await;
        let b = node(Device::Cpu, &options, site.cluster().await).await;
        until(|| own(&b).resident_shards == 128).await;
        a.load::<Clock>((0..300).map(|key| (key, Clock::default()))).await.unwrap();
        a.subscribe(&NEWS, Subscriber::all(Clock::HEAR)).await.unwrap();
        let mut news = b.stream(&NEWS).await.unwrap();
        let damaged = Commit::new().put("warpgrain.outbox", &[[0, 0, 1].as_slice(), &[0; 16]].concat(), *b"rubbish", Expect::Any);
        PostgresStore::connect(&site.0).await.unwrap().commit(damaged).await.unwrap();

        a.call_many(Clock::ANNOUNCE, &Vec::from_iter((1..=40).map(|it| (0, it)))).await.into_result().unwrap();
        let error = b.settle().await.unwrap_err().to_string();
        assert!(error.starts_with("1 messages") && error.contains("fails its checksum"), "{error}");
        let clocks: Vec<_> = b.scan::<Clock>().await.unwrap().map(|it| it.unwrap().1).collect().await;
        assert_eq!(clocks, [Clock { count: 40, ..Clock::default() }; 300]);
        for number in 1..=40 {
            assert_eq!(news.next().await.unwrap().message, number);
        }
    }

    async fn a_storm_through_the_store_ends_in_dead_letters() {
        let (site, options) = (Site::new(), ResidentOptions::checkpointed());
        let node = async || {
            let silo = builder(Device::Cpu).queue_bytes(64 << 10).spill_bytes(4 << 20).outbox_bytes(256 << 10);
            start(silo.cluster(site.cluster().await), &options).await.unwrap()
        };
        let (a, b) = (node().await, node().await);
        until(|| own(&b).resident_shards == 128).await;
        a.grain::<Clock>(1).double([0; 16]).await.unwrap();
        let warpgrain::SettleError::Failed { first, .. } = a.settle().await.unwrap_err() else {
            panic!("the storm did not end")
        };
        assert_eq!(*first[0].kind(), CallErrorKind::Overloaded(Overload::Storm));
        assert_eq!(b.dead_letters().list(1).await.unwrap()[0].method, "double");

        a.grain::<Clock>(1000).stop().await.unwrap();
        a.grain::<Clock>(1000).tick(1).await.unwrap();
        a.settle().await.unwrap();
        assert_eq!(clock(&b, 1000 + CLOCKS).await.count, 1);
    }

    async fn a_node_refuses_to_join_nodes_of_the_first_release() {
        let (site, options) = (Site::new(), ResidentOptions::durable());
        let _old = node(Device::Cpu, &options, site.cluster().await).await;
        // Those leave no record of their protocol.
        let unmarked = Commit::new().remove("warpgrain.protocol", &[], Expect::Any);
        PostgresStore::connect(&site.0).await.unwrap().commit(unmarked).await.unwrap();
        let refusal = start(builder(Device::Cpu).cluster(site.cluster().await), &options).await.unwrap_err();
        assert!(refusal.to_string().contains("stop them all"), "{refusal}");
    }
}
