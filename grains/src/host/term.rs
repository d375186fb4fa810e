//! A node's hold on one shard, for one epoch.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Holds, Posted};
use crate::durable::outbox::HostType;
use crate::limits::{LARGEST_CARRIED, LEASE_GLANCE};
use crate::store::{Commit, Epoch, Etag, Record, Store, StoreError, Timed, async_trait};
use crate::value::Payload;

pub(crate) struct Term {
    pub epoch: Epoch,
    /// Whether the node took it while all nodes leave. Its last owner has dropped its volatile grains.
    pub is_rescued: bool,
    /// Its commits fail once another node has the shard.
    pub store: Timed,
    /// Each errand in the shard has a clone.
    pub errands: Holds,
    /// Volatile host grains that came with the shard and have had no message, or that leave with it.
    pub carried: Mutex<Carried>,
    /// Volatile host grains whose state could not be written for the next node, each with the cause.
    unmovable: Mutex<HashMap<(&'static str, Vec<u8>), String>>,
    /// The calls that came with the shard, until their senders claim them. Each holds `unclaimed`.
    pub claims: Mutex<HashMap<u64, (Posted, Holds)>>,
    pub unclaimed: Holds,
    /// Held by each host grain that has something to do before the shard's next phase, and by what they have sent
    /// until it has arrived.
    pub busy: Holds,
    /// Held by the task that tries to give a host shard up.
    pub giving: Holds,
    pub tries: AtomicU32,
    /// Lock order: routes, a mailbox, this.
    phase: Mutex<Phase>,
    /// Whether the phase is not `Serving`.
    is_paused: AtomicBool,
    keeps_all: AtomicBool,
    /// Rung when a grain calls a try to give the shard up off.
    pub called_off: Notify,
    ending: Notify,
    is_over: AtomicBool,
    /// Whether the node still has the epoch, and its lease.
    is_leased: Box<dyn Fn() -> bool + Send + Sync>,
}

/// How far a host shard is on its way out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    Serving,
    /// Only urgent messages start their turns.
    Paused,
    /// And a grain that has none deactivates.
    Deactivating,
    /// No turn starts, and no message is admitted.
    Closed,
}

/// States by their type's name and their key.
pub type Carried = HashMap<(String, Vec<u8>), Vec<u8>>;

impl Term {
    pub fn new(
        (store, timeout): (&Timed, Duration),
        is_leased: impl Fn() -> bool + Send + Sync + 'static,
        epoch: Epoch,
        is_rescued: bool,
    ) -> Arc<Self> {
        let fenced = Arc::new(Fenced { store: store.clone(), epoch });
        Arc::new(Self {
            epoch,
            is_rescued,
            store: Timed::new(fenced, timeout),
            errands: Holds::default(),
            carried: Mutex::default(),
            unmovable: Mutex::default(),
            claims: Mutex::default(),
            unclaimed: Holds::default(),
            busy: Holds::default(),
            giving: Holds::default(),
            tries: 0.into(),
            phase: Mutex::new(Phase::Serving),
            is_paused: false.into(),
            keeps_all: false.into(),
            called_off: Notify::new(),
            ending: Notify::new(),
            is_over: false.into(),
            is_leased: Box::new(is_leased),
        })
    }

    pub fn shard(&self) -> usize {
        self.epoch.shard as usize
    }

    pub fn end(&self) {
        self.is_over.store(true, SeqCst);
        self.ending.notify_waiters();
    }

    pub async fn ended(&self) {
        let ending = self.ending.notified();
        if !self.is_over() {
            ending.await;
        }
    }

    pub fn is_over(&self) -> bool {
        self.is_over.load(SeqCst)
    }

    pub fn has_errands(&self) -> bool {
        self.errands.is_held()
    }

    #[inline]
    pub fn is_paused(&self) -> bool {
        self.is_paused.load(SeqCst)
    }

    pub fn phase(&self) -> Phase {
        *self.phase.lock()
    }

    pub fn enter(&self, next: Phase) {
        let mut phase = self.phase.lock();
        *phase = next;
        self.is_paused.store(next != Phase::Serving, SeqCst);
    }

    /// Keeps the shard from closing, unless it has.
    pub fn hold(&self) -> Option<Holds> {
        let phase = self.phase.lock();
        (*phase != Phase::Closed).then(|| self.busy.clone())
    }

    /// Closes a paused shard, unless a grain [holds](Self::hold) it.
    pub fn close_if_free(&self) -> bool {
        let mut phase = self.phase.lock();
        if *phase == Phase::Deactivating && !self.busy.is_held() {
            *phase = Phase::Closed;
        }
        *phase == Phase::Closed
    }

    /// From now on, volatile grains are kept for the next node whatever makes them deactivate.
    pub fn keep_all(&self) {
        self.keeps_all.store(true, SeqCst);
    }

    pub fn keeps_all(&self) -> bool {
        self.keeps_all.load(SeqCst)
    }

    /// The type of each grain that could not be [packed](Self::pack), and the cause.
    pub fn take_unmovable(&self) -> Vec<(&'static str, String)> {
        self.unmovable.lock().drain().map(|((grain, _), why)| (grain, why)).collect()
    }

    /// The keys of a type's volatile grains that the shard has, and that are not active.
    pub fn carried_keys(&self, host: &HostType) -> Vec<Vec<u8>> {
        let carried = self.carried.lock();
        carried.keys().filter(|(name, _)| name == host.name).map(|(_, key)| key.clone()).collect()
    }

    /// Whether a grain of the shard may take a turn. While the lease has lapsed, nobody knows yet.
    pub async fn holds(&self) -> bool {
        while !self.is_over() {
            if self.has_lease() {
                return true;
            }
            tokio::time::sleep(LEASE_GLANCE).await;
        }
        false
    }

    pub fn has_lease(&self) -> bool {
        !self.is_over() && (self.is_leased)()
    }

    /// Takes the state that a volatile grain had on its last node.
    pub fn unpack(&self, host: &HostType, key: Vec<u8>) -> Option<Payload> {
        let state = self.carried.lock().remove(&(host.name.to_owned(), key))?;
        let grain = host.state.and_then(|codec| (codec.decode)(&state));
        if grain.is_none() {
            warpgrain_bridge::throttled!(
                warn,
                "a volatile {} had another type on its last node, and starts anew",
                host.name
            );
        }
        grain
    }

    /// For a grain that could not be [packed](Self::pack): lets the shard serve on, and gives the cause.
    pub fn call_off(&self, host: &HostType, key: Vec<u8>) -> Option<String> {
        let why = self.unmovable.lock().remove(&(host.name, key))?;
        self.enter(Phase::Serving);
        self.called_off.notify_waiters();
        Some(why)
    }

    /// Keeps a volatile grain for the shard's next node.
    pub fn pack(&self, host: &HostType, key: Vec<u8>, grain: &dyn Any) {
        let Some(codec) = host.state else { return };
        let state = (codec.encode)(grain).and_then(|state| match state.len() {
            ..=LARGEST_CARRIED => Ok(state),
            size => Err(format!("it has {size} bytes, and the limit is {LARGEST_CARRIED}")),
        });
        match state {
            Ok(state) => {
                self.unmovable.lock().remove(&(host.name, key.clone()));
                self.carried.lock().insert((host.name.to_owned(), key), state);
            }
            Err(_) if host.may_reset => {}
            Err(why) => drop(self.unmovable.lock().insert((host.name, key), why)),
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
