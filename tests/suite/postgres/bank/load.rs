//! Clients that deposit, read and transfer through all nodes at once.
//!
//! A call starts whether or not earlier ones have ended, so that calls which wait for a dead node
//! do not stop those which would show a second owner.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use tokio::task::{JoinHandle, JoinSet};
use warpgrain_tests::sized;

use super::checker::{Breaches, check};
use super::client::{eventually, post};
use super::history::{COUPLE, FUNDS, History, Order, Recorder, TRADERS, statement};
use super::nodes::Node;

/// How many savers' accounts are in use at a time, and how many powers of 4 a balance holds.
const SAVERS: u64 = 16;
const DEPOSITS_EACH: u64 = 32;

pub struct Load {
    shared: Arc<Shared>,
    clients: JoinHandle<()>,
}

#[derive(Default)]
struct Shared {
    recorder: Recorder,
    /// Each call holds a clone of its node's.
    targets: Mutex<Vec<Arc<SocketAddr>>>,
    answered: AtomicU64,
    ending: AtomicBool,
}

impl Load {
    /// Returns once calls are being answered.
    pub async fn on(nodes: &[&Node]) -> Self {
        for trader in TRADERS {
            let path = format!("/accounts/{trader}/deposit");
            let (status, body) = post(nodes[0].http, &path, &json!({ "amount": FUNDS })).await;
            assert_eq!(status, 200, "{body}");
        }
        let shared = Arc::new(Shared::default());
        let load = Self { clients: tokio::spawn(shared.clone().run()), shared };
        nodes.iter().for_each(|node| load.add(node));
        load.goes_on().await;
        load
    }

    pub fn add(&self, node: &Node) {
        self.shared.targets.lock().unwrap().push(Arc::new(node.http));
    }

    /// Sends no more to a node, and waits for its calls to end, as a load balancer does.
    pub async fn drain(&self, node: &Node) {
        let target =
            self.shared.targets.lock().unwrap().extract_if(.., |it| **it == node.http).next();
        let target = target.expect("a node under load");
        eventually(async || (Arc::strong_count(&target) == 1).then_some(())).await;
    }

    /// Waits until some more calls have been answered.
    pub async fn goes_on(&self) {
        let answered = || self.shared.answered.load(Ordering::Relaxed);
        let wanted = answered() + 40;
        eventually(async || (answered() >= wanted).then_some(())).await;
    }

    /// Waits until each saver's account in use has been read through `node`.
    pub async fn all_answer(&self, node: &Node) {
        let savers = Vec::from_iter((0..SAVERS).map(|saver| format!("saver-0-{saver}")));
        join_all(savers.iter().map(|saver| statement(node.http, saver))).await;
    }

    /// Ends the load, and gives the history as it was then. Panics unless it is sound.
    pub async fn verify(self, node: &Node) -> History {
        self.goes_on().await;
        self.shared.ending.store(true, Ordering::Relaxed);
        self.clients.await.unwrap();

        let seen = self.shared.recorder.0.lock().unwrap().clone();
        let calls = seen.visits.len() + seen.transfers.len();
        println!(
            "{} of {calls} calls failed, such as {:?}",
            seen.failures().len(),
            seen.failures().first()
        );

        let slowest = seen.visits.iter().map(|visit| visit.end - visit.start).max();
        println!("the slowest took {slowest:?}");

        assert_eq!(check(&self.shared.recorder.audit(node.http).await), Breaches::new());
        assert!(seen.couples.iter().any(|reading| reading.given().is_some()));
        seen
    }
}

impl Shared {
    async fn run(self: Arc<Self>) {
        let (mut rng, mut calls) = (fastrand::Rng::with_seed(7), JoinSet::new());
        let (mut deposits, mut orders) = (0, Vec::<Order>::new());
        // The pause between two calls, and the most calls that wait for one node.
        let (pace, in_flight) = sized((25, 60), (1, 600));
        while !self.ending.load(Ordering::Relaxed) {
            tokio::time::sleep(Duration::from_millis(pace)).await;
            let target = rng.choice(&*self.targets.lock().unwrap()).cloned();
            let Some(node) = target.filter(|it| Arc::strong_count(it) < in_flight) else {
                continue;
            };
            let (own, kind) = (self.clone(), rng.u8(..14));
            if kind >= 12 {
                calls.spawn(async move { own.count(own.recorder.read_couple(*node).await, node) });
                continue;
            } else if kind < 7 {
                let saver =
                    format!("saver-{}-{}", deposits / (SAVERS * DEPOSITS_EACH), deposits % SAVERS);
                let amount =
                    if kind < 5 { 1 << (2 * (deposits / SAVERS % DEPOSITS_EACH)) } else { 0 };
                deposits += amount.min(1);
                calls.spawn(async move {
                    own.count(own.recorder.visit(*node, &saver, amount).await, node)
                });
                continue;
            }
            // One transfer in five is a recent one again.
            if kind < 11 || orders.is_empty() {
                let (others, couple) = TRADERS.split_at(TRADERS.len() - COUPLE.len());
                let circle = if kind < 9 { others } else { couple };
                let [from, to] = [(); 2].map(|()| circle[rng.usize(..circle.len())]);
                orders.push(Order {
                    id: format!("t{}", orders.len()),
                    from,
                    to,
                    amount: rng.u64(1..FUNDS),
                });
            }
            let back = if kind < 11 { 0 } else { rng.usize(..orders.len().min(4)) };
            let order = orders[orders.len() - 1 - back].clone();
            calls.spawn(async move {
                own.count(own.recorder.transfer(*node, &order).await.is_some(), node)
            });
        }
        calls.join_all().await;
    }

    /// Ends a call, which lets go of its node.
    fn count(&self, answered: bool, _node: Arc<SocketAddr>) {
        self.answered.fetch_add(answered.into(), Ordering::Relaxed);
    }
}
