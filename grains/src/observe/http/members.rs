//! Keeps in touch with the cluster's other nodes and its database, for the dashboard.
//!
//! The list of members says only who has a lease, and a dead node keeps that for many seconds. So
//! each node is also asked how it is.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::{MissedTickBehavior, interval};

use crate::cluster::{Member, Node};
use crate::observe::status::Status;
use crate::router::Chore;
use crate::silo::Silo;
use crate::time::Deadline;
use crate::value::portable;

/// How often each node is asked, and how long it has to answer: as often as the page asks.
const PERIOD: Duration = Duration::from_secs(1);

/// The database is asked at least once a second, so by now two answers are missing.
const DATABASE_PATIENCE: Duration = Duration::from_secs(3);

/// The latest answers of the database, and of the other nodes by their ids.
#[derive(Default)]
pub struct Answers {
    database: Mutex<Option<Instant>>,
    peers: Mutex<HashMap<u64, Peer>>,
}

#[derive(Clone, Default)]
struct Peer {
    answer: Option<(Status, Instant)>,
    /// Whether the latest question has gone unanswered.
    is_silent: bool,
}

#[derive(Serialize)]
pub struct ClusterRows {
    in_cluster: bool,
    /// The age of the database's last answer, once the next is overdue.
    database_silent_seconds: Option<f64>,
    members: Vec<MemberRow>,
}

#[derive(Serialize)]
struct MemberRow {
    name: String,
    address: String,
    device: String,
    is_self: bool,
    leaving: bool,
    host_shards: usize,
    resident_shards: usize,
    is_silent: bool,
    /// Its last answer, and the age of that.
    status: Option<Status>,
    answer_seconds: Option<f64>,
    /// The `host:port` of its dashboard, if that can be reached from here.
    page: Option<String>,
}

impl Answers {
    /// Ends at once for a silo that runs alone, and otherwise never.
    pub async fn follow(self: Arc<Self>, silo: Silo) {
        let mut ticks = interval(PERIOD);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while !silo.observer().has_started() && silo.node().is_none() {
            ticks.tick().await;
        }
        let Some(node) = silo.node() else { return };
        let database = async {
            loop {
                *self.database.lock() = Some(Instant::now());
                // The sender lives as long as the node.
                _ = node.membership.view().changed().await;
            }
        };
        let peers = async {
            loop {
                let peers = node.peers();
                self.peers.lock().retain(|id, _| peers.contains(id));
                join_all(peers.into_iter().map(|id| self.ask(node, id))).await;
                ticks.tick().await;
            }
        };
        tokio::join!(database, peers);
    }

    async fn ask(&self, node: &Arc<Node>, id: u64) {
        let answer = node.tell(&[id], Chore::Status, Deadline::after(PERIOD)).await;
        let status = answer.only().ok().and_then(portable::from_bytes::<Status>);
        let mut peers = self.peers.lock();
        let peer = peers.entry(id).or_default();
        peer.is_silent = status.is_none();
        if let Some(status) = status {
            peer.answer = Some((status, Instant::now()));
        }
    }

    pub fn rows(&self, silo: &Silo) -> ClusterRows {
        let row = |member: Member| {
            let peer = match member.is_self {
                true => Peer { answer: Some((silo.status(), Instant::now())), is_silent: false },
                false => self.peers.lock().get(&member.id).cloned().unwrap_or_default(),
            };
            let (status, answered) = peer.answer.unzip();
            MemberRow {
                page: status.as_ref().and_then(|it| page(it.dashboard?, &member.address)),
                name: member.name,
                address: member.address,
                device: member.device,
                is_self: member.is_self,
                leaving: member.leaving,
                host_shards: member.host_shards,
                resident_shards: member.resident_shards,
                is_silent: peer.is_silent,
                status,
                answer_seconds: answered.map(|at| at.elapsed().as_secs_f64()),
            }
        };
        let silence = self.database.lock().map(|answered| answered.elapsed());
        let silence = silence.filter(|silence| *silence > DATABASE_PATIENCE);
        ClusterRows {
            in_cluster: silo.node().is_some(),
            database_silent_seconds: silence.map(|silence| silence.as_secs_f64()),
            members: silo.members().into_iter().map(row).collect(),
        }
    }
}

/// Where others find the `dashboard` of a node with this address. None if it listens on the
/// loopback interface of another machine.
fn page(dashboard: SocketAddr, node: &str) -> Option<String> {
    let (host, _) = node.rsplit_once(':')?;
    if dashboard.ip().is_unspecified() {
        return Some(format!("{host}:{}", dashboard.port()));
    }
    let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
    let is_here = ip.map_or(host == "localhost", |ip| ip.is_loopback());
    (is_here || !dashboard.ip().is_loopback()).then(|| dashboard.to_string())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_link_leads_to_the_nodes_own_machine_or_nowhere() {
        for (dashboard, node, page) in [
            ("0.0.0.0:9090", "a.internal:7001", Some("a.internal:9090")),
            ("[::]:9090", "[fd00::7]:7001", Some("[fd00::7]:9090")),
            ("10.1.0.7:9090", "10.0.0.7:7001", Some("10.1.0.7:9090")),
            ("127.0.0.1:9090", "localhost:7001", Some("127.0.0.1:9090")),
            ("127.0.0.1:9090", "10.0.0.7:7001", None),
        ] {
            assert_eq!(super::page(dashboard.parse().unwrap(), node).as_deref(), page);
        }
    }
}
