//! The snapshots that have a step of several nodes, which are stored in one commit or not at all.
//!
//! Each node's checkpointer hands its commit over instead of writing it. The joint commit is tied to the epochs of all
//! shards. A node that does not hear of its success stores nothing more, forgets its grains, and loads them under new
//! epochs. By then the commit has been applied or never will be, so all nodes find the same.

use std::time::Instant;

use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::Checkpoints;
use super::archive::Archive;
use super::checkpointer::Checkpointer;
use super::limits::RETRY_PAUSE;
use crate::format::HEAD;
use crate::store::{Commit, Epoch, Etag, Expect, StoreError, Timed};

/// The checkpointer's end.
pub struct Joint {
    /// The number of the first snapshot that has any of the step.
    snapshot: u64,
    commit: oneshot::Sender<Commit>,
    etag: oneshot::Receiver<Etag>,
    released: oneshot::Sender<()>,
}

/// The step's end. After a drop, the node's grains cannot be stored until they have been forgotten.
pub struct Share {
    commit: oneshot::Receiver<Commit>,
    etag: oneshot::Sender<Etag>,
    released: oneshot::Receiver<()>,
}

impl Checkpoints {
    /// For a step that keeps snapshots off, before its first turn.
    pub fn share_next_snapshot(&self) -> Share {
        let (commit, etag, released) = (oneshot::channel(), oneshot::channel(), oneshot::channel());
        let snapshot = self.runtime.next_snapshot();
        let joint = Joint { snapshot, commit: commit.0, etag: etag.1, released: released.0 };
        self.status.lock().joint = Some(joint);
        Share { commit: commit.1, etag: etag.0, released: released.1 }
    }

    /// For a step that still keeps snapshots off, and has run no turn on any node.
    pub fn take_back(&self, _share: Share) {
        self.status.lock().joint = None;
    }
}

impl Checkpointer {
    /// The step that a snapshot has, if it has one.
    pub(super) fn joint_of(&self, snapshot: u64) -> Option<Joint> {
        self.status.lock().joint.take_if(|joint| joint.snapshot <= snapshot)
    }

    pub(super) async fn write_jointly(&mut self, joint: Joint) -> Result<(), StoreError> {
        let Joint { commit, etag, released: _released, .. } = joint;
        let failed = || StoreError::Uncertain("a step of the cluster has failed".to_owned());
        let write = async |archive: &mut Archive| {
            if commit.is_closed() {
                return Err(failed());
            }
            commit.send(archive.hand_over().await?).map_err(|_| failed())?;
            archive.confirmed(etag.await.map_err(|_| failed())?);
            Ok(())
        };
        let written = self.write_by(write).await;
        self.has_unsure_step = written.is_err();
        written
    }
}

impl Share {
    /// The node's writes, once the step has let a snapshot start. None if they could not be made.
    pub async fn writes(&mut self) -> Option<Writes> {
        let commit = (&mut self.commit).await.ok()?;
        let write = |write: crate::store::Write| {
            let expected = match write.expect {
                Expect::Any => None,
                Expect::Absent => Some(None),
                Expect::Etag(etag) => Some(Some(etag.0)),
            };
            Write { collection: write.collection, key: write.key, value: write.value, expected }
        };
        Some(Writes {
            writes: commit.writes.into_iter().map(write).collect(),
            epochs: commit.epochs.iter().map(|epoch| (epoch.shard, epoch.number)).collect(),
        })
    }

    /// The joint commit has this tag. Ends once the snapshot's messages are on their way.
    pub async fn stored(self, etag: Etag) {
        _ = self.etag.send(etag);
        _ = self.released.await;
    }
}

/// A commit on its way between nodes.
#[derive(Serialize, Deserialize)]
pub struct Writes {
    writes: Vec<Write>,
    epochs: Vec<(u32, u64)>,
}

#[derive(Serialize, Deserialize)]
struct Write {
    collection: String,
    key: Vec<u8>,
    value: Option<Vec<u8>>,
    /// The record's tag or its absence, if either is expected.
    expected: Option<Option<u64>>,
}

/// Stores all nodes' writes in one commit, and tries again until `until`. After an error it may yet be applied.
pub async fn commit_jointly(
    store: &Timed,
    all: Vec<Writes>,
    until: Instant,
) -> Result<Etag, StoreError> {
    let mut commit = Commit::new();
    for Writes { writes, epochs } in all {
        commit.epochs.extend(epochs.into_iter().map(|(shard, number)| Epoch { shard, number }));
        for Write { collection, key, value, expected } in writes {
            let expect = expected
                .map_or(Expect::Any, |it| it.map_or(Expect::Absent, |it| Expect::Etag(Etag(it))));
            commit.writes.push(crate::store::Write { collection, key, value, expect });
        }
    }
    loop {
        match store.commit(commit.clone()).await {
            Err(StoreError::Unavailable(_) | StoreError::Uncertain(_))
                if Instant::now() < until =>
            {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            // An earlier attempt got through, if a head is this commit's.
            Err(conflict @ StoreError::Conflict { .. }) => {
                let head = commit.writes.iter().find(|it| it.collection == HEAD.collection);
                let Some(head) = head else { return Err(conflict) };
                let found = store.read(&head.collection, &head.key).await?;
                let own = found.filter(|it| Some(&it.value) == head.value.as_ref());
                return own.map(|it| it.etag).ok_or(conflict);
            }
            result => return result,
        }
    }
}
