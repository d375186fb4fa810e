//! Subscriptions in the store: those that turns have made, and those of the last run.
//!
//! The last run's are *remembered*. They serve stored messages, ticks and what those cause, which may
//! all run before the program has subscribed again.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use foldhash::{HashMap, HashSet};

use super::limits::PAGE_RECORDS;
use super::{Outbox, insist};
use crate::directory::{Change, Id, Interest, Owner};
use crate::envelope::Kind;
use crate::store::{Commit, Etag, Expect, StoreError};
use crate::value::portable;

pub const SUBSCRIPTIONS: &str = "warpgrain.subscriptions";
const FORMAT: u8 = 1;

#[derive(Default)]
pub struct Subscriptions {
    /// How often each record's subscription has been made in this run.
    own: HashMap<Id, usize>,
    /// The tags of the remembered ones' records.
    remembered: HashMap<Id, Etag>,
    /// The patterns whose remembered ones are about to end.
    forgetting: HashSet<Arc<str>>,
    /// Whether anything has run that they serve.
    pub has_recovered_traffic: bool,
    /// The types whose records stay in the store, and are not in force.
    retired: Vec<(Kind, String)>,
}

/// How often the store's subscriptions have been in doubt, and how often that was when they were last read.
#[derive(Default)]
pub struct Recall {
    doubts: AtomicU64,
    read_at: tokio::sync::Mutex<Option<u64>>,
    /// That number again, for those who cannot wait for the lock.
    cleared: AtomicU64,
}

fn key_of(id: Id) -> Vec<u8> {
    id.map(u64::to_le_bytes).concat()
}

/// Adds the write that stores a subscription, or removes it.
pub fn subscription_record(commit: Commit, id: Id, interest: Option<&Interest>) -> Commit {
    match interest {
        Some(it) => {
            commit.put(SUBSCRIPTIONS, &key_of(id), portable::to_bytes(&(FORMAT, it)), Expect::Any)
        }
        None => commit.remove(SUBSCRIPTIONS, &key_of(id), Expect::Any),
    }
}

pub(super) fn decode_subscription(value: &[u8]) -> Result<(Id, Interest), StoreError> {
    let read =
        portable::from_bytes::<(u8, Interest)>(value).filter(|(format, _)| *format == FORMAT);
    let read = read.and_then(|(_, interest)| Some((interest.record_id()?, interest)));
    read.ok_or_else(|| StoreError::Damaged("a stored subscription cannot be read".into()))
}

impl Outbox {
    /// Whether a subscription would take over from a remembered one that the device may be using.
    pub fn takes_over(&self, pattern: &str) -> bool {
        self.subscriptions.lock().has_recovered_traffic && self.directory.remembers(pattern)
    }

    /// Whether work that no caller has started must still be served by remembered subscriptions.
    pub fn serves_last_run(&self) -> bool {
        let all = &mut *self.subscriptions.lock();
        all.has_recovered_traffic |= !all.remembered.is_empty();
        !all.remembered.is_empty()
    }

    /// Comes before the store's subscriptions are read.
    pub fn note_retired(&self, types: Vec<(Kind, String)>) {
        self.subscriptions.lock().retired = types;
    }

    pub fn note_tick(&self) {
        self.subscriptions.lock().has_recovered_traffic = true;
    }

    /// Stores a subscription of this run for the next.
    pub fn note_subscribed(self: &Arc<Self>, interest: &Arc<Interest>) {
        let Some(id) = self.has_store().then(|| interest.record_id()).flatten() else { return };
        let all = &mut *self.subscriptions.lock();
        *all.own.entry(id).or_default() += 1;
        self.remember_subscription(id, Some(interest.clone()));
        if all.remembered.remove(&id).is_some() {
            self.directory.apply(Owner::LastRun, &[Change::Own(id, None)]);
        }
        if self.directory.remembers(&interest.pattern)
            && all.forgetting.insert(interest.pattern.clone())
            && all.forgetting.len() == 1
        {
            self.spawn(self.clone().forget_after_backlog());
        }
    }

    pub fn note_unsubscribed(&self, interest: &Interest) {
        let Some(id) = self.has_store().then(|| interest.record_id()).flatten() else { return };
        let all = &mut *self.subscriptions.lock();
        let count = all.own.get_mut(&id).expect("it was subscribed");
        *count -= 1;
        if *count == 0 {
            all.own.remove(&id);
            self.remember_subscription(id, None);
        }
    }

    /// Once the program has subscribed to a pattern, that pattern's other remembered subscriptions serve
    /// only what is under way.
    async fn forget_after_backlog(self: Arc<Self>) {
        let patterns = std::mem::take(&mut self.subscriptions.lock().forgetting);
        while self.runtime.drained(crate::limits::LONGEST_WAIT).await.is_err() {
            tokio::time::sleep(super::RETRY_PAUSE).await;
        }
        self.forget_remembered(|interest| patterns.contains(&interest.pattern)).await;
    }

