//! Reads stored reminders: at a silo's start, with a shard, and when some that were left are due soon.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::Reminders;
use super::book::{Book, Left, is_near};
use super::record::Entry;
use crate::format::reminder::{COLLECTION, Id};
use crate::limits::{REMINDER_RETRY, REMINDERS_AT_ONCE, SCAN_PAGE};
use crate::silo::Silo;
use crate::store::{StoreError, Timed};
use crate::time::{Ringing, to_nanos};

impl Reminders {
    /// Until they are loaded, a grain that is deleted looks for its reminders in the store. A lone silo's do not tick before.
    pub fn expect_stored(&self, is_alone: bool) {
        self.update(|desk| {
            desk.book.set_unread(0..self.shards.len());
            desk.is_postponed = is_alone;
        });
    }

    /// Starts all stored reminders.
    pub async fn load(self: &Arc<Self>, silo: &Silo) -> Result<(), StoreError> {
        if let Some(store) = silo.hosts().store()
            && !store.scan(COLLECTION, &[], 1).await?.is_empty()
        {
            self.take_over(silo, &store).await?;
        }
        self.update(|desk| desk.book.set_unread(0..0));
        if !silo.checkpoints().is_paused() {
            self.resume();
        }
        Ok(())
    }

    /// Lets the reminders that were postponed tick.
    pub fn resume(&self) {
        self.update(|desk| desk.is_postponed = false);
    }

    /// Starts the stored reminders of these shards. Those whose method the silo lacks stay in the
    /// store, until they are cancelled or their grain is deleted.
    pub async fn load_shards(
        self: &Arc<Self>,
        silo: &Silo,
        shards: Range<usize>,
    ) -> Result<(), StoreError> {
        let Some(store) = silo.hosts().store() else { return Ok(()) };
        self.dispatch(silo);
        let releases =
            self.read(|book| Vec::from_iter(shards.clone().map(|it| book.releases_of(it))));
        let unknown =
            self.read_shards(silo, &store, (shards, &releases), REMINDERS_AT_ONCE).await?;
        if unknown > 0 {
            tracing::warn!("{unknown} stored reminders name no method of this silo, and will wait");
        }
        Ok(())
    }

    /// Brings the reminders of these shards that are due soon into memory. Each comes with its count of releases.
    pub(super) async fn read_again(
        self: Arc<Self>,
        silo: Silo,
        shards: Vec<(usize, u64)>,
        _ringing: Option<Ringing>,
    ) {
        let hosts = silo.hosts();
        let Some(store) = hosts.store().filter(|_| hosts.is_serving()) else { return };
        if self.is_fenced(&store).await {
            return warpgrain_bridge::throttled!(warn, "{}", super::ReminderError::TakenOver);
        }
        for (shard, releases) in shards {
            let page = self.read(|book| book.expected_in(shard) + 1);
            let page = page.clamp(SCAN_PAGE, REMINDERS_AT_ONCE);
            if let Err(error) =
                self.read_shards(&silo, &store, (shard..shard + 1, &[releases]), page).await
            {
                warpgrain_bridge::throttled!(warn, "reminders may be late: {error}");
                let date = to_nanos(hosts.site.time.now() + REMINDER_RETRY);
                self.update(|desk| {
                    if desk.book.releases_of(shard) == releases {
                        desk.book.read_again(shard, date);
                    }
                });
            }
        }
    }

    /// Gives how many reminders name no method. It leaves out a shard that has had more `releases` since.
    async fn read_shards(
        &self,
        silo: &Silo,
        store: &Timed,
        (shards, releases): (Range<usize>, &[u64]),
        page_size: usize,
    ) -> Result<usize, StoreError> {
        let mut no_changes = Vec::new();
        for shard in &self.shards[shards.clone()] {
            no_changes.push(shard.write().await);
        }
        let is_ours =
            |book: &Book, shard: usize| book.releases_of(shard) == releases[shard - shards.start];
        let (mut from, mut unknown) = ((shards.start as u16).to_be_bytes().to_vec(), 0);
        let (mut left, mut has_more) = (HashMap::<usize, Left>::new(), true);
        while has_more && let Some(page) = store.page(COLLECTION, &mut from, page_size).await? {
            let now = to_nanos(silo.hosts().site.time.now());
            self.update(|desk| {
                for record in page {
                    let Some(id) = Id::decode(&record.key) else {
                        unknown += 1;
                        continue;
                    };
                    has_more = shards.contains(&id.shard());
                    if !has_more {
                        break;
                    } else if !is_ours(&desk.book, id.shard()) || desk.book.is_kept(&record.key) {
                        continue;
                    }
                    let is_known = |entry: &Entry| self.targets.method(&id, entry).is_some();
                    match Entry::decode(&record.value).filter(is_known) {
                        Some(entry) if is_near(entry.due.at, now) => {
                            desk.book.keep(&id, &entry, entry.due.at, false);
                        }
                        entry => {
                            unknown += usize::from(entry.is_none());
                            let (hash, date) =
                                (desk.book.hash_of(&id.grain), entry.map(|it| it.due.at));
                            left.entry(id.shard()).or_default().add(hash, date);
                        }
                    }
                }
            });
        }
        self.update(|desk| {
            for shard in shards.clone() {
                if is_ours(&desk.book, shard) {
                    desk.book.set_left(shard, left.remove(&shard).unwrap_or_default());
                }
            }
        });
        Ok(unknown)
    }
}
