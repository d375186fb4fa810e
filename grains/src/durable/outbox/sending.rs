//! Follows the commit that writes a sender's records, whatever becomes of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::task::JoinHandle;
use warpgrain_bridge::resident::Cause;

use super::delivery::{Entry, Handed};
use super::inbox::Written;
use super::packing::{Draft, Packing, Step};
use super::precedence::Started;
use super::{Outbox, insist};
use crate::envelope::{OUTBOX, RecordKey};
use crate::store::{Commit, Etag, Expect, StoreError};

/// Messages whose commit is under way. A drop says that nobody knows whether it was applied.
pub struct Sending {
    outbox: Arc<Outbox>,
    steps: Vec<Step>,
    /// Of the steps that are records.
    pub(super) keys: Vec<RecordKey>,
    started: Started,
}

impl Outbox {
    /// Begins the messages of a commit.
    pub fn packing(&self, cause: Cause, recovered: bool) -> Packing {
        Packing::new(cause, recovered, self.is_in_cluster())
    }

    /// Adds a packing's records to `commit`. A sender must end one commit before it begins the next.
    pub fn send(self: &Arc<Self>, mut packing: Packing, mut commit: Commit) -> (Commit, Sending) {
        let ((keys, started), peers) = (self.line_up(&mut packing), self.peers());
        let drafts = packing
            .steps
            .iter_mut()
            .filter_map(|step| if let Step::Store(draft) = step { Some(draft) } else { None });
        for (Draft { record, cause, .. }, key) in drafts.zip(&keys) {
            record.after = peers.as_ref().map_or(0, |peers| peers.cut_before(cause));
            // The last key is how a commit of unknown outcome is stopped. None of its records waits for that one.
            let when = if keys.last() == Some(key) { Expect::Absent } else { Expect::Any };
            commit = commit.put(OUTBOX, &key.encode(), record.encode(*key), when);
        }
        if !keys.is_empty() {
            let mut inbox = self.inbox.lock();
            keys.iter().for_each(|&key| inbox.writing(key));
        }
        (commit, Sending { outbox: self.clone(), steps: packing.steps, keys, started })
    }

    pub(super) fn next_key(&self, shard: usize, is_new: bool) -> RecordKey {
        RecordKey {
            shard: shard as u16,
            is_new,
            sequence: self.next_sequence(),
            source: self.source,
        }
    }

    /// Makes sure that the commit whose last record has this key is either applied or never will be.
    async fn stop_commit(&self, last: RecordKey) -> Result<(), StoreError> {
        let tombstone = Commit::new().put(OUTBOX, &last.encode(), [], Expect::Absent);
        match self.store()?.commit(tombstone).await {
            Ok(_) | Err(StoreError::Conflict { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

impl Sending {
    /// The commit is stored, with this tag if that is known. Hands its messages on.
    pub fn stored(mut self, etag: Option<Etag>) -> Handed {
        let (outbox, mut handed) = (&self.outbox, Handed::default());
        let mut keys = std::mem::take(&mut self.keys).into_iter();
        let (mut elsewhere, mut needs_read, mut causes) = (BTreeSet::new(), false, [None, None]);
        let mut is_later = true;
        let unsure = outbox.committed(std::mem::take(&mut self.started), etag.is_some());
        for step in std::mem::take(&mut self.steps) {
            let Draft { record, argument, cause, credit, .. } = match step {
                Step::Store(draft) => draft,
                Step::EndOfPart => {
                    handed.parts.push(std::mem::take(&mut handed.rooms));
                    continue;
                }
                Step::Release(release) => {
                    handed.rooms.push(outbox.detach(release()));
                    continue;
                }
            };
            let (key, after) = (keys.next().expect("each record has a key"), record.after);
            causes[cause.generation()].get_or_insert_with(|| cause.clone());
            let entry = etag.map(|etag| Entry {
                stored: Some((key, etag)),
                record: Ok(record),
                is_tombstone: false,
                argument,
                cause,
                credit,
            });
            let mut order = outbox.held_back.lock();
            let written = outbox.inbox.lock().written(key, entry);
            match written {
                Written::Due(entry) => outbox.deliver(&mut order, entry, &mut handed),
                Written::NeedsRead => needs_read = true,
                Written::Elsewhere => {
                    elsewhere.insert(key.shard());
                    is_later &= after != 0;
                }
            }
        }
        if let Some(peers) = outbox.peers().filter(|_| !elsewhere.is_empty()) {
            peers.hint(elsewhere, is_later);
        }
        if needs_read {
            let own = outbox.clone();
            handed.taken.push(outbox.detach(Box::pin(async move {
                let _causes = causes;
                insist(|| own.read()).await;
                own.find_ended(unsure).await;
            })));
        }
        handed
    }

    /// The commit was not applied, or its shards are lost, which ends it as surely.
    pub fn not_stored(mut self) {
        self.outbox
            .end_transactions(self.outbox.committed(std::mem::take(&mut self.started), false));
        let mut inbox = self.outbox.inbox.lock();
        self.keys.drain(..).for_each(|key| inbox.not_written(key));
    }

    /// Nobody knows whether the commit was applied. The task ends once its records have been handed
    /// on, or never will be. Until then their sender must send nothing.
    pub fn unsure(mut self) -> Option<JoinHandle<Option<()>>> {
        self.find_out()
    }

    fn find_out(&mut self) -> Option<JoinHandle<Option<()>>> {
        let (outbox, keys) = (self.outbox.clone(), std::mem::take(&mut self.keys));
        let (last, cause) = (*keys.last()?, outbox.runtime.cause());
        let started = std::mem::take(&mut self.started);
        Some(self.outbox.spawn(async move {
            let _cause = cause;
            insist(|| outbox.stop_commit(last)).await;
            let unsure = outbox.committed(started, false);
            keys.iter().for_each(|&key| drop(outbox.inbox.lock().written(key, None)));
            if let Some(peers) = outbox.peers() {
                peers.hint(keys.iter().map(|key| key.shard()).collect(), false);
            }
            insist(|| outbox.read()).await;
            outbox.find_ended(unsure).await;
        }))
    }
}

impl Drop for Sending {
    fn drop(&mut self) {
        self.find_out();
    }
}

impl Outbox {
    /// Runs `work` to its end whether or not the returned future, which ends with it, is polled.
    pub(super) fn detach(&self, mut work: BoxFuture<'static, ()>) -> BoxFuture<'static, ()> {
        let _runtime = self.clock.runtime().enter();
        if futures::FutureExt::now_or_never(&mut work).is_some() {
            return Box::pin(async {});
        }
        let task = self.spawn(work);
        Box::pin(async move { drop(task.await) })
    }
}
