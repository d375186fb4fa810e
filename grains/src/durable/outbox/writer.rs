//! The commits that belong to no turn: they remove records whose receivers are volatile, and store
//! dead letters and messages. One task makes them, in order.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

use super::limits::JOBS_AT_ONCE;
use super::{Dead, Outbox, Packing, Receipt, insist};
use crate::envelope::{OUTBOX, RecordKey};
use crate::store::{Commit, StoreError};

#[derive(Default)]
pub struct Job {
    pub receipt: Option<Receipt>,
    pub dead: Option<Dead>,
    pub packing: Option<Packing>,
    /// Told once it is stored.
    pub done: Option<oneshot::Sender<()>>,
}

impl Outbox {
    /// Removes a record whose messages have had their turns.
    pub fn acknowledge(&self, mut receipt: Receipt) {
        receipt.cause.get_or_insert_with(|| self.runtime.cause());
        self.write(Job { receipt: Some(receipt), ..Job::default() });
    }

    /// Stores a dead letter in the place of its record. Returns whether it did before the outbox stopped.
    pub async fn replace_with_dead(&self, mut receipt: Receipt, dead: Dead) -> bool {
        receipt.dead.push(dead);
        self.write_and_wait(Job { receipt: Some(receipt), ..Job::default() }).await
    }

    /// Waits until all that was acknowledged so far is removed from the store.
    pub async fn flush(&self) {
        self.write_and_wait(Job::default()).await;
    }

    /// Whether the store still has a record. Its sender, unsure of its own commit, may have put an empty
    /// one in its place since it was removed.
    pub async fn has_record(&self, key: RecordKey) -> Result<bool, StoreError> {
        let found = self.store()?.read(OUTBOX, &key.encode()).await?;
        Ok(found.is_some_and(|record| !record.value.is_empty()))
    }

    /// The queue is as long as the backlog at most, since each job is part of that.
    pub(super) fn write(&self, job: Job) {
        drop(self.writer.send(job));
    }

    pub(super) async fn write_and_wait(&self, job: Job) -> bool {
        let (done, stored) = oneshot::channel();
        self.write(Job { done: Some(done), ..job });
        stored.await.is_ok()
    }

    pub(super) async fn keep_writing(self: Arc<Self>, mut queue: mpsc::UnboundedReceiver<Job>) {
        let mut jobs = Vec::new();
        while queue.recv_many(&mut jobs, JOBS_AT_ONCE).await > 0 {
            let mut commit = Commit::new();
            for job in &jobs {
                commit =
                    job.receipt.iter().fold(commit, |commit, receipt| receipt.add_to(commit, true));
                commit = job.dead.iter().fold(commit, |commit, dead| dead.add_to(commit));
            }
            self.commit(commit, jobs.iter_mut().filter_map(|job| job.packing.take()).collect())
                .await;
            for Job { receipt, dead, done, .. } in jobs.drain(..) {
                receipt.into_iter().for_each(Receipt::stored);
                dead.iter().for_each(|dead| self.count_stored_dead(dead));
                done.into_iter().for_each(|done| _ = done.send(()));
            }
        }
    }

    /// Sends a commit with these messages until it is stored, or one of its conditions fails.
    pub(super) async fn commit(self: &Arc<Self>, mut commit: Commit, packings: Vec<Packing>) {
        let mut sendings = Vec::new();
        for packing in packings {
            let sending;
            (commit, sending) = self.send(packing, commit);
            sendings.push(sending);
        }
        if commit.writes.is_empty() {
            return;
        }
        let attempt = async || match self.store()?.commit(commit.clone()).await {
            // An earlier attempt may have got through, which a read will show.
            Err(StoreError::Conflict { .. }) => Ok(None),
            other => other.map(Some),
        };
        let etag = insist(attempt).await;
        for sending in sendings {
            sending.stored(etag).until_taken().await;
        }
    }
}
