//! Reminders in a cluster. Each runs on the node that has its grain's shard, and only that node
//! writes its record.

use std::sync::Arc;

use super::record::Entry;
use super::{ReminderError, Reminders};
use crate::cluster::Via;
use crate::envelope::Kind;
use crate::format::reminder::Id;
use crate::silo::Silo;
use crate::store::{Commit, StoreError};
use crate::value::portable;

/// The key of a reminder's record, and its new value if it stays.
type Change = (Vec<u8>, Option<Vec<u8>>);

pub(super) async fn tell_owner(
    via: Via,
    id: &Id,
    entry: Option<Entry>,
) -> Result<(), ReminderError> {
    let kind = if id.is_resident() { Kind::Resident } else { Kind::Host };
    let change: Change = (id.encode(), entry.as_ref().map(Entry::encode));
    let told = via.remind(kind, id.parts().1.to_vec(), portable::to_bytes(&change)).await;
    told.map_err(|error| ReminderError::Cluster(error.kind().to_string()))
}

/// Ties a write to the epoch of the reminder's shard, if the silo is in a cluster.
pub(super) fn fenced(silo: &Silo, id: &Id, commit: Commit) -> Result<Commit, StoreError> {
    let Some(node) = silo.node() else { return Ok(commit) };
    let term = node.term(id.shard()).ok_or(StoreError::Fenced { shard: id.shard() as u32 })?;
    Ok(commit.during(term.epoch))
}

impl Reminders {
    /// Makes the change that a node has sent.
    pub async fn change_as_told(
        self: &Arc<Self>,
        silo: &Silo,
        change: &[u8],
    ) -> Result<(), ReminderError> {
        let read = portable::from_bytes::<Change>(change).and_then(|(id, entry)| match entry {
            Some(entry) => Some((Id::decode(&id)?, Some(Entry::decode(&entry)?))),
            None => Some((Id::decode(&id)?, None)),
        });
        let unread = || ReminderError::Cluster("the grain's node cannot read it".to_owned());
        let (id, entry) = read.ok_or_else(unread)?;
        self.change_here(silo, id, entry).await
    }

    /// Stops the reminders of the chosen shards. Their records stay.
    pub fn release(&self, chosen: impl Fn(usize) -> bool) {
        self.update(|desk| {
            (0..self.shards.len()).filter(|&it| chosen(it)).for_each(|it| desk.book.release(it))
        });
        self.released.notify_waiters();
    }
}
