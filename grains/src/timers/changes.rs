//! Changes to a silo's reminders.
//!
//! A reminder's record and its place in the book change together, under the lock for its id. A tick
//! that finds its reminder replaced or removed writes nothing, so a turn can set its own reminder
//! again without the tick that called it overwriting that.

use std::any::TypeId;
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Once};

use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{Mutex, MutexGuard, Notify, OnceCell, RwLock};
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::book::Book;
use super::dispatch::Desk;
use super::record::Entry;
use super::{ReminderError, Targets};
use crate::format::SHARDS;
use crate::format::reminder::{COLLECTION, Id};
use crate::grain::Grain;
use crate::limits::{CHANGES_AT_ONCE, MOST_REMINDERS, REMINDERS_AT_ONCE, SCAN_PAGE};
use crate::silo::Silo;
use crate::store::{Commit, Epoch, Expect, StoreError, Timed};
use crate::time::to_nanos;

pub(crate) struct Reminders {
    pub(super) targets: Targets,
    pub(super) desk: parking_lot::Mutex<Desk>,
    /// Whether the book has any, to be read without its lock.
    pub(super) has_any: AtomicBool,
    pub(super) dispatching: Once,
    /// Told when shards have gone to another node.
    pub(super) released: Notify,
    /// The two steps by which a lone silo takes the store's reminders over.
    pub(super) epoch: OnceCell<Epoch>,
    pub(super) loaded: OnceCell<()>,
    /// Each is shared by the changes to a shard, and exclusive while that is read. Lock order: `locks`,
    /// `shards`, `desk`.
    pub(super) shards: Vec<RwLock<()>>,
    locks: Vec<Mutex<()>>,
    hasher: RandomState,
}

impl Reminders {
    pub fn new(targets: Targets) -> Arc<Self> {
        let locks = (0..REMINDERS_AT_ONCE).map(|_| Mutex::default()).collect();
        let shards = (0..2 * SHARDS).map(|_| RwLock::default()).collect();
        let (desk, has_any, released, epoch, loaded, hasher) = Default::default();
        let dispatching = Once::new();
        Arc::new(Self {
            targets,
            desk,
            has_any,
            dispatching,
            released,
            epoch,
            loaded,
            shards,
            locks,
            hasher,
        })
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
            let (_cause, store) = (cause, store_of(&own)?);
            let is_alone = true;
            #[cfg(feature = "cluster")]
            let is_alone = is_alone && own.node().is_none();
            // The lock is asked for first, so that changes keep their order.
            let _lock = this.lock(&id).await;
            if is_alone {
                this.take_over(&own, &store).await?;
            }
            if entry.is_some() && this.read(Book::count) >= MOST_REMINDERS {
                let stale = this.read(Book::stale_shards);
                this.clone().read_again(own.same_sender(), stale, None).await;
            }
            let _not_read = this.shards[id.shard()].read().await;
            let releases = this.read(|book| book.releases_of(id.shard()));
            #[cfg(feature = "cluster")]
            if let Some(term) = term.filter(|term| term.is_over()) {
                return Err(StoreError::Fenced { shard: term.epoch.shard }.into());
            }
            if entry.is_some()
                && this.read(Book::count) >= MOST_REMINDERS
                && store.read(COLLECTION, &id.encode()).await?.is_none()
            {
                return Err(ReminderError::TooMany(MOST_REMINDERS));
            }
            if entry.is_some() {
                own.outbox().store_memory().await?;
            }
            match write(&own, &store, &id, entry.as_ref()).await {
                Err(StoreError::Fenced { .. }) if is_alone => return Err(ReminderError::TakenOver),
                Err(error @ StoreError::Uncertain(_)) if entry.is_some() => {
                    this.update(|desk| desk.book.doubt(&id));
                    return Err(error.into());
                }
                written => written?,
            }
            this.dispatch(&own);
            let now = to_nanos(own.hosts().site.time.now());
            this.update(|desk| {
                // If the shard has gone meanwhile, whoever reads it next finds the record.
                if desk.book.releases_of(id.shard()) == releases {
                    desk.book.set(&id, entry.as_ref(), now);
                }
            });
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
        self.forget_at(silo, self.targets.grain::<G>(key).ok().map(|it| it.1))
    }

