//! A node's hold on one shard, for one epoch.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::cluster::Node;
use crate::cluster::limits::TICK;
use crate::cluster::membership::View;
use crate::host::{Guest, HostType, Payload};
use crate::store::{Commit, Epoch, Etag, Record, Store, StoreError, Timed, async_trait};

pub(crate) struct Term {
    pub epoch: Epoch,
    /// Its commits fail once another node has the shard.
    pub store: Timed,
    /// Each errand in the shard has a clone.
    pub errands: Arc<()>,
    /// Volatile host grains that came with the shard and have had no message, or that leave with it.
    pub(super) carried: Mutex<Carried>,
    /// The host grains that have been called while the shard drains, by their [ids](Guest::id).
    pub called: Mutex<HashMap<usize, Guest>>,
    /// Whether the shard is closed in order to be given up.
    pub(super) is_closing: AtomicBool,
    pub(super) is_moving: AtomicBool,
    is_over: AtomicBool,
    views: watch::Receiver<Arc<View>>,
}

/// States by their type's name and their key.
pub(super) type Carried = HashMap<(String, Vec<u8>), Vec<u8>>;

impl Term {
    pub(super) fn new(node: &Node, epoch: Epoch) -> Arc<Self> {
        let fenced = Arc::new(Fenced { store: node.store.clone(), epoch });
        Arc::new(Self {
            epoch,
            store: Timed::new(fenced, node.hosts.settings.timeout),
            errands: Arc::default(),
            carried: Mutex::default(),
            called: Mutex::default(),
            is_closing: false.into(),
            is_moving: false.into(),
            is_over: false.into(),
            views: node.membership.view(),
        })
    }

    pub fn shard(&self) -> usize {
        self.epoch.shard as usize
    }

    pub fn end(&self) {
        self.is_over.store(true, SeqCst);
    }

    pub fn is_over(&self) -> bool {
        self.is_over.load(SeqCst)
    }

    pub fn is_busy(&self) -> bool {
        Arc::strong_count(&self.errands) > 1
    }

    /// Whether a grain of the shard may take a turn. While the lease has lapsed, nobody knows yet.
    pub async fn holds(&self) -> bool {
        while !self.is_over() {
            if self.has_lease() {
                return true;
            }
            tokio::time::sleep(TICK).await;
        }
        false
    }

    /// Waits while the shard is closing, since a tick would keep it from falling quiet.
    pub async fn lets_tick(&self) {
        while self.is_closing.load(SeqCst) {
            tokio::time::sleep(TICK).await;
        }
    }

    pub fn has_lease(&self) -> bool {
        let view = self.views.borrow();
        let slot = view.slots[self.shard()];
        !self.is_over()
            && (slot.owner, slot.epoch) == (view.me, self.epoch.number)
            && view.serve_until.is_some_and(|until| Instant::now() < until)
    }

    /// Takes the state that a volatile grain had on its last node.
    pub fn unpack(&self, host: &HostType, key: Vec<u8>) -> Option<Payload> {
        let state = self.carried.lock().remove(&(host.name.to_owned(), key))?;
        let grain = host.state.and_then(|codec| (codec.decode)(&state));
        if grain.is_none() {
            tracing::warn!(
                "a volatile {} had another type on its last node, and starts anew",
                host.name
            );
        }
        grain
    }

    /// Keeps a volatile grain that has deactivated, if that is because its shard moves.
    pub fn pack(&self, host: &HostType, key: Vec<u8>, grain: &dyn Any) {
        let Some(codec) = host.state.filter(|_| self.is_moving.load(SeqCst)) else { return };
        match (codec.encode)(grain) {
            Ok(state) => drop(self.carried.lock().insert((host.name.to_owned(), key), state)),
            Err(why) => {
                tracing::warn!("a volatile {} cannot move, and will start anew: {why}", host.name)
            }
        }
    }
}

/// A store whose every commit is tied to an epoch.
struct Fenced {
    store: Timed,
    epoch: Epoch,
}

#[async_trait]
impl Store for Fenced {
    async fn read(&self, collection: &str, key: &[u8]) -> Result<Option<Record>, StoreError> {
        self.store.read(collection, key).await
    }

    async fn scan(
        &self,
        collection: &str,
        from: &[u8],
        limit: usize,
    ) -> Result<Vec<Record>, StoreError> {
        self.store.scan(collection, from, limit).await
    }

    async fn commit(&self, commit: Commit) -> Result<Etag, StoreError> {
        self.store.commit(commit.during(self.epoch)).await
    }

    async fn claim(&self, shard: u32) -> Result<Epoch, StoreError> {
        self.store.claim(shard).await
    }
}
