//! Stores subscriptions and tables for the next run: soon after they change, and before any commit
//! that leaves work for that run.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Outbox;
use super::limits::{JOBS_AT_ONCE, MEMORY_PERIOD};
use super::subscriptions::subscription_record;
use super::tables::{TableRows, write_table};
use crate::directory::{Id, Interest};
use crate::store::{Commit, StoreError};

#[derive(Default)]
pub struct Memory {
    changes: Mutex<Changes>,
    /// How many changes have been made, and how many of them are stored.
    made: AtomicUsize,
    stored: AtomicUsize,
    writing: tokio::sync::Mutex<()>,
    changed: Notify,
}

/// Only the last of each.
#[derive(Clone, Default)]
struct Changes {
    subscriptions: HashMap<Id, Option<Arc<Interest>>>,
    tables: HashMap<&'static str, Arc<TableRows>>,
}

impl Outbox {
    pub fn remember_subscription(&self, id: Id, interest: Option<Arc<Interest>>) {
        self.remember(|changes| drop(changes.subscriptions.insert(id, interest)));
    }

    pub fn remember_table(&self, rows: TableRows) {
        self.remember(|changes| drop(changes.tables.insert(rows.name, Arc::new(rows))));
    }

    fn remember(&self, change: impl FnOnce(&mut Changes)) {
        if self.has_store() {
            change(&mut self.memory.changes.lock());
            self.memory.made.fetch_add(1, SeqCst);
            self.memory.changed.notify_one();
        }
    }

    pub(super) async fn keep_remembering(self: Arc<Self>) {
        loop {
            self.memory.changed.notified().await;
            tokio::time::sleep(MEMORY_PERIOD).await;
            super::insist(|| self.store_memory()).await;
        }
    }

    /// Ends once the store has every change so far.
    pub async fn store_memory(self: &Arc<Self>) -> Result<(), StoreError> {
        if self.memory.stored.load(SeqCst) >= self.memory.made.load(SeqCst) {
            return Ok(());
        }
        // The lock is never held on a grain's thread, which another grain may block while it waits for this.
        let outbox = self.clone();
        self.clock.run(async move { outbox.write_memory().await }).await
    }

    async fn write_memory(&self) -> Result<(), StoreError> {
        let memory = &self.memory;
        let _alone = memory.writing.lock().await;
        let made = memory.made.load(SeqCst);
        // They stay noted until they are stored.
        let Changes { subscriptions, tables } = memory.changes.lock().clone();
        // Whatever became of this write, the commit that waits for it has not been made.
        let certain = |error: StoreError| match error {
            StoreError::Uncertain(why) => StoreError::Unavailable(why),
            other => other,
        };
        for some in Vec::from_iter(&subscriptions).chunks(JOBS_AT_ONCE) {
            let commit = some.iter().fold(Commit::new(), |commit, (id, it)| {
                subscription_record(commit, **id, it.as_deref())
            });
            self.store()?.commit(commit).await.map_err(certain)?;
        }
        for rows in tables.values() {
            write_table(&self.store()?, rows).await.map_err(certain)?;
        }
        let changes = &mut *memory.changes.lock();
        changes.subscriptions.retain(|key, value| subscriptions.get(key) != Some(value));
        changes
            .tables
            .retain(|name, rows| tables.get(name).is_none_or(|it| !Arc::ptr_eq(it, rows)));
        memory.stored.fetch_max(made, SeqCst);
        Ok(())
    }
}
