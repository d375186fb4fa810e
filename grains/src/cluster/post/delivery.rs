//! Running the bags of this node's shards.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use crate::checkpoint::{Bag, CheckpointError, Opened, POST, Roll};
use crate::cluster::limits::{POST_BYTES, POST_CROWDING, POST_PERIOD, POST_TIME};
use crate::cluster::wire::Kind;
use crate::cluster::{Node, Term};
use crate::silo::Silo;
use crate::store::{Record, StoreError};

/// By shard, the terms of those that take messages.
type Served = Vec<Option<Arc<Term>>>;

impl Node {
    pub(super) async fn keep_delivering(self: Arc<Self>) {
        loop {
            if !self.deliver().await {
                _ = timeout(POST_PERIOD, self.office.bell.notified()).await;
            }
        }
    }

    /// For a node that stops: delivers what its own grains still send each other, within `grace`, and
    /// then no more. The rest stays in the store for the shards' next owners.
    pub async fn close_post(self: &Arc<Self>, grace: Duration) {
        let node = self.clone();
        let close = self.tasks.spawn(async move {
            let (end, runtime) = (crate::host::after(grace), &node.hosts.site.runtime);
            while node.has_post() && Instant::now() < end {
                let stored = async {
                    runtime.idle().await;
                    runtime.until_next_cut_is_stored().await
                };
                let sent_before = node.sent_by_turns.load(SeqCst);
                let is_stored = matches!(timeout(grace, stored).await, Ok(Ok(())));
                let has_delivered = is_stored && node.deliver().await;
                let sent_after = node.sent_by_turns.load(SeqCst);
                if !is_stored || (!has_delivered && sent_before == sent_after) {
                    break;
                }
            }
            *node.office.is_closed.lock().await = true;
        });
        _ = timeout(grace.saturating_add(POST_PERIOD), close).await;
    }

    /// Runs the oldest bags, and waits until that is stored. Returns whether there were any.
    async fn deliver(self: &Arc<Self>) -> bool {
        let is_closed = self.office.is_closed.lock().await;
        let Some(silo) = self.silo.upgrade().filter(|_| !*is_closed) else { return false };
        let before = self.served();
        if before.iter().all(Option::is_none) || silo.checkpoints().is_paused() {
            return false;
        }
        let chosen: Vec<_> = before.iter().map(Option::is_some).collect();
        let has_run = match self.database.oldest(POST, &chosen, POST_BYTES).await {
            Ok(records) => self.run_bags(&silo, &before, &records).await,
            Err(error) => Err(error.into()),
        };
        match has_run {
            Ok(false) => return false,
            Ok(true) => {}
            Err(CheckpointError::Store(error @ StoreError::NewerFormat { .. })) => {
                self.renounce_residents(&error);
                return false;
            }
            Err(error) => {
                tracing::debug!("the post has to wait: {error}");
                return false;
            }
        }
        // Until then the store still has the bags, and they would run again.
        while silo.checkpoints().save(None).await.is_err() && self.can_host_residents() {
            sleep(POST_TIME).await;
        }
        true
    }

    fn served(&self) -> Served {
        let routes = self.routes.read();
        let serves = routes.serving();
        let term = |shard: usize| routes.terms[shard].clone().filter(|_| serves(shard));
        Kind::Resident.shards().map(term).collect()
    }

    /// Runs the first of some records, which were read while the node served the shards of `before`.
    /// After an error none has run, unless the runtime has ended.
    async fn run_bags(
        &self,
        silo: &Silo,
        before: &Served,
        records: &[Record],
    ) -> Result<bool, CheckpointError> {
        let (post, runtime) = (&silo.checkpoints().post, &self.hosts.site.runtime);
        let (mut bags, mut roll) = (Vec::new(), Roll::default());
        for record in records {
            let opened = post.open(record);
            match &opened {
                Ok(opened) => roll.call(runtime, opened).await?,
                Err(error @ StoreError::NewerFormat { .. }) => return Err(error.clone().into()),
                Err(_) => {}
            }
            bags.extend(Bag::place(&record.key).ok().map(|it| (it.shard, &record.key, opened)));
        }

        let mut delivered = post.delivered.lock().await;
        // These keep the shards from leaving. Another node may have run the bags of one that has.
        let errands: Vec<_> = {
            let routes = self.routes.read();
            let serves = routes.serving();
            let errand = |&(shard, ..): &(usize, _, _)| {
                let (then, now) = before[shard].as_ref().zip(routes.terms[shard].as_ref())?;
                (serves(shard) && Arc::ptr_eq(then, now)).then(|| now.errands.clone())
            };
            bags.iter().map(errand).collect()
        };
        let (end, mut has_run) = (Instant::now() + POST_TIME, false);
        for ((_, key, opened), errand) in bags.into_iter().zip(&errands) {
            let has_to_wait = match has_run {
                true => end <= Instant::now() || runtime.crowding() > *POST_CROWDING.start(),
                false => {
                    silo.checkpoints().is_paused() || runtime.crowding() > *POST_CROWDING.end()
                }
            };
            if has_to_wait {
                break;
            }
            if errand.is_some() {
                self.run_bag(opened, &roll).await?;
                delivered.push(key.clone());
                has_run = true;
            }
        }
        Ok(has_run)
    }

    /// What cannot run is reported and dropped, since it would hold up all that follows.
    async fn run_bag(
        &self,
        opened: Result<Opened<'_>, StoreError>,
        roll: &Roll,
    ) -> Result<(), CallError> {
        let site = &self.hosts.site;
        let error = |kind| CallError::new(kind, Outcome::DidNotRun, "a message in the post");
        let opened = match opened {
            Ok(opened) => opened,
            Err(damage) => {
                site.report(error(CallErrorKind::Activation(damage.to_string())));
                return Ok(());
            }
        };
        for (count, stray) in &opened.strays {
            let error = error(CallErrorKind::Mismatch(stray.to_string()));
            (1..*count).for_each(|_| site.runtime.cause().fail(error.clone()));
            site.report(error);
        }
        site.runtime.run_post(opened.runs(roll)).await.map_err(error)
    }
}
