//! The reminders of a silo, each a task that sleeps until its date.
//!
//! A reminder's record and its entry here change together, under the lock for its id. Replacing or
//! removing the entry tells the old task to stop, so a turn can set its own reminder again without
//! the tick that called it overwriting that.

use std::any::TypeId;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;

use dashmap::DashMap;
use futures::future::{Either, select};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::oneshot::error::TryRecvError;
use tokio::sync::{Mutex, MutexGuard, Semaphore, oneshot};
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::record::{COLLECTION, Entry, Id};
use super::schedule::Due;
use super::{Callable, ReminderError, Target};
use crate::checkpoint::SHARDS;
use crate::grain::Grain;
use crate::limits::{CHANGES_AT_ONCE, MOST_REMINDERS, REMINDER_RETRY, REMINDERS_AT_ONCE};
use crate::silo::Silo;
use crate::store::{Commit, Expect, StoreError, Timed};
use crate::time::Alarm;

pub(crate) struct Reminders {
    pub(super) targets: Vec<Target>,
    /// By grain and by name.
    pub(super) set: DashMap<Vec<u8>, HashMap<String, Running>>,
    /// Each entry of `set` holds a clone.
    count: Arc<()>,
    /// Those that wait until all are loaded, and a silo that started paused has resumed.
    postponed: parking_lot::Mutex<Option<Vec<Entered>>>,
    locks: Vec<Mutex<()>>,
    hasher: RandomState,
    calling: Semaphore,
}

/// Dropping it stops the reminder's task.
type Running = (oneshot::Sender<()>, Arc<()>);

/// A reminder, and what ends when its entry is replaced or removed.
type Entered = (Id, Entry, oneshot::Receiver<()>);

impl Reminders {
    /// Of several targets of one type, the first counts.
    pub fn new(all: Vec<Target>) -> Arc<Self> {
        let mut targets = Vec::<Target>::new();
        for target in all {
            if targets.iter().all(|known| known.grain != target.grain) {
                targets.push(target);
            }
        }
        let locks = (0..REMINDERS_AT_ONCE).map(|_| Mutex::default()).collect();
        let calling = Semaphore::new(REMINDERS_AT_ONCE);
        let (set, count, postponed, hasher) = Default::default();
        Arc::new(Self { targets, set, count, postponed, locks, hasher, calling })
    }

    /// Starts all stored reminders.
    pub async fn load(self: &Arc<Self>, silo: &Silo) -> Result<(), StoreError> {
        // None ticks yet: its turn could cancel one whose record we have read, and would then start.
        *self.postponed.lock() = Some(Vec::new());
        self.load_shards(silo, 0..2 * SHARDS).await?;
        if !silo.checkpoints().is_paused() {
            self.resume(silo);
        }
        Ok(())
    }

    /// Lets the reminders that were postponed tick.
    pub fn resume(self: &Arc<Self>, silo: &Silo) {
        let postponed = self.postponed.lock().take();
        postponed.into_iter().flatten().for_each(|entered| self.spawn(silo, entered));
    }

