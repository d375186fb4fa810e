//! The subscriptions that resident turns make and end. They leave the device as outputs.
//!
//! A wish is in force at once. Its record goes with the snapshot that has its turn, and until then a
//! subscription of this silo's stands in for a new one. A volatile grain has no snapshot, so its
//! records are written by themselves.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures::FutureExt;
use futures::future::{OptionFuture, Shared, join};
use tokio::sync::oneshot;
use warpgrain_bridge::resident::Durability;
use warpgrain_bridge::topic::TopicError;
use warpgrain_bridge::{CallError, CallErrorKind, GrainType, Outcome};
use warpgrain_kernels::runtime::Wish;

use super::subscriptions::subscription_record;
use super::{Outbox, Sent, insist};
use crate::directory::{ANY_TYPES, Change, Grains, Id, Interest, Owner, Reach, Subscriber};
use crate::envelope::Kind;
use crate::limits::DELETION_PATIENCE;
use crate::store::{Commit, StoreError};

/// A subscription, if it is to exist.
type Wanted = Option<Arc<Interest>>;

/// The grains of a type that a deletion takes, by their keys.
pub enum Deleted {
    Keys(HashSet<Box<[u8]>>),
    Chosen(Choice),
}

type Choice = Box<dyn Fn(&[u8]) -> bool + Send + Sync>;

#[derive(Default)]
pub struct Unstored {
    /// Those that no snapshot has yet, by the number of the first that may.
    unsealed: BTreeMap<(u64, Id), Wanted>,
    /// The last for each subscription, with that number, until it is stored.
    last: HashMap<Id, (u64, Wanted)>,
    /// Those whose turns have been undone, until the store has said how they stand.
    undone: HashSet<Id>,
    /// Ends once all silos know of all wishes so far.
    known: Option<Shared<oneshot::Receiver<()>>>,
}

impl Outbox {
    /// Puts an output's wishes in force. Dropping it then lets their turns' replies go.
    pub(super) fn grant(self: &Arc<Self>, output: Sent) {
        let (mut unstored, mut changed) = (self.wishes.lock(), Vec::new());
        for (key, wish) in output.batch.iter() {
            let wished = self.read_wish(key, wish).and_then(|(interest, is_wanted)| {
                if is_wanted {
                    self.directory.check_room()?;
                }
                Ok(self.wish(&mut unstored, output.snapshot, interest, is_wanted))
            });
            match wished {
                Ok(id) => changed.extend(id),
                Err(error) => output.cause.fail(CallError::new(
                    CallErrorKind::Topic(error),
                    Outcome::Ran,
                    "a turn's subscription",
                )),
            }
        }
        if !changed.is_empty() {
            let (outbox, (done, known)) = (self.clone(), oneshot::channel());
            let earlier = unstored.known.replace(known.shared());
            self.spawn(async move {
                // Each reply that waits for this has a deadline of its own.
                while !outbox.make_known(&changed).await {}
                drop(output);
                OptionFuture::from(earlier).await;
                drop(done);
            });
        }
    }

    /// Waits until all silos know of what turns have subscribed so far, and their deletions are done.
    pub async fn until_wishes_known(self: &Arc<Self>) {
        if self.runtime.has_wishes() {
            self.take_outputs();
            let known = OptionFuture::from(self.wishes.lock().known.clone());
            join(known, self.runtime.wishes_granted(DELETION_PATIENCE)).await;
        }
    }

