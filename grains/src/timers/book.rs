//! The reminders that a silo has, and changes to them.
//!
//! A reminder's record and its entry here change together, under the lock for its id. Replacing or
//! removing the entry tells the old task to stop, so a turn can set its own reminder again without
//! the tick that called it overwriting that.

use std::any::TypeId;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use dashmap::DashMap;
use futures::future::OptionFuture;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{Mutex, MutexGuard, OnceCell, Semaphore, oneshot};
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::record::{COLLECTION, Entry, Id};
use super::{ReminderError, Targets};
use crate::grain::Grain;
use crate::limits::{CHANGES_AT_ONCE, MOST_REMINDERS, REMINDERS_AT_ONCE, REMINDERS_OF_A_GRAIN};
use crate::silo::Silo;
use crate::store::{Commit, Epoch, Expect, StoreError, Timed};

pub(crate) struct Reminders {
    pub(super) targets: Targets,
    /// By grain and by name.
    pub(super) set: DashMap<Vec<u8>, HashMap<String, Running>>,
    /// Each entry of `set` holds a clone.
    count: Arc<()>,
    /// Those that wait until all are loaded, and a silo that started paused has resumed.
    pub(super) postponed: parking_lot::Mutex<Option<Vec<Entered>>>,
    /// The two steps by which a lone silo takes the store's reminders over.
    pub(super) epoch: OnceCell<Epoch>,
    pub(super) loaded: OnceCell<()>,
    locks: Vec<Mutex<()>>,
    hasher: RandomState,
    /// Each tick holds a permit while it starts.
    calling: Semaphore,
}

/// Dropping it stops the reminder's task.
pub(super) struct Running {
    _current: oneshot::Sender<()>,
    _count: Arc<()>,
    /// Its grain's share of `calling`.
    share: Arc<Semaphore>,
}

/// A reminder, and what ends when its entry is replaced or removed.
pub(super) type Entered = (Id, Entry, oneshot::Receiver<()>);

impl Reminders {
    pub fn new(targets: Targets) -> Arc<Self> {
        let locks = (0..REMINDERS_AT_ONCE).map(|_| Mutex::default()).collect();
        let calling = Semaphore::new(REMINDERS_AT_ONCE);
        let (set, count, postponed, epoch, loaded, hasher) = Default::default();
        Arc::new(Self { targets, set, count, postponed, epoch, loaded, locks, hasher, calling })
    }

    /// Sets a reminder, or with no entry removes it. Once begun, this goes on to its end.
    pub(super) async fn change(
        self: &Arc<Self>,
        silo: &Silo,
        id: Id,
        entry: Option<Entry>,
    ) -> Result<(), ReminderError> {
        // A turn's change to its own shard neither waits for a move, nor passes to a later owner.
        #[cfg(feature = "cluster")]
        if let Some(via) = silo.via().filter(|_| silo.hosts().term_of_turn(id.shard()).is_none()) {
            return super::cluster::tell_owner(via, &id, entry).await;
        }
        self.change_here(silo, id, entry).await
    }

    pub(super) async fn change_here(
        self: &Arc<Self>,
        silo: &Silo,
        id: Id,
        entry: Option<Entry>,
    ) -> Result<(), ReminderError> {
        let site = &silo.hosts().site;
        let (this, own, cause) = (self.clone(), silo.own(), site.runtime.cause());
        #[cfg(feature = "cluster")]
        let term = silo.hosts().term_of_turn(id.shard());
        let change = site.clock.run(async move {
            if entry.is_some() {
                // Or the end of the grain's last life could take this one with it.
                own.runtime().deletions_done().await;
            }
            let (_cause, _lock) = (cause, this.lock(&id).await);
            let is_new = || this.set.get(&id.grain).is_none_or(|it| !it.contains_key(&id.name));
            if entry.is_some() && Arc::strong_count(&this.count) > MOST_REMINDERS && is_new() {
                return Err(ReminderError::TooMany(MOST_REMINDERS));
            }
            #[cfg(feature = "cluster")]
            if let Some(term) = term.filter(|term| term.is_over()) {
                return Err(StoreError::Fenced { shard: term.epoch.shard }.into());
            }
            let store = store_of(&own)?;
            let is_alone = true;
            #[cfg(feature = "cluster")]
            let is_alone = is_alone && own.node().is_none();
            if is_alone {
                this.take_over(&own, &store).await?;
            }
            if entry.is_some() {
                own.outbox().store_memory().await?;
            }
            match write(&own, &store, &id, entry.as_ref()).await {
                Err(StoreError::Fenced { .. }) if is_alone => return Err(ReminderError::TakenOver),
                written => written?,
            }
            match entry {
                Some(entry) => this.start(&own, id, entry),
                None => this.remove(&id),
            }
            Ok(())
        });
        change.await
    }

    /// Removes all the reminders of one grain.
    pub fn forget<G: Grain>(
        self: &Arc<Self>,
        silo: &Silo,
        key: &G::Key,
    ) -> impl Future<Output = Result<(), ReminderError>> + Send + use<G> {
        self.forget_at(silo, self.targets.grain::<G>(key).map(|it| it.1).unwrap_or_default())
    }