    /// Whether the resident grain whose key has these bytes may have any.
    pub fn has_resident(&self, grain: TypeId, key: &[u8]) -> bool {
        self.has_any.load(SeqCst)
            && self.targets.get(grain).is_some_and(|target| {
                let grain = Id::prefix(true, &target.name, key);
                self.read(|book| {
                    book.may_have_left(&grain) || book.kept_of(&grain).next().is_some()
                })
            })
    }

    /// Removes all the reminders of a resident grain, by the bytes of its key.
    pub async fn forget_resident(
        self: &Arc<Self>,
        silo: &Silo,
        grain: TypeId,
        key: &[u8],
    ) -> Result<(), ReminderError> {
        let Some(target) = self.targets.get(grain) else { return Ok(()) };
        self.forget_at(silo, Some(Id::prefix(true, &target.name, key))).await
    }

    /// Removes the reminders whose keys start with `grain`.
    fn forget_at(
        self: &Arc<Self>,
        silo: &Silo,
        grain: Option<Vec<u8>>,
    ) -> impl Future<Output = Result<(), ReminderError>> + Send + use<> {
        let (mut ids, mut left) = (Vec::new(), None);
        if let Some(grain) = grain.filter(|_| self.has_any.load(SeqCst)) {
            self.read(|book| {
                ids.extend(book.kept_of(&grain).map(|kept| kept.id()));
                left = book.may_have_left(&grain).then_some(grain);
            });
        }
        let (this, silo) = (self.clone(), silo.same_sender());
        async move {
            if let Some(grain) = left {
                ids.extend(stored(&silo, grain, |id, _| Some(id)).await?);
                ids.sort_unstable_by(|a, b| a.name.cmp(&b.name));
                ids.dedup();
            }
            for id in ids {
                this.change_here(&silo, id, None).await?;
            }
            Ok(())
        }
    }

    /// Removes the reminders of all grains of a type.
    pub async fn forget_all<G: Grain>(self: &Arc<Self>, silo: &Silo) -> Result<(), CallError> {
        let is_its = |id: &Id| self.targets.of(id).is_some_and(|it| it.grain == TypeId::of::<G>());
        let may_have_any = self.has_any.load(SeqCst);
        #[cfg(feature = "cluster")]
        let may_have_any = may_have_any || silo.node().is_some();
        if !may_have_any {
            return Ok(());
        }
        let mut ids = stored(silo, Vec::new(), |id, _| Some(id)).await.map_err(refusal::<G>)?;
        self.read(|book| ids.extend(book.kept_of(&[]).map(|kept| kept.id())));
        let ids = HashSet::<Id>::from_iter(ids.into_iter().filter(is_its));
        let removals = stream::iter(ids).map(|id| self.change(silo, id, None));
        removals.buffer_unordered(CHANGES_AT_ONCE).try_collect().await.map_err(refusal::<G>)
    }

    pub(super) async fn lock(&self, id: &Id) -> MutexGuard<'_, ()> {
        self.locks[self.hasher.hash_one(id) as usize % self.locks.len()].lock().await
    }
}

/// What `read` makes of each stored reminder whose key starts with `prefix`, and of its record's value.
pub(super) async fn stored<T: Send + 'static>(
    silo: &Silo,
    prefix: Vec<u8>,
    read: fn(Id, &[u8]) -> Option<T>,
) -> Result<Vec<T>, ReminderError> {
    let (store, size) =
        (store_of(silo)?, if prefix.is_empty() { REMINDERS_AT_ONCE } else { SCAN_PAGE });
    let list = async move {
        let (mut from, mut all) = (prefix.clone(), Vec::new());
        while from.starts_with(&prefix)
            && let Some(page) = store.page(COLLECTION, &mut from, size).await?
        {
            let own = page.iter().filter(|record| record.key.starts_with(&prefix));
            all.extend(own.filter_map(|record| read(Id::decode(&record.key)?, &record.value)));
        }
        Ok(all)
    };
    silo.hosts().site.clock.run(list).await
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