    /// Starts the stored reminders of these shards. Those whose method the silo lacks stay in the
    /// store, until they are cancelled or their grain is deleted.
    pub async fn load_shards(
        self: &Arc<Self>,
        silo: &Silo,
        shards: Range<usize>,
    ) -> Result<(), StoreError> {
        let Some(store) = silo.hosts().store() else { return Ok(()) };
        let (mut from, mut unknown) = ((shards.start as u16).to_be_bytes().to_vec(), 0);
        'pages: while let Some(page) = store.page(COLLECTION, &mut from, REMINDERS_AT_ONCE).await? {
            for record in page {
                let Some(id) = Id::decode(&record.key) else {
                    unknown += 1;
                    continue;
                };
                if !shards.contains(&id.shard()) {
                    break 'pages;
                }
                match Entry::decode(&record.value).filter(|it| self.method(&id, it).is_some()) {
                    Some(entry) => self.start(silo, id, entry),
                    None => {
                        unknown += 1;
                        drop(self.enter(id));
                    }
                }
            }
        }
        if unknown > 0 {
            tracing::warn!("{unknown} stored reminders name no method of this silo, and will wait");
        }
        Ok(())
    }

    /// The type `G`, and what the keys of one grain's reminders start with.
    pub(super) fn grain<G: Grain>(
        &self,
        key: &G::Key,
    ) -> Result<(&Target, Vec<u8>), ReminderError> {
        let own = self.targets.iter().find(|it| it.grain == TypeId::of::<G>());
        let found = own.and_then(|own| Some((own, (own.encode)(key)?)));
        let (own, key) = found.ok_or(ReminderError::Unregistered(G::NAME))?;
        self.named(own.is_resident, own.name.as_bytes())
            .ok_or(ReminderError::Ambiguous(G::NAME))?;
        Ok((own, Id::prefix(own.is_resident, &own.name, &key)))
    }

    /// The one type of its kind that is stored under a name.
    fn named(&self, is_resident: bool, name: &[u8]) -> Option<&Target> {
        let fits = |it: &&Target| (it.is_resident, it.name.as_bytes()) == (is_resident, name);
        let mut all = self.targets.iter().filter(fits);
        all.next().filter(|_| all.next().is_none())
    }

    fn method(&self, id: &Id, entry: &Entry) -> Option<&Callable> {
        let target = self.named(id.shard() < SHARDS, id.parts().0)?;
        target.methods.iter().find(|method| method.name == entry.method)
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
            let (_cause, _lock) = (cause, this.lock(&id).await);
            let is_new = || this.set.get(&id.grain).is_none_or(|it| !it.contains_key(&id.name));
            if entry.is_some() && Arc::strong_count(&this.count) > MOST_REMINDERS && is_new() {
                return Err(ReminderError::TooMany(MOST_REMINDERS));
            }
            #[cfg(feature = "cluster")]
            if let Some(term) = term.filter(|term| term.is_over()) {
                return Err(StoreError::Fenced { shard: term.epoch.shard }.into());
            }
            write(&own, &store_of(&own)?, &id, entry.as_ref()).await?;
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
        let grain = self.grain::<G>(key).map(|(_, grain)| grain).unwrap_or_default();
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
        let is_its = |id: &Id| {
            let target = self.named(id.shard() < SHARDS, id.parts().0);
            target.is_some_and(|target| target.grain == TypeId::of::<G>())
        };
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

    async fn lock(&self, id: &Id) -> MutexGuard<'_, ()> {
        self.locks[self.hasher.hash_one(id) as usize % self.locks.len()].lock().await
    }

    /// Gives what ends when the entry is replaced or removed.
    fn enter(&self, id: Id) -> oneshot::Receiver<()> {
        let (current, replaced) = oneshot::channel();
        self.set.entry(id.grain).or_default().insert(id.name, (current, self.count.clone()));
        replaced
    }

    fn remove(&self, id: &Id) {
        self.set.remove_if_mut(&id.grain, |_, names| {
            names.remove(&id.name);
            names.is_empty()
        });
    }

    fn start(self: &Arc<Self>, silo: &Silo, id: Id, entry: Entry) {
        let replaced = self.enter(id.clone());
        match &mut *self.postponed.lock() {
            Some(postponed) => postponed.push((id, entry, replaced)),
            None => self.spawn(silo, (id, entry, replaced)),
        }
    }

    fn spawn(self: &Arc<Self>, silo: &Silo, (id, entry, replaced): Entered) {
        let alarm = silo.hosts().site.time.alarm_by(entry.due.date());
        silo.hosts().spawn(self.clone().run(silo.own(), id, entry, alarm, replaced));
    }

    async fn run(
        self: Arc<Self>,
        silo: Silo,
        id: Id,
        mut entry: Entry,
        mut alarm: Alarm,
        mut replaced: oneshot::Receiver<()>,
    ) {
        let time = &silo.hosts().site.time;
        while let Either::Right((_ringing, _)) = select(&mut replaced, alarm).await {
            if time.now() < entry.due.date() {
                alarm = time.alarm_by(entry.due.date());
                continue;
            }
            // Boxed, because a million of these tasks may be asleep.
            match Box::pin(self.tick(&silo, &id, &entry, &mut replaced)).await {
                Tick::Next(next) => (entry.due, alarm) = (next, time.alarm_by(next.date())),
                Tick::Again => alarm = time.alarm(time.after(REMINDER_RETRY)),
                Tick::Last => return,
            }
        }
    }

    async fn tick(
        &self,
        silo: &Silo,
        id: &Id,
        entry: &Entry,
        replaced: &mut oneshot::Receiver<()>,
    ) -> Tick {
        let (hosts, (grain, key)) = (silo.hosts(), id.parts());
        let report = |kind, outcome| {
            let grain = String::from_utf8_lossy(grain);
            let name = format!("the reminder `{}` of {grain}::{}", id.name, entry.method);
            hosts.site.report(CallError::new(kind, outcome, name));
        };
        let mut is_current = || replaced.try_recv() == Err(TryRecvError::Empty);
        let (_room, _cause) = (self.calling.acquire().await, hosts.site.runtime.cause());
        // It was set while its shard left.
        #[cfg(feature = "cluster")]
        if silo.node().is_some_and(|node| node.term(id.shard()).is_none()) {
            self.remove(id);
            return Tick::Last;
        }
        if !hosts.is_serving() || !is_current() {
            return Tick::Last;
        }
        let method = self.method(id, entry);
        let Some(call) = method.and_then(|it| (it.call)(silo, key, &entry.argument)) else {
            report(CallErrorKind::StaleReminder, Outcome::DidNotRun);
            return Tick::Last;
        };
        let failure = call.await.err();
        let done = failure.as_ref().is_none_or(|error| {
            matches!(error.kind(), CallErrorKind::Panicked(_) | CallErrorKind::Failed(_))
        });
        failure.into_iter().for_each(|error| hosts.site.report_unless_stopping(error));

        let _lock = self.lock(id).await;
        if !is_current() {
            return Tick::Last;
        } else if !done {
            return Tick::Again;
        }
        let next = entry.due.next(hosts.site.time.now());
        let Some(store) = hosts.store() else { return Tick::Last };
        let left = next.map(|due| Entry { due, ..entry.clone() });
        let written = write(silo, &store, id, left.as_ref()).await;
        if let Err(error) = &written {
            report(CallErrorKind::MaybeStored(error.to_string()), Outcome::Ran);
        }
        // A record that may still be there must go with its grain.
        if next.is_none() && written.is_ok() {
            self.remove(id);
        }
        next.map_or(Tick::Last, Tick::Next)
    }
}

/// What follows a tick.
enum Tick {
    Next(Due),
    Again,
    Last,
}

pub(super) fn store_of(silo: &Silo) -> Result<Timed, ReminderError> {
    let hosts = silo.hosts();
    let missing = if hosts.is_serving() { ReminderError::NoStore } else { ReminderError::ShutDown };
    hosts.store().ok_or(missing)
}

#[cfg_attr(not(feature = "cluster"), expect(unused_variables))]
async fn write(
    silo: &Silo,
    store: &Timed,
    id: &Id,
    entry: Option<&Entry>,
) -> Result<(), StoreError> {
    let commit = match entry {
        Some(entry) => Commit::new().put(COLLECTION, &id.encode(), entry.encode(), Expect::Any),
        None => Commit::new().remove(COLLECTION, &id.encode(), Expect::Any),
    };
    #[cfg(feature = "cluster")]
    let commit = super::cluster::fenced(silo, id, commit)?;
    store.commit(commit).await.map(drop)
}

fn refusal<G: Grain>(error: ReminderError) -> CallError {
    CallError::new(CallErrorKind::NotStored(error.to_string()), Outcome::DidNotRun, G::NAME)
}
