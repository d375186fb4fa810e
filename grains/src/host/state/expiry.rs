//! Removes the records of states that have expired and whose grains never came back.
//!
//! A grain that loads an expired record removes it itself, so this only frees the room.

use std::time::{Duration, SystemTime};

use futures::future::join_all;

use crate::limits::{EXPIRY_MARGIN, EXPIRY_PERIODS, LONGEST_WAIT, SCAN_PAGE};
use crate::silo::Silo;
use crate::store::{Commit, Expect, StoreError, Timed};
use crate::time::Ticks;
use crate::value::OldState;

/// When a record that is not written again expires. One that cannot be read never does.
pub(super) fn date_of(record: &[u8], expire: Option<Duration>) -> Option<SystemTime> {
    Some(OldState::open(record).ok()?.written() + expire?.min(LONGEST_WAIT))
}

/// Sweeps a collection now and then, until the silo stops.
pub(crate) fn start_sweeping(silo: &Silo, collection: &'static str, expire: Duration) {
    let hosts = silo.hosts().clone();
    let period = expire.clamp(*EXPIRY_PERIODS.start(), *EXPIRY_PERIODS.end());
    let mut ticks = Ticks::new(&hosts.site.time, EXPIRY_MARGIN, period);
    silo.hosts().spawn(async move {
        loop {
            ticks.next().await;
            let Some(store) = hosts.store() else { return };
            let before = hosts.site.time.now() - EXPIRY_MARGIN;
            if let Err(error) = sweep(&store, collection, expire, before).await {
                tracing::warn!("expired states of {collection} stay until the next sweep: {error}");
            }
        }
    });
}

async fn sweep(
    store: &Timed,
    collection: &str,
    expire: Duration,
    before: SystemTime,
) -> Result<(), StoreError> {
    let mut from = Vec::new();
    while let Some(mut page) = store.page(collection, &mut from, SCAN_PAGE).await? {
        page.retain(|record| date_of(&record.value, Some(expire)).is_some_and(|end| end <= before));
        let removals = page.iter().map(|record| {
            store.commit(Commit::new().remove(collection, &record.key, Expect::Etag(record.etag)))
        });
        for removed in join_all(removals).await {
            match removed {
                Ok(_) | Err(StoreError::Conflict { .. }) => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(())
}
