//! Brings stored reminders back, at a silo's start or with a shard.

use std::ops::Range;
use std::sync::Arc;

use super::Reminders;
use super::record::{COLLECTION, Entry, Id};
use crate::limits::REMINDERS_AT_ONCE;
use crate::silo::Silo;
use crate::store::StoreError;

impl Reminders {
    /// Starts all stored reminders.
    pub async fn load(self: &Arc<Self>, silo: &Silo) -> Result<(), StoreError> {
        // None ticks yet: its turn could cancel one whose record we have read, and would then start.
        *self.postponed.lock() = Some(Vec::new());
        if let Some(store) = silo.hosts().store()
            && !store.scan(COLLECTION, &[], 1).await?.is_empty()
        {
            self.take_over(silo, &store).await?;
        }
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
                let is_known = |entry: &Entry| self.targets.method(&id, entry).is_some();
                match Entry::decode(&record.value).filter(is_known) {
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
}
