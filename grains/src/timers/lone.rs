//! Outside a cluster one silo at a time has a store's reminders, or a tick could count twice.
//!
//! A silo takes them over when it finds some at start, or first changes one. It begins an epoch, and
//! ties its ticks and its changes to that, so it never waits for the silo before it.

use std::sync::Arc;

use super::Reminders;
use super::mark::TICKS;
use super::record::Entry;
use crate::format::SHARDS;
use crate::format::reminder::{COLLECTION, Id};
use crate::silo::Silo;
use crate::store::{Commit, Expect, StoreError, Timed};

/// A host shard, so that a cluster which starts on the store ends the epoch too.
const SHARD: u32 = 2 * SHARDS as u32 - 1;

impl Reminders {
    /// Takes all stored reminders over and starts them, unless the silo has done so.
    pub(super) async fn take_over(
        self: &Arc<Self>,
        silo: &Silo,
        store: &Timed,
    ) -> Result<(), StoreError> {
        let take = async || {
            self.epoch.get_or_try_init(|| store.claim(SHARD)).await?;
            self.load_shards(silo, 0..2 * SHARDS).await
        };
        self.loaded.get_or_try_init(take).await.map(drop)
    }

    /// Ties a commit to the epoch of a lone silo.
    pub(super) fn tie(&self, commit: Commit) -> Commit {
        self.epoch.get().into_iter().fold(commit, |commit, epoch| commit.during(*epoch))
    }

    /// Whether another silo has taken over. Only a commit can tell, so this makes one only after a
    /// tick that failed, or if the reminder's record is not as this silo left it.
    pub(super) async fn is_ousted(
        &self,
        store: &Timed,
        id: &Id,
        entry: &Entry,
        has_failed: bool,
    ) -> bool {
        let is_changed = async || {
            let read = store.read(COLLECTION, &id.encode()).await;
            read.is_ok_and(|record| record.is_none_or(|it| it.value != entry.encode()))
        };
        self.epoch.initialized()
            && (has_failed || is_changed().await)
            && self.is_fenced(store).await
    }

    /// Whether the store refuses a lone silo's epoch.
    pub(super) async fn is_fenced(&self, store: &Timed) -> bool {
        let probe = self.tie(Commit::new().remove(TICKS, &[], Expect::Any));
        self.epoch.initialized()
            && matches!(store.commit(probe).await, Err(StoreError::Fenced { .. }))
    }
}
