//! What the commit of a turn must also write, because of the message that caused the turn.

use std::sync::{Arc, Weak};

use tokio::sync::oneshot;
use warpgrain_bridge::resident::{Cause, Credit};

use super::{Dead, Outbox, Weight};
use crate::envelope::{OUTBOX, RecordKey};
use crate::store::{Commit, Etag, Expect};

/// Changes that ride in the commit which stores a message's effect.
pub enum Rider {
    /// Removes a stored message.
    Record(Receipt),
    /// Notes that a reminder has ticked, or how far a job has read. The channel is told once that is stored.
    Tick(Commit, oneshot::Sender<()>),
}

impl Rider {
    /// A record is removed only if it is still there, unless the commit `is_fenced` by other means.
    pub fn add_to(&self, commit: Commit, is_fenced: bool) -> Commit {
        match self {
            Self::Record(receipt) => receipt.add_to(commit, is_fenced),
            Self::Tick(mark, _) => {
                let mut commit = commit;
                commit.writes.extend_from_slice(&mark.writes);
                commit.epochs.extend(&mark.epochs);
                commit
            }
        }
    }

    pub fn stored(self) {
        match self {
            Self::Record(receipt) => receipt.stored(),
            Self::Tick(_, stored) => _ = stored.send(()),
        }
    }
}

/// The hold on a record that has been handed to its grains. If it is dropped, the record stays in the
/// store for whoever reads the shard next.
pub struct Receipt {
    pub(super) outbox: Weak<Outbox>,
    pub key: RecordKey,
    pub(super) is_transaction: bool,
    pub(super) etag: Option<Etag>,
    /// Those of the record's messages that fit no method. They are stored as it is removed.
    pub(super) dead: Vec<Dead>,
    pub(super) is_removed: bool,
    pub(super) weight: Option<Weight>,
    pub(super) cause: Option<Cause>,
    pub(super) _credit: Vec<Arc<Credit>>,
}

impl Receipt {
    pub(super) fn new(outbox: &Arc<Outbox>, key: RecordKey, etag: Option<Etag>) -> Self {
        let outbox = Arc::downgrade(outbox);
        Self {
            outbox,
            key,
            etag,
            dead: Vec::new(),
            is_removed: false,
            is_transaction: false,
            weight: None,
            cause: None,
            _credit: Vec::new(),
        }
    }

    pub fn weight(&self) -> usize {
        self.weight.as_ref().map_or(0, Weight::bytes)
    }

    pub fn add_to(&self, commit: Commit, is_fenced: bool) -> Commit {
        let when = self.etag.filter(|_| !is_fenced).map_or(Expect::Any, Expect::Etag);
        let commit = commit.remove(OUTBOX, &self.key.encode(), when);
        self.dead.iter().fold(commit, |commit, dead| dead.add_to(commit))
    }

    /// The store no longer has the record.
    pub fn stored(mut self) {
        self.is_removed = true;
        if self.is_transaction
            && let Some(outbox) = self.outbox.upgrade()
        {
            outbox.end_transactions(vec![self.key]);
        }
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        let Some(outbox) = self.outbox.upgrade() else { return };
        outbox.inbox.lock().release(self.key, self.is_removed);
        if self.is_removed {
            self.dead.iter().for_each(|dead| outbox.count_stored_dead(dead));
        }
    }
}
