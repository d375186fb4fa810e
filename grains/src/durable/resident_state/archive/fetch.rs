//! Getting records from the store by their places.

use super::chain::Chain;
use crate::durable::resident_state::limits::SCAN_RECORDS;
use crate::format::{HEAD, Place};
use crate::store::{Record, StoreError, Timed};

/// A record and its place.
pub type Placed<'a> = (Place<'a>, Vec<u8>);

pub async fn head(store: &Timed, shard: usize) -> Result<Option<Record>, StoreError> {
    store.read(HEAD.collection, &Place { shard, ..HEAD }.key()).await
}

/// The records at `from` and after it: `most` of them, unless the collection ends.
pub async fn records<'a>(
    store: &Timed,
    mut from: Place<'a>,
    most: usize,
) -> Result<Vec<Placed<'a>>, StoreError> {
    let mut placed = Vec::new();
    while placed.len() < most {
        let limit = SCAN_RECORDS.min(most - placed.len());
        let records = store.scan(from.collection, &from.key(), limit).await?;
        let ended = records.len() < limit;
        for record in records {
            let place = Place::of(from.collection, &record.key)?;
            from = place.next()?;
            placed.push((place, record.value));
        }
        if ended {
            break;
        }
    }
    Ok(placed)
}

/// The pages that `chain` is known to have.
pub async fn pages<'a>(
    store: &Timed,
    collection: &'a str,
    shard: usize,
    chain: &Chain,
) -> Result<Vec<Placed<'a>>, StoreError> {
    let place = |number| Place { collection, shard, number };
    let count = (chain.numbers.end - chain.numbers.start) as usize;
    let records = records(store, place(chain.numbers.start), count).await?;
    let mut found = records.iter().map(|(place, _)| *place);
    match chain.numbers.clone().map(place).find(|&wanted| found.next() != Some(wanted)) {
        Some(missing) => Err(missing.damaged("is missing")),
        None => Ok(records),
    }
}
