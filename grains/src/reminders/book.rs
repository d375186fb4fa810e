//! The reminders of a silo, each a task that sleeps until its date.
//!
//! A reminder's record and its entry here change together, under the lock for its id. Replacing or
//! removing the entry tells the old task to stop, so a turn can set its own reminder again without
//! the tick that called it overwriting that.

use std::any::TypeId;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use dashmap::DashMap;
use futures::future::{Either, select};
use tokio::sync::oneshot::error::TryRecvError;
use tokio::sync::{Mutex, MutexGuard, Semaphore, oneshot};
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::schedule::Due;
use super::{Remindable, ReminderError, Schedule, Target};
use crate::limits::{MOST_REMINDERS, REMINDER_RETRY, REMINDERS_AT_ONCE};
use crate::silo::Silo;
use crate::store::{Commit, Expect, StoreError, Timed};
use crate::time::Alarm;

const COLLECTION: &str = "warpgrain.reminders";

/// A target's place in the list, and the grain's key.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Id(usize, Vec<u8>);

pub(crate) struct Reminders {
    targets: Vec<Target>,
    /// Dropping a sender stops its task.
    set: DashMap<Id, oneshot::Sender<()>>,
    locks: Vec<Mutex<()>>,
    hasher: RandomState,
    calling: Semaphore,
}

impl Reminders {
    pub fn new(targets: Vec<Target>) -> Arc<Self> {
        let locks = (0..REMINDERS_AT_ONCE).map(|_| Mutex::default()).collect();
        let calling = Semaphore::new(REMINDERS_AT_ONCE);
        Arc::new(Self { targets, set: DashMap::new(), locks, hasher: RandomState::new(), calling })
    }

    /// Starts the stored reminders. Those whose method the silo lacks stay in the store.
    pub async fn load(self: &Arc<Self>, silo: &Silo) -> Result<(), StoreError> {
        let Some(store) = silo.hosts().store() else { return Ok(()) };
        let prefixes: Vec<_> = self.targets.iter().map(Target::prefix).collect();
        let mut unknown = 0;
        let mut from = Vec::new();
        while let Some(page) = store.page(COLLECTION, &mut from, REMINDERS_AT_ONCE).await? {
            for record in page {
                let id = prefixes.iter().enumerate().find_map(|(target, prefix)| {
                    Some(Id(target, record.key.strip_prefix(&**prefix)?.to_vec()))
                });
                match (id.filter(|id| !self.is_ambiguous(id.0)), Due::from_bytes(&record.value)) {
                    (Some(id), Some(due)) => self.start(silo, id, due),
                    _ => unknown += 1,
                }
            }
        }
        if unknown > 0 {
            tracing::warn!("{unknown} stored reminders name no method of this silo, and will wait");
        }
        Ok(())
    }

    pub fn id<T: Remindable>(&self, method: T, key: &T::Key) -> Result<Id, ReminderError> {
        let (grain, name, index) = method.identity();
        let target = self.targets.iter().position(|it| it.grain == grain && it.index == index);
        match target.ok_or(ReminderError::Unregistered(name))? {
            target if self.is_ambiguous(target) => Err(ReminderError::Ambiguous(name)),
            target => Ok(Id(target, T::key_bytes(key))),
        }
    }

    fn is_ambiguous(&self, target: usize) -> bool {
        let Target { grain, name, method, .. } = &self.targets[target];
        self.targets.iter().any(|it| (it.name, it.method) == (name, method) && it.grain != *grain)
    }