    /// Runs a deletion of resident grains, and ends their subscriptions. They end first, since a publish would bring
    /// a grain back. What turns subscribe meanwhile is ended by the closure that `delete` runs as it deletes.
    pub async fn delete<T, F: Future<Output = Result<T, CallError>>>(
        self: &Arc<Self>,
        grain: GrainType,
        deleted: Deleted,
        delete: impl FnOnce(Box<dyn FnOnce() + Send>) -> F,
    ) -> Result<T, CallError> {
        let unknown = || {
            let why = "a node has not confirmed the end of the subscriptions".to_owned();
            CallError::new(CallErrorKind::Unreachable(why), Outcome::MayHaveRun, grain.name)
        };
        if !self.make_known(&self.end_subscriptions(grain, &deleted)).await {
            return Err(unknown());
        }
        let (outbox, (done, known)) = (self.clone(), oneshot::channel());
        let first = move || {
            let may_have_more = outbox.receivers.program.wishes.is_some();
            let ended =
                if may_have_more { outbox.end_subscriptions(grain, &deleted) } else { Vec::new() };
            if !ended.is_empty() {
                outbox.clone().spawn(async move { _ = done.send(outbox.make_known(&ended).await) });
            }
        };
        let result = delete(Box::new(first)).await?;
        if known.await == Ok(false) { Err(unknown()) } else { Ok(result) }
    }

    /// Ends the deleted grains' subscriptions, and gives their ids.
    pub fn end_subscriptions(self: &Arc<Self>, grain: GrainType, deleted: &Deleted) -> Vec<Id> {
        self.take_outputs();
        let (mut unstored, snapshot) = (self.wishes.lock(), self.runtime.next_snapshot());
        let name = self.receivers.resident_name(grain);
        let is_deleted = |key: &[u8]| match deleted {
            Deleted::Keys(keys) => keys.contains(key),
            Deleted::Chosen(chosen) => chosen(key),
        };
        let new = unstored.last.values().filter_map(|(_, wanted)| wanted.clone());
        let mut all = Vec::from_iter(new.filter(|it| {
            it.grain().is_some_and(|(_, grain, key)| grain == name && is_deleted(key))
        }));
        let stored = |key: &[u8]| self.directory.stored_for(Kind::Resident, name, key);
        match deleted {
            Deleted::Keys(keys) => all.extend(keys.iter().flat_map(|key| stored(key))),
            Deleted::Chosen(chosen) => {
                let keys = self.directory.keys_of(Kind::Resident, name);
                all.extend(keys.iter().filter(|key| chosen(key)).flat_map(|key| stored(key)));
            }
        }
        let end =
            |interest| self.wish(&mut unstored, snapshot, Arc::unwrap_or_clone(interest), false);
        all.into_iter().filter_map(end).collect()
    }

    /// Whether any grain has subscribed itself.
    pub fn has_subscriptions_of_grains(self: &Arc<Self>) -> bool {
        self.take_outputs();
        let unstored = self.wishes.lock();
        !unstored.last.is_empty() || self.directory.has_any_stored_for_grains()
    }

    fn read_wish(&self, key: &[u8], wish: &[u8]) -> Result<(Interest, bool), TopicError> {
        let Some((topic, method, is_wanted)) = Wish::read(wish, &self.receivers.program) else {
            return Err(TopicError::Unfit(
                "it names no topic and method of the program".to_owned(),
            ));
        };
        let (key, method) = (
            &key[..self.receivers.program.grain_of(method).grain.key.size],
            self.receivers.resident(method),
        );
        let grains = Grains {
            address: method.address.clone(),
            durability: method.durability,
            reach: Reach::One(key.into()),
        };
        let topic = self.directory.handlers_topics[topic].name.clone();
        Ok((
            Interest::lasting(
                topic,
                ANY_TYPES,
                Subscriber::Grains(grains),
                self.directory.next_number(),
            ),
            is_wanted,
        ))
    }

