//! `settle` and `scan` mean the same as in a lone silo while other traffic goes on between the nodes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use futures::TryStreamExt;
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use warpgrain::{
    CallErrorKind, Context, Device, DeviceData, Outcome, ResidentOptions, Silo, Turn, grain,
    resident,
};
use warpgrain_tests::proxy::Link;

use super::grains::Tally;
use super::nodes::*;
use super::with_postgres;

/// A token goes on to the next key, and to the next kind of grain, for as many hops as are `left`.
#[derive(Default, Serialize, Deserialize)]
struct Runner;

#[grain]
impl Runner {
    async fn hop(&self, left: u64, cx: &Context<Self>) {
        cx.grain::<Clerk>(cx.key() + 1).one_way().hop(left).await.unwrap();
    }
}

#[derive(Default)]
struct Clerk(u64);

#[grain(durable = 0)]
impl Clerk {
    async fn hop(&mut self, left: u64, cx: &Context<Self>) {
        self.0 += 1;
        cx.grain::<Counter>(cx.key() + 1).one_way().hop(left).await.unwrap();
    }
}

#[derive(DeviceData, Default)]
struct Counter(u64);

#[resident]
impl Counter {
    fn hop(&mut self, left: u64, turn: &mut Turn) {
        self.0 += 1;
        if left > 0 {
            turn.send(Runner::HOP, turn.key() + 1, left - 1);
        }
    }
}

async fn relay(cluster: warpgrain::cluster::Cluster) -> Silo {
    let silo = builder(Device::Cpu).grain::<Runner>().grain::<Clerk>();
    silo.resident_with::<Counter>(ResidentOptions::durable())
        .cluster(cluster)
        .start()
        .await
        .unwrap()
}

with_postgres! {
    async fn settle_waits_for_what_came_before_and_not_for_later_traffic() {
        const HOPS: u64 = 6;
        let site = Site::new();
        let nodes = [relay(site.cluster().await).await, relay(site.cluster().await).await];
        balanced(&nodes).await;
        let client = relay(site.cluster().await.client()).await;
        let (is_over, mut load) = (Arc::new(AtomicBool::new(false)), JoinSet::new());
        for caller in 0..4 {
            let (silo, is_over) = (nodes[caller % 2].clone(), is_over.clone());
            load.spawn(async move {
                // Each caller waits for a commit, and so cannot outrun the store.
                for key in (0..64).cycle().take_while(|_| !is_over.load(SeqCst)) {
                    silo.grain::<Clerk>(key).hop(0).await.unwrap();
                    tokio::time::sleep(Duration::from_millis(2)).await;
                }
            });
        }
        for round in 1..=2 {
            let settle = async |(number, silo): (u64, &Silo)| {
                let first = 10_000 * round + 1000 * number;
                silo.grain::<Runner>(first).one_way().hop(HOPS).await.unwrap();
                silo.settle().await.unwrap();
                let last = silo.peek::<Counter>(first + 3 * HOPS + 2).await.unwrap();
                assert_eq!(last.map(|it| it.0), Some(1));
            };
            join_all((0..).zip([&nodes[0], &nodes[1], &client]).map(settle)).await;
        }
        is_over.store(true, SeqCst);
        load.join_all().await;
    }

    async fn a_scan_is_of_one_moment_on_all_nodes() {
        const KEYS: u64 = 8;
        let site = Site::new();
        let nodes: [Silo; 2] = site.nodes(Device::Cpu).await;
        let client = site.client().await;
        // It counts the grains up in the order of their keys, one call after the other.
        let (writer, calls) = (nodes[0].clone(), Arc::new(AtomicU64::new(0)));
        let own = calls.clone();
        let writing = tokio::spawn(async move {
            for key in (0..KEYS).cycle() {
                writer.grain::<Tally>(key).add(1).await.unwrap();
                own.fetch_add(1, SeqCst);
            }
        });
        // A longer copy gives the nodes more time to drift apart.
        let ballast = (KEYS..8000).map(|key| (key, Tally::default()));
        client.load::<Tally>(ballast).await.unwrap();
        let joining = async { site.node(Device::Cpu).await };
        let scanning = async {
            for silo in [&nodes[0], &nodes[1], &client].repeat(15) {
                let before = calls.load(SeqCst);
                until(|| calls.load(SeqCst) > before + KEYS).await;
                let mut all: Vec<_> = silo.scan::<Tally>().await.unwrap().try_collect().await.unwrap();
                all.sort_by_key(|(key, _)| *key);
                assert_eq!(all.len(), 8000);
                let counts = Vec::from_iter(all[..KEYS as usize].iter().map(|(_, tally)| tally.count));
                assert!(counts.is_sorted_by(|a, b| a >= b) && counts[0] <= counts[KEYS as usize - 1] + 1, "{counts:?}");
            }
        };
        let _third = tokio::join!(joining, scanning);
        assert!(!writing.is_finished());
        writing.abort();
    }

    async fn a_scan_that_cannot_reach_a_node_fails_and_lets_the_others_go_on() {
        let site = Site::new();
        let near = site.node(Device::Cpu).await;
        let (cluster, link) = site.behind_proxy().await;
        let nodes = [near, start(Device::Cpu, cluster).await];
        balanced(&nodes).await;
        let all = Vec::from_iter((0..32).map(|key| (key, 1)));
        nodes[0].call_many(Tally::ADD, &all).await.into_result().unwrap();
        for fault in [Link::Stalled, Link::Cut] {
            link.set(fault);
            let error = nodes[0].with_timeout(Duration::from_secs(1)).scan::<Tally>().await.err().unwrap();
            assert!(matches!(error.kind(), CallErrorKind::Unreachable(_)), "{error}");
            assert_eq!(error.outcome(), Outcome::DidNotRun);
            nodes[1].call_many(Tally::ADD, &all).await.into_result().unwrap();
        }
        link.set(Link::Open);
        let all: Vec<_> = nodes[0].scan::<Tally>().await.unwrap().try_collect().await.unwrap();
        assert_eq!(all.iter().map(|(_, tally)| tally.count).sum::<u64>(), 96);
    }
}