    /// Sets a reminder, or with no schedule removes it. Once begun, this goes on to its end.
    pub async fn change(
        self: &Arc<Self>,
        silo: &Silo,
        id: Id,
        schedule: Option<Schedule>,
    ) -> Result<(), ReminderError> {
        let site = &silo.hosts().site;
        let due = schedule.map(|schedule| schedule.starting(site.time.now()));
        let (this, own, cause) = (self.clone(), silo.own(), site.runtime.cause());
        let change = site.clock.run(async move {
            let (_cause, _lock) = (cause, this.lock(&id).await);
            if due.is_some() && !this.set.contains_key(&id) && this.set.len() >= MOST_REMINDERS {
                return Err(ReminderError::TooMany(MOST_REMINDERS));
            }
            let missing = if own.hosts().is_serving() {
                ReminderError::NoStore
            } else {
                ReminderError::ShutDown
            };
            this.write(&own.hosts().store().ok_or(missing)?, &id, due).await?;
            match due {
                Some(due) => this.start(&own, id.clone(), due),
                None => drop(this.set.remove(&id)),
            }
            Ok(())
        });
        change.await
    }

    /// Removes all the reminders of one grain.
    pub async fn forget(
        self: &Arc<Self>,
        silo: &Silo,
        grain: TypeId,
        key: Vec<u8>,
    ) -> Result<(), ReminderError> {
        for target in (0..self.targets.len()).filter(|&target| self.targets[target].grain == grain)
        {
            let id = Id(target, key.clone());
            if self.set.contains_key(&id) {
                self.change(silo, id, None).await?;
            }
        }
        Ok(())
    }

    async fn lock(&self, id: &Id) -> MutexGuard<'_, ()> {
        self.locks[self.hasher.hash_one(id) as usize % self.locks.len()].lock().await
    }

    async fn write(&self, store: &Timed, id: &Id, due: Option<Due>) -> Result<(), StoreError> {
        let key = [self.targets[id.0].prefix(), id.1.clone()].concat();
        let commit = match due {
            Some(due) => Commit::new().put(COLLECTION, &key, due.to_bytes(), Expect::Any),
            None => Commit::new().remove(COLLECTION, &key, Expect::Any),
        };
        store.commit(commit).await.map(drop)
    }

    fn start(self: &Arc<Self>, silo: &Silo, id: Id, due: Due) {
        let (current, replaced) = oneshot::channel();
        self.set.insert(id.clone(), current);
        let alarm = silo.hosts().site.time.alarm_by(due.date());
        silo.hosts().spawn(self.clone().run(silo.own(), id, due, alarm, replaced));
    }

    async fn run(
        self: Arc<Self>,
        silo: Silo,
        id: Id,
        mut due: Due,
        mut alarm: Alarm,
        mut replaced: oneshot::Receiver<()>,
    ) {
        let time = &silo.hosts().site.time;
        while let Either::Right((_ringing, _)) = select(&mut replaced, alarm).await {
            if time.now() < due.date() {
                alarm = time.alarm_by(due.date());
                continue;
            }
            // Boxed, because a million of these tasks may be asleep.
            match Box::pin(self.tick(&silo, &id, due, &mut replaced)).await {
                Tick::Next(next) => (due, alarm) = (next, time.alarm_by(next.date())),
                Tick::Again => alarm = time.alarm(time.after(REMINDER_RETRY)),
                Tick::Last => return,
            }
        }
    }

    async fn tick(
        &self,
        silo: &Silo,
        id: &Id,
        due: Due,
        replaced: &mut oneshot::Receiver<()>,
    ) -> Tick {
        let (hosts, target) = (silo.hosts(), &self.targets[id.0]);
        let mut is_current = || replaced.try_recv() == Err(TryRecvError::Empty);
        let (_room, _cause) = (self.calling.acquire().await, hosts.site.runtime.cause());
        if !hosts.is_serving() || !is_current() {
            return Tick::Last;
        }
        let Some(call) = (target.call)(silo, &id.1) else {
            tracing::warn!("a stored reminder of {} has a key of another type", target.name);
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
        let next = due.next(hosts.site.time.now());
        let Some(store) = hosts.store() else { return Tick::Last };
        if let Err(error) = self.write(&store, id, next).await {
            let name = format!("the reminder of {}::{}", target.name, target.method);
            let kind = CallErrorKind::MaybeStored(error.to_string());
            hosts.site.report(CallError::new(kind, Outcome::Ran, name));
        }
        if next.is_none() {
            self.set.remove(id);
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
