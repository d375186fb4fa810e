//! A node's part in the [outbox](crate::durable::outbox), whose records all nodes share through the database.
//!
//! After a commit with records for other nodes, their sender tells those nodes. Each node also looks by
//! itself from time to time, since a sender may die before it tells.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use warpgrain_bridge::resident::Cause;

use super::Node;
use super::limits::{OUTBOX_PERIOD, WEIGH_PERIOD};
use super::subscriptions::Announcements;
use crate::cluster::frame::Request;
use crate::directory::Id;
use crate::durable::outbox::Peers;
use crate::envelope::{OUTBOX, RecordKey};
use crate::store::{PostgresStore, Record, StoreError};

pub struct SharedOutbox {
    node: Arc<Node>,
    database: PostgresStore,
    announcements: Arc<Announcements>,
    /// Rung when the store may have records for this node.
    pub bell: Notify,
    has_written: Notify,
    /// How many commits have had records for other nodes.
    pub stored_for_others: AtomicU64,
}

impl SharedOutbox {
    /// For a node whose grains have had no turn yet.
    pub fn open(
        node: &Arc<Node>,
        database: PostgresStore,
        announcements: &Arc<Announcements>,
    ) -> Arc<Self> {
        let shared = Arc::new(Self {
            node: node.clone(),
            database,
            announcements: announcements.clone(),
            bell: Notify::new(),
            has_written: Notify::new(),
            stored_for_others: 0.into(),
        });
        node.outbox().join(Arc::downgrade(&shared) as Weak<dyn Peers>);
        if node.is_node() {
            node.tasks.spawn(shared.clone().keep_reading());
            node.tasks.spawn(shared.clone().keep_weighing());
        }
        shared
    }

    async fn keep_reading(self: Arc<Self>) {
        loop {
            _ = timeout(OUTBOX_PERIOD, self.bell.notified()).await;
            if let Err(error) = self.node.outbox().read().await {
                tracing::debug!("stored messages have to wait: {error}");
            }
        }
    }

    /// The keys of the records that have yet to reach their grains, for all nodes together.
    pub async fn undelivered(&self) -> Result<Vec<Vec<u8>>, StoreError> {
        self.database.list_weighed(OUTBOX, true.into(), RecordKey::BYTES).await
    }

    /// How many those are, and their bytes.
    async fn weigh_outbox(&self) -> Result<(usize, usize), StoreError> {
        self.database.weigh(OUTBOX, true.into(), RecordKey::BYTES).await
    }

    /// Tells the backlog what the store holds, for as long as that holds anybody up.
    async fn keep_weighing(self: Arc<Self>) {
        let backlog = &self.node.outbox().backlog;
        loop {
            if !backlog.is_congested() {
                self.has_written.notified().await;
            }
            if let Ok((records, bytes)) = self.weigh_outbox().await {
                backlog.set_stored(records, bytes);
            }
            sleep(WEIGH_PERIOD).await;
        }
    }
}

#[async_trait]
impl Peers for SharedOutbox {
    async fn list(&self, chosen: &[bool]) -> Result<Vec<RecordKey>, StoreError> {
        let keys = self.database.list(OUTBOX, chosen, RecordKey::BYTES).await?;
        Ok(keys.iter().filter_map(|key| RecordKey::decode(key)).collect())
    }

    async fn fetch(&self, keys: &[RecordKey]) -> Result<Vec<Record>, StoreError> {
        let keys: Vec<_> = keys.iter().flat_map(|key| key.encode()).collect();
        self.database.fetch(OUTBOX, &keys, RecordKey::BYTES).await
    }

    fn tell_of(self: Arc<Self>, subscriptions: &[Id]) -> BoxFuture<'static, bool> {
        let version = self.announcements.announce_present(subscriptions);
        self.announcements.clone().until_known(version).boxed()
    }

    fn cut_before(&self, cause: &Cause) -> u32 {
        self.node.cuts.cut_before(cause)
    }

    fn cause_from_afar(&self, after: u32) -> Cause {
        self.node.cuts.cause_from_afar(after)
    }

    fn doubt_reads(&self) {
        self.node.written.fetch_add(1, SeqCst);
    }

    fn hint(&self, shards: BTreeSet<usize>, later: bool) {
        self.doubt_reads();
        self.stored_for_others.fetch_add((!later).into(), SeqCst);
        self.has_written.notify_one();
        let routes = self.node.routes.read();
        let owners: BTreeSet<_> =
            shards.iter().filter_map(|&it| routes.view.slots.get(it)?.owner).collect();
        for link in owners.into_iter().filter_map(|owner| routes.link(owner)) {
            link.say(&Request::ReadOutbox { waits: false });
        }
    }
}
