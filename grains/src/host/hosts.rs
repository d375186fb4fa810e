//! All the host grains of a silo, from its start to its shutdown.

use std::any::{Any, TypeId};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::AbortHandle;
use warpgrain_bridge::CallErrorKind;

use super::arbiters::Arbiters;
use super::directory::{AnyDirectory, Directory};
use super::grain::HostGrain;
use super::site::Site;
use super::timer::TimerCount;
use crate::durable::host_state::Durable;
use crate::limits::{CUT_OFF_WAIT, Settings};
use crate::store::Timed;

const SERVING: u8 = 0;
/// Only what earlier messages cause is taken, so that work under way can finish.
const DRAINING: u8 = 1;
const CLOSED: u8 = 2;

pub(crate) struct Hosts {
    pub arbiters: Arbiters,
    pub site: Arc<Site>,
    pub settings: Settings,
    /// The silo's own.
    pub timers: TimerCount,
    /// The silo's part in a cluster. Weak, since that holds these grains.
    #[cfg(feature = "cluster")]
    pub node: std::sync::OnceLock<std::sync::Weak<dyn super::Cluster>>,
    #[cfg(feature = "cluster")]
    pub roster: super::guest::Roster,
    pub(super) directories: Vec<(TypeId, Arc<dyn AnyDirectory>)>,
    /// Each activation holds one permit.
    room: Arc<Semaphore>,
    phase: AtomicU8,
    /// Tells the silo's own tasks to end. Each holds a receiver until it has.
    closed: watch::Sender<bool>,
    /// Given up at shutdown, so that the store can be opened again while handles still exist.
    store: Mutex<Option<Timed>>,
}

impl Hosts {
    pub fn new(
        arbiters: Arbiters,
        site: Site,
        settings: Settings,
        directories: Vec<(TypeId, Arc<dyn AnyDirectory>)>,
        store: Option<Timed>,
    ) -> Self {
        let room = Arc::new(Semaphore::new(settings.activations));
        Self {
            site: Arc::new(site),
            arbiters,
            settings,
            timers: TimerCount::default(),
            #[cfg(feature = "cluster")]
            node: Default::default(),
            #[cfg(feature = "cluster")]
            roster: Default::default(),
            directories,
            room,
            phase: AtomicU8::new(SERVING),
            closed: watch::Sender::new(false),
            store: Mutex::new(store),
        }
    }

    /// Whether a message is taken now, if an earlier one has `caused` it or if none has.
    #[inline]
    pub(super) fn takes(&self, caused: bool) -> bool {
        match self.phase.load(Ordering::SeqCst) {
            SERVING => true,
            DRAINING => caused,
            _ => false,
        }
    }

    /// The room for one more activation.
    pub(super) fn permit(&self) -> Result<OwnedSemaphorePermit, CallErrorKind> {
        let limit = self.settings.activations;
        let permit = self.room.clone().try_acquire_owned();
        permit.map_err(|_| CallErrorKind::TooManyActivations { limit })
    }

    /// Waits until no grain is in memory. Permits that come back meanwhile are kept for this wait.
    async fn until_empty(&self) {
        let all = u32::try_from(self.settings.activations).expect("the builder limits it");
        drop(self.room.acquire_many(all).await);
    }

    pub(super) fn directory<G: HostGrain>(
        &self,
    ) -> Option<(&Arc<dyn AnyDirectory>, &Directory<G>)> {
        let (_, erased) = self.directories.iter().find(|(id, _)| *id == TypeId::of::<G>())?;
        Some((erased, (&**erased as &dyn Any).downcast_ref()?))
    }

    pub fn durable<G: HostGrain>(&self) -> Option<Arc<Durable<G>>> {
        self.directory::<G>()?.1.durable.clone()
    }

    /// A copy of a durable grain, from its record.
    pub fn grain_of<G: HostGrain>(
        &self,
        key: &G::Key,
        record: &[u8],
    ) -> Result<G, crate::value::StateError> {
        self.directory::<G>().expect("the start has checked the type").1.grain_of(key, record)
    }

    /// The keys of the grains of a type that are in memory.
    pub fn active_keys<G: HostGrain>(&self) -> Vec<G::Key> {
        let workers = self.directory::<G>().into_iter().flat_map(|(_, it)| &it.workers);
        workers.flatten().map(|entry| entry.key().clone()).collect()
    }

    /// How many grains are in memory, of the types that have this name.
    pub fn active(&self, name: &str) -> usize {
        self.directories.iter().filter(|it| it.1.name() == name).map(|it| it.1.active()).sum()
    }

    /// Whether the silo has the grain type that `grain` identifies.
    pub fn has(&self, grain: TypeId) -> bool {
        self.directories.iter().any(|(id, _)| *id == grain)
    }

    pub fn store(&self) -> Option<Timed> {
        self.store.lock().clone()
    }

    /// Runs a task of the silo's own until it ends, or the host grains have closed.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> AbortHandle {
        let mut closed = self.closed.subscribe();
        let until_closed = async move {
            tokio::select! {
                biased;
                _ = closed.wait_for(|closed| *closed) => {}
                () = task => {}
            }
        };
        self.site.clock.runtime().spawn(until_closed).abort_handle()
    }

    /// Drops every grain as it is, with no hook, as the end of the process would.
    pub async fn halt(&self) {
        self.phase.store(CLOSED, Ordering::SeqCst);
        self.arbiters.stop();
        self.until_empty().await;
    }

    #[inline]
    pub fn is_serving(&self) -> bool {
        self.phase.load(Ordering::Relaxed) == SERVING
    }

    /// Refuses messages from outside, and stops timers.
    pub fn drain(&self) {
        self.phase.fetch_max(DRAINING, Ordering::SeqCst);
    }

    /// Refuses all messages, and waits for the grains to deactivate. Returns how many had to be
    /// cut off at `deadline`.
    pub async fn close(&self, deadline: Instant) -> usize {
        self.phase.store(CLOSED, Ordering::SeqCst);
        self.directories.iter().for_each(|(_, directory)| directory.close());
        let gone = tokio::time::timeout_at(deadline.into(), self.until_empty()).await;
        let left = || self.settings.activations - self.room.available_permits();
        let left = if gone.is_ok() { 0 } else { left() };
        self.arbiters.stop();
        // A thread that a turn blocks cannot drop its grains.
        _ = tokio::time::timeout(CUT_OFF_WAIT, self.until_empty()).await;
        self.closed.send_replace(true);
        self.closed.closed().await;
        let store = self.store.lock().take();
        _ = tokio::task::spawn_blocking(|| drop(store)).await;
        left
    }
}
