//! Silos, nodes and waits for these tests.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use warpgrain::{Device, Resident, ResidentOptions, Silo, SiloBuilder};

/// How long something may take that a working silo does at once, on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Small enough for the emulator's memory.
const CAPACITY: usize = 1 << 13;

pub fn builder(device: Device) -> SiloBuilder {
    small(Silo::builder(), device)
}

pub fn small(silo: SiloBuilder, device: Device) -> SiloBuilder {
    silo.device(device).threads(2).queue_bytes(1 << 20).step_bytes(1 << 20)
}

pub fn volatile<G: Resident>() -> ResidentOptions<G> {
    ResidentOptions::volatile().capacity(CAPACITY)
}

pub fn checkpointed<G: Resident>() -> ResidentOptions<G> {
    ResidentOptions::checkpointed().capacity(CAPACITY)
}

pub fn durable<G: Resident>() -> ResidentOptions<G> {
    ResidentOptions::durable().capacity(CAPACITY)
}

pub async fn all<G: Resident>(silo: &Silo) -> BTreeMap<G::Key, G> {
    silo.scan::<G>().await.unwrap().try_collect().await.unwrap()
}

/// Whether `holds` came true within `limit`.
pub async fn comes_true(limit: Duration, mut holds: impl AsyncFnMut() -> bool) -> bool {
    let start = Instant::now();
    while !holds().await {
        if start.elapsed() > limit {
            return false;
        }
        sleep(Duration::from_millis(5)).await;
    }
    true
}

/// Makes host grains' turns slow until the test has seen enough. Clones share it.
#[derive(Clone, Default)]
pub struct Brake(Arc<watch::Sender<bool>>);

impl Brake {
    pub async fn delay(&self, milliseconds: u64) {
        let (mut released, delay) = (self.0.subscribe(), Duration::from_millis(milliseconds));
        _ = timeout(delay, released.wait_for(|&it| it)).await;
    }

    pub fn release(&self) {
        self.0.send_replace(true);
    }
}

/// Nodes in one process. A test that uses them is in a module named `postgres`.
pub mod nodes {
    use std::time::Duration;

    use warpgrain::Silo;
    use warpgrain::cluster::{Cluster, Member};
    use warpgrain::store::PostgresStore;

    use super::{PATIENCE, comes_true};

    /// A node's settings. Its lease outlasts any pause of a loaded machine.
    pub async fn cluster(url: &str) -> Cluster {
        let cluster = Cluster::new(PostgresStore::connect(url).await.unwrap()).insecure();
        cluster.listen(([127, 0, 0, 1], 0).into()).lease(Duration::from_secs(20))
    }

    /// Waits until `node` sees `count` nodes, with even shares of one kind of shards.
    pub async fn shared_out(node: &Silo, count: usize, shards: fn(&Member) -> usize) {
        let is_even = async || {
            let shares = Vec::from_iter(node.members().iter().map(shards));
            let is_whole = shares.len() == count && shares.iter().sum::<usize>() == 256;
            is_whole && shares.iter().all(|&share| share >= 256 / count)
        };
        assert!(comes_true(2 * PATIENCE, is_even).await, "{:#?}", node.members());
    }
}