    /// Whether the resident grain whose key has these bytes has any.
    pub fn has_resident(&self, grain: TypeId, key: &[u8]) -> bool {
        Arc::strong_count(&self.count) > 1
            && self
                .targets
                .get(grain)
                .is_some_and(|target| self.set.contains_key(&Id::prefix(true, &target.name, key)))
    }

    /// Removes all the reminders of a resident grain, by the bytes of its key.
    pub async fn forget_resident(
        self: &Arc<Self>,
        silo: &Silo,
        grain: TypeId,
        key: &[u8],
    ) -> Result<(), ReminderError> {
        let Some(target) = self.targets.get(grain) else { return Ok(()) };
        self.forget_at(silo, Id::prefix(true, &target.name, key)).await
    }

    /// Removes the reminders whose keys start with `grain`.
    pub(super) fn forget_at(
        self: &Arc<Self>,
        silo: &Silo,
        grain: Vec<u8>,
    ) -> impl Future<Output = Result<(), ReminderError>> + Send + use<> {
        let names = self.set.get(&grain).map(|names| Vec::from_iter(names.keys().cloned()));
        let (this, silo) = (self.clone(), silo.same_sender());
        async move {
            for name in names.unwrap_or_default() {
                this.change_here(&silo, Id { grain: grain.clone(), name }, None).await?;
            }
            Ok(())
        }
    }

    /// Removes the reminders of all grains of a type.
    pub async fn forget_all<G: Grain>(self: &Arc<Self>, silo: &Silo) -> Result<(), CallError> {
        let is_its = |id: &Id| self.targets.of(id).is_some_and(|it| it.grain == TypeId::of::<G>());
        let mut ids = Vec::new();
        for entry in &self.set {
            let id = |name: &String| Id { grain: entry.key().clone(), name: name.clone() };
            ids.extend(entry.keys().map(id).filter(is_its));
        }
        #[cfg(feature = "cluster")]
        if silo.node().is_some() {
            ids = super::cluster::stored_ids(silo).await.map_err(refusal::<G>)?;
            ids.retain(is_its);
        }
        let removals = stream::iter(ids).map(|id| self.change(silo, id, None));
        removals.buffer_unordered(CHANGES_AT_ONCE).try_collect().await.map_err(refusal::<G>)
    }

    pub(super) async fn lock(&self, id: &Id) -> MutexGuard<'_, ()> {
        self.locks[self.hasher.hash_one(id) as usize % self.locks.len()].lock().await
    }

    /// Gives what ends when the entry is replaced or removed.
    pub(super) fn enter(&self, id: Id) -> oneshot::Receiver<()> {
        let (current, replaced) = oneshot::channel();
        let mut names = self.set.entry(id.grain).or_default();
        let share = names.values().next().map(|sibling| sibling.share.clone());
        let share = share.unwrap_or_else(|| Arc::new(Semaphore::new(REMINDERS_OF_A_GRAIN)));
        names.insert(id.name, Running { _current: current, _count: self.count.clone(), share });
        replaced
    }

    /// Waits for room to start a tick. A grain's many ticks queue for its share first, so that
    /// other grains' do not queue behind them.
    pub(super) async fn room(&self, id: &Id) -> impl Sized + use<'_> {
        let share = self.set.get(&id.grain).and_then(|it| Some(it.get(&id.name)?.share.clone()));
        let own = OptionFuture::from(share.map(Semaphore::acquire_owned)).await;
        (own, self.calling.acquire().await)
    }

    pub(super) fn remove(&self, id: &Id) {
        self.set.remove_if_mut(&id.grain, |_, names| {
            names.remove(&id.name);
            names.is_empty()
        });
    }

    pub(super) fn start(self: &Arc<Self>, silo: &Silo, id: Id, entry: Entry) {
        let replaced = self.enter(id.clone());
        match &mut *self.postponed.lock() {
            Some(postponed) => postponed.push((id, entry, replaced)),
            None => self.spawn(silo, (id, entry, replaced)),
        }
    }
}

pub(super) fn store_of(silo: &Silo) -> Result<Timed, ReminderError> {
    let hosts = silo.hosts();
    let missing = if hosts.is_serving() { ReminderError::NoStore } else { ReminderError::ShutDown };
    hosts.store().ok_or(missing)
}

pub(super) async fn write(
    silo: &Silo,
    store: &Timed,
    id: &Id,
    entry: Option<&Entry>,
) -> Result<(), StoreError> {
    let commit = match entry {
        Some(entry) => Commit::new().put(COLLECTION, &id.encode(), entry.encode(), Expect::Any),
        None => Commit::new().remove(COLLECTION, &id.encode(), Expect::Any),
    };
    let commit = silo.reminders().tie(commit.remove(super::mark::TICKS, &id.encode(), Expect::Any));
    #[cfg(feature = "cluster")]
    let commit = super::cluster::fenced(silo, id, commit)?;
    store.commit(commit).await.map(drop)
}

fn refusal<G: Grain>(error: ReminderError) -> CallError {
    CallError::new(CallErrorKind::NotStored(error.to_string()), Outcome::DidNotRun, G::NAME)
}
