//! A grain that has moved does not pass what it sent from its old node.

use std::time::Duration;

use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use warpgrain::cluster::Cluster;
use warpgrain::{Context, Device, DeviceData, Silo, Turn, grain, resident};
use warpgrain_tests::on_both_devices;
use warpgrain_tests::proxy::Link;

use super::nodes::*;
use super::with_postgres;

async fn node(device: Device, cluster: Cluster) -> Silo {
    builder(device).grain::<Hasty>().resident::<Counter>().cluster(cluster).start().await.unwrap()
}

#[derive(Default, Serialize, Deserialize)]
struct Hasty(Vec<(u64, u64)>);

#[grain]
impl Hasty {
    fn send(&self, round: u64, cx: &Context<Self>) {
        for key in 0..8 {
            let (host, from) = (cx.grain::<Hasty>(key), *cx.key());
            drop(host.one_way().hear(from, 2 * round));
            drop(host.hear(from, 2 * round + 1));
        }
    }

    fn hear(&mut self, from: u64, number: u64) {
        self.0.push((from, number));
    }

    fn heard(&self) -> Vec<(u64, u64)> {
        self.0.clone()
    }
}

with_postgres! {
    async fn a_host_grain_does_not_pass_what_it_sent_without_waiting() {
        const SENDERS: std::ops::Range<u64> = 100..116;
        let site = Site::new();
        let (cluster, proxy) = site.behind_proxy().await;
        let nodes = [node(Device::Cpu, site.cluster().await).await, node(Device::Cpu, cluster).await];
        balanced(&nodes).await;
        let [first, last] = nodes;
        let send = async |round| {
            let sent = join_all(SENDERS.map(|key| last.grain::<Hasty>(key).send(round))).await;
            sent.into_iter().for_each(Result::unwrap);
        };
        send(0).await;
        last.settle().await.unwrap();

        proxy.set(Link::Stalled);
        send(1).await;
        let later = async {
            sleep(Duration::from_millis(1500)).await;
            send(2).await;
        };
        let mended = async {
            sleep(Duration::from_millis(2000)).await;
            proxy.set(Link::Open);
        };
        tokio::join!(first.shutdown(), later, mended).0.unwrap();
        last.settle().await.unwrap();
        for key in 0..8 {
            let mut heard = last.grain::<Hasty>(key).heard().await.unwrap();
            heard.sort_by_key(|it| it.0);
            assert_eq!(heard, Vec::from_iter(SENDERS.flat_map(|from| (0..6).map(move |number| (from, number)))));
        }
    }
}

/// Each of the first 16 sends numbers to each of the next 8.
#[derive(DeviceData, Default)]
struct Counter {
    next: [u32; 16],
    disorder: u32,
    work: u32,
}

#[resident]
impl Counter {
    fn send(&self, first: u32, count: u32, turn: &mut Turn) {
        for number in first..first + count {
            for key in 16..24 {
                turn.send(Counter::HEAR, key, (turn.key(), number));
            }
        }
    }

    fn hear(&mut self, from: u64, number: u32) {
        self.disorder += (self.next[from as usize] != number) as u32;
        self.next[from as usize] += 1;
        for _ in 0..2000 {
            self.work = self.work.wrapping_mul(31).wrapping_add(number);
        }
    }

    fn heard(&self) -> ([u32; 16], u32) {
        (self.next, self.disorder)
    }
}

fn each(numbers: (u32, u32)) -> Vec<(u64, (u32, u32))> {
    Vec::from_iter((0..16).map(|key| (key, numbers)))
}

async fn assert_heard_in_order(silo: &Silo, count: u32) {
    silo.settle().await.unwrap();
    for key in 16..24 {
        assert_eq!(silo.grain::<Counter>(key).heard().await.unwrap(), ([count; 16], 0));
    }
}

on_both_devices! {
    #[ignore = "needs PostgreSQL"]
    async fn a_resident_grain_does_not_pass_its_messages_in_the_old_devices_queues(device: Device) within 180 {
        let site = Site::new();
        let first = node(device, site.cluster().await).await;
        first.call_many(Counter::SEND, &each((0, 100))).await.into_result().unwrap();
        first.pause().await;
        let last = node(Device::Cpu, site.cluster().await).await;
        let later = async {
            sleep(Duration::from_millis(1000)).await;
            last.call_many(Counter::SEND, &each((100, 1))).await.into_result().unwrap();
        };
        let resumed = async {
            sleep(Duration::from_secs(13)).await;
            first.resume();
        };
        tokio::join!(later, resumed);
        let nodes = [first, last];
        balanced(&nodes).await;
        assert_heard_in_order(&nodes[0], 101).await;
    }

    #[ignore = "needs PostgreSQL"]
    async fn a_resident_grain_does_not_pass_its_messages_on_a_slow_link(device: Device) within 180 {
        let site = Site::new();
        let (cluster, proxy) = site.behind_proxy().await;
        let nodes = [node(Device::Cpu, site.cluster().await).await, node(device, cluster).await];
        balanced(&nodes).await;
        let [first, last] = nodes;
        let send = async |number| {
            last.call_many(Counter::SEND, &each((number, 1))).await.into_result().unwrap();
        };
        send(0).await;
        last.settle().await.unwrap();

        proxy.set(Link::Stalled);
        send(1).await;
        let later = async {
            sleep(Duration::from_millis(1500)).await;
            send(2).await;
        };
        let mended = async {
            sleep(Duration::from_secs(6)).await;
            proxy.set(Link::Open);
        };
        tokio::join!(first.shutdown(), later, mended).0.unwrap();
        assert_heard_in_order(&last, 3).await;
    }
}