    /// For a run that ends well: the next one is to remember only what this one has subscribed.
    pub async fn forget_last_run(&self) {
        self.forget_remembered(|_| true).await;
    }

    async fn forget_remembered(&self, is_chosen: impl Fn(&Interest) -> bool) {
        let chosen = self
            .directory
            .all_of(|owner| owner == Owner::LastRun)
            .into_iter()
            .filter(|it| is_chosen(&it.1));
        let forgotten = Vec::from_iter(chosen.filter_map(|(id, _)| {
            let etag = self.subscriptions.lock().remembered.remove(&id)?;
            self.directory.apply(Owner::LastRun, &[Change::Own(id, None)]);
            Some((id, etag))
        }));
        let Ok(store) = self.store() else { return };
        for some in forgotten.chunks(PAGE_RECORDS) {
            // A record that has been written again is a live subscription's.
            let removal = |&(id, etag): &(Id, Etag)| {
                Commit::new().remove(SUBSCRIPTIONS, &key_of(id), Expect::Etag(etag))
            };
            // One that stays serves a run longer, and loses nothing.
            futures::future::join_all(some.iter().map(|it| store.commit(removal(it)))).await;
        }
    }

    /// Waits until the store says whether it has a subscription.
    pub async fn read_subscription(&self, id: Id) -> Option<Interest> {
        insist(|| self.try_read_subscription(id)).await
    }

    pub(super) async fn try_read_subscription(
        &self,
        id: Id,
    ) -> Result<Option<Interest>, StoreError> {
        let record = self.store()?.read(SUBSCRIPTIONS, &key_of(id)).await?;
        Ok(record.and_then(|it| decode_subscription(&it.value).ok()).map(|(_, interest)| interest))
    }

    /// Reads the store's subscriptions soon, since another node may have changed them unnoticed.
    #[cfg(feature = "cluster")]
    pub fn doubt_subscriptions(self: &Arc<Self>) {
        self.recall.doubts.fetch_add(1, SeqCst);
        self.spawn(self.clone().until_recalled());
    }

    /// Ends once that reading is done.
    #[cfg(feature = "cluster")]
    pub async fn until_recalled(self: Arc<Self>) {
        insist(|| self.recall_subscriptions()).await
    }

    /// Whether that reading is still to come.
    #[cfg(feature = "cluster")]
    pub fn doubts_subscriptions(&self) -> bool {
        self.recall.cleared.load(SeqCst) < self.recall.doubts.load(SeqCst) && self.has_store()
    }

    /// Reads the store's subscriptions, unless the directory is known to have them.
    pub async fn recall_subscriptions(self: &Arc<Self>) -> Result<(), StoreError> {
        let Ok(store) = self.store() else { return Ok(()) };
        let needed = self.recall.doubts.load(SeqCst);
        let mut read_at = self.recall.read_at.lock().await;
        if read_at.is_some_and(|doubts| doubts >= needed) {
            return Ok(());
        }
        let doubts = self.recall.doubts.load(SeqCst);
        self.directory.begin_reading();
        self.store_memory().await?;
        let retired = self.subscriptions.lock().retired.clone();
        let (mut from, mut lasting, mut remembered) =
            (Vec::new(), HashMap::default(), HashMap::default());
        while let Some(page) = store.page(SUBSCRIPTIONS, &mut from, PAGE_RECORDS).await? {
            for record in page {
                let (id, interest) = decode_subscription(&record.value)?;
                let address = &interest.grains().expect("only grains have records").address;
                if retired
                    .iter()
                    .any(|(kind, name)| (*kind, name) == (address.kind, &address.grain))
                {
                    continue;
                }
                let has_kind =
                    || self.receivers.all().any(|method| method.address.kind == address.kind);
                if interest.is_lasting {
                    lasting.insert(id, Arc::new(interest));
                } else if self.receivers.at(address).is_some()
                    || (self.is_in_cluster() && !has_kind())
                {
                    remembered.insert(id, (Arc::new(interest), record.etag));
                }
            }
        }
        self.directory.replace(Owner::Store, lasting);
        for (_, live) in
            self.directory.all_of(|owner| !matches!(owner, Owner::Store | Owner::LastRun))
        {
            live.record_id().and_then(|id| remembered.remove(&id));
        }
        let all = &mut *self.subscriptions.lock();
        remembered.retain(|id, _| !all.own.contains_key(id));
        all.remembered = remembered.iter().map(|(id, it)| (*id, it.1)).collect();
        self.directory
            .replace(Owner::LastRun, remembered.into_iter().map(|(id, it)| (id, it.0)).collect());
        *read_at = Some(doubts);
        self.recall.cleared.store(doubts, SeqCst);
        Ok(())
    }
}