    /// Gives the subscription's id, unless nothing changes.
    fn wish(
        &self,
        unstored: &mut Unstored,
        snapshot: u64,
        interest: Interest,
        is_wanted: bool,
    ) -> Option<Id> {
        let id = interest.record_id().expect("one grain's has a record");
        let exists = match unstored.last.get(&id) {
            Some((_, wanted)) => wanted.is_some(),
            None => self.directory.get(Owner::Store, id).is_some(),
        };
        if !unstored.undone.remove(&id) && exists == is_wanted {
            return None;
        }
        let durability =
            interest.grains().and_then(|it| self.receivers.at(&it.address)).map(|it| it.durability);
        let wanted = is_wanted.then(|| Arc::new(interest));
        if durability.is_none_or(|it| it == Durability::Volatile) {
            self.directory.apply(Owner::ThisSilo, &[Change::Stored(id, wanted.clone())]);
            self.remember_subscription(id, wanted);
        } else {
            self.directory.apply(
                Owner::ThisSilo,
                &[
                    Change::Own(id, wanted.clone()),
                    Change::Stored(id, None),
                    Change::Outdated(id, true),
                ],
            );
            // A deletion and a turn draw their numbers apart.
            let snapshot = unstored.last.get(&id).map_or(snapshot, |last| snapshot.max(last.0));
            unstored.unsealed.insert((snapshot, id), wanted.clone());
            unstored.last.insert(id, (snapshot, wanted));
        }
        Some(id)
    }

    /// Whether all silos have confirmed the changes in time.
    pub async fn make_known(self: &Arc<Self>, changed: &[Id]) -> bool {
        if changed.is_empty() {
            return true;
        }
        if let Err(error) = self.store_memory().await {
            warpgrain_bridge::throttled!(warn, "a subscription is not stored yet: {error}");
        }
        OptionFuture::from(self.peers().map(|peers| peers.tell_of(changed))).await != Some(false)
    }

    /// Adds the records that go with a snapshot. Gives what [`Self::wishes_stored`] needs.
    pub(super) fn seal_wishes(
        &self,
        snapshot: u64,
        commit: Commit,
    ) -> (Commit, BTreeMap<Id, Wanted>) {
        let mut unstored = self.wishes.lock();
        let due = unstored.unsealed.extract_if(..(snapshot + 1, [0; 2]), |_, _| true);
        let mut sealed = BTreeMap::new();
        sealed.extend(due.map(|((_, id), wanted)| (id, wanted)));
        (
            sealed
                .iter()
                .fold(commit, |commit, (id, it)| subscription_record(commit, *id, it.as_deref())),
            sealed,
        )
    }

    /// Ends the stand-ins of those that no later wish has replaced.
    pub(super) fn wishes_stored(&self, sealed: BTreeMap<Id, Wanted>) {
        let (mut unstored, mut changed) = (self.wishes.lock(), Vec::new());
        for (id, wanted) in sealed {
            let is_last = |(snapshot, last): &(u64, Wanted)| {
                *last == wanted && !unstored.unsealed.contains_key(&(*snapshot, id))
            };
            if unstored.last.get(&id).is_some_and(is_last) {
                unstored.last.remove(&id);
                self.directory.apply(Owner::ThisSilo, &Change::caught_up(id, wanted));
                changed.push(id);
            }
        }
        drop(unstored);
        if let Some(peers) = self.peers().filter(|_| !changed.is_empty()) {
            drop(peers.tell_of(&changed));
        }
    }

    /// For grains that go back to what is stored: so do their subscriptions, soon.
    pub(super) fn undo_wishes(self: &Arc<Self>) {
        let (Unstored { unsealed, last, undone, .. }, outbox) =
            (&mut *self.wishes.lock(), self.clone());
        unsealed.clear();
        undone.extend(last.drain().map(|(id, _)| id));
        self.spawn(async move { insist(|| outbox.recall_undone()).await });
    }

    /// Takes the undone subscriptions back to what the store has.
    pub async fn recall_undone(&self) -> Result<(), StoreError> {
        let undone = self.wishes.lock().undone.clone();
        for id in undone {
            let stored = self.try_read_subscription(id).await?.map(Arc::new);
            let mut unstored = self.wishes.lock();
            if unstored.undone.remove(&id) {
                self.directory.apply(Owner::ThisSilo, &Change::caught_up(id, stored));
                drop(unstored);
                drop(self.peers().map(|peers| peers.tell_of(&[id])));
            }
        }
        Ok(())
    }
}
