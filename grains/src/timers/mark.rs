//! Makes a tick and the change that it causes one commit.
//!
//! A turn may set or cancel its own reminder, so its commit cannot write the reminder's record. It writes
//! a *mark* instead, which names that record's version and the tick's date. A tick that finds its mark
//! has run already. The next write of the record removes the mark.

use super::record::Entry;
use crate::format::reminder::{COLLECTION, Id};
use crate::store::{Commit, Expect, StoreError, Timed};

pub(super) const TICKS: &str = "warpgrain.ticks";

pub(super) struct Mark {
    key: Vec<u8>,
    /// The tag of the reminder's record, and the date.
    value: [u64; 2],
    /// Whether the store had it, or a later one of the same record.
    pub is_stored: bool,
}

impl Mark {
    /// That of a reminder's next tick.
    pub async fn of(store: &Timed, id: &Id, entry: &Entry) -> Result<Self, StoreError> {
        let key = id.encode();
        let (record, mark) =
            futures::try_join!(store.read(COLLECTION, &key), store.read(TICKS, &key))?;
        let value = [record.map_or(0, |record| record.etag.0), entry.due.at];
        let is_stored = mark.is_some_and(|mark| match mark.value.as_chunks() {
            (&[etag, date], []) => {
                u64::from_le_bytes(etag) == value[0] && u64::from_le_bytes(date) >= value[1]
            }
            _ => false,
        });
        Ok(Self { key, value, is_stored })
    }

    pub fn write(&self) -> Commit {
        Commit::new().put(TICKS, &self.key, self.bytes(), Expect::Any)
    }

    /// For a reminder that this silo no longer runs. If that has only moved, its next node needs the
    /// mark. One that stays in vain only takes room.
    pub async fn remove(&self, store: &Timed) -> Result<(), StoreError> {
        if store.read(COLLECTION, &self.key).await?.is_some_and(|it| it.etag.0 == self.value[0]) {
            return Ok(());
        }
        if let Some(mark) =
            store.read(TICKS, &self.key).await?.filter(|it| it.value == self.bytes())
        {
            store.commit(Commit::new().remove(TICKS, &self.key, Expect::Etag(mark.etag))).await?;
        }
        Ok(())
    }

    fn bytes(&self) -> Vec<u8> {
        self.value.map(u64::to_le_bytes).concat()
    }
}
