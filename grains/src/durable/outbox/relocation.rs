//! Stored messages, dead letters and subscriptions, for the catalog, which gives their types new names and keys.

use std::sync::Arc;

use super::dead::{DEAD, Dead};
use super::limits::PAGE_RECORDS;
pub use super::subscriptions::SUBSCRIPTIONS;
use super::subscriptions::{decode_subscription, subscription_record};
pub use super::upgrade::messages_of;
use super::upgrade::{POST, open_batch};
use crate::directory::{Grains, Reach, Subscriber};
use crate::envelope::{Address, Envelope, Kind, OUTBOX, Record as Messages, RecordKey};
use crate::store::{Commit, Record, StoreError, Timed};

/// Those whose records hold messages.
pub const COLLECTIONS: [&str; 2] = [OUTBOX, DEAD];

/// Whether any stored message or dead letter is for the type with this stored name.
pub async fn has_messages(store: &Timed, kind: Kind, name: &str) -> Result<bool, StoreError> {
    if kind == Kind::Resident && !store.scan(&messages_of(name), &[], 1).await?.is_empty() {
        return Ok(true);
    }
    for collection in [OUTBOX, DEAD, POST] {
        let mut from = Vec::new();
        while let Some(page) = store.page(collection, &mut from, PAGE_RECORDS).await? {
            for record in &page {
                let envelopes = match collection {
                    OUTBOX => messages(record)?.map(|(_, it)| it.envelopes).unwrap_or_default(),
                    DEAD => vec![Dead::decode(record)?.envelope],
                    _ => open_batch(record, str::to_owned)?.1,
                };
                if envelopes.iter().any(|it| is_of(&it.address, kind, name)) {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}

/// Shows the stored messages for the resident type with this stored name.
pub async fn visit_messages(
    store: &Timed,
    name: &str,
    mut show: impl FnMut(&Envelope),
) -> Result<(), StoreError> {
    let mut from = Vec::new();
    while let Some(page) = store.page(OUTBOX, &mut from, PAGE_RECORDS).await? {
        for record in &page {
            let envelopes = messages(record)?.map(|(_, it)| it.envelopes).unwrap_or_default();
            envelopes
                .iter()
                .filter(|it| is_of(&it.address, Kind::Resident, name))
                .for_each(&mut show);
        }
    }
    Ok(())
}

/// The new value of a record in one of [`COLLECTIONS`], if it has messages for `from`.
pub fn renamed(
    collection: &str,
    record: &Record,
    kind: Kind,
    (from, to): (&str, &str),
) -> Result<Option<Vec<u8>>, StoreError> {
    let rename = |envelope: &mut Envelope| {
        let is_its = is_of(&envelope.address, kind, from);
        if is_its {
            Arc::make_mut(&mut envelope.address).grain = to.to_owned();
        }
        is_its
    };
    let value = match collection {
        DEAD => {
            let mut dead = Dead::decode(record)?;
            rename(&mut dead.envelope).then(|| dead.encode())
        }
        _ => messages(record)?.and_then(|(key, mut all)| {
            let renamed = all.envelopes.iter_mut().map(rename).filter(|&it| it).count();
            (renamed > 0).then(|| all.encode(key))
        }),
    };
    Ok(value)
}

/// The key of the grain for each of a type's subscriptions that has one grain, with whether a turn made it.
pub async fn subscribed_keys(
    store: &Timed,
    kind: Kind,
    name: &str,
) -> Result<Vec<(Vec<u8>, bool)>, StoreError> {
    let (mut next, mut keys) = (Vec::new(), Vec::new());
    while let Some(page) = store.page(SUBSCRIPTIONS, &mut next, PAGE_RECORDS).await? {
        for record in page {
            let (_, interest) = decode_subscription(&record.value)?;
            if let Some(Grains { address, reach: Reach::One(key), .. }) = interest.grains()
                && is_of(address, kind, name)
            {
                keys.push((key.to_vec(), interest.is_lasting));
            }
        }
    }
    Ok(keys)
}

/// Adds the writes that give a record of [`SUBSCRIPTIONS`] to the type `to`, if it is one of `from`'s. If the keys
/// change, `key_type` is the new [`Address::key`].
pub fn move_subscription<E: From<StoreError>>(
    commit: Commit,
    record: &Record,
    (kind, from, to): (Kind, &str, &str),
    key_type: Option<u64>,
    new_key: impl Fn(&[u8]) -> Result<Vec<u8>, E>,
) -> Result<Commit, E> {
    let (id, mut interest) = decode_subscription(&record.value)?;
    let Subscriber::Grains(grains) = &mut interest.subscriber else { return Ok(commit) };
    if !is_of(&grains.address, kind, from) {
        return Ok(commit);
    }
    let commit = subscription_record(commit, id, None);
    match &mut grains.reach {
        Reach::One(key) => *key = new_key(key)?.into(),
        // Its topic has the old keys, so this program cannot publish there.
        Reach::Keyed if key_type.is_some() => return Ok(commit),
        _ => {}
    }
    let address = Arc::make_mut(&mut grains.address);
    address.grain = to.to_owned();
    address.key = key_type.unwrap_or(address.key);
    Ok(subscription_record(commit, interest.record_id().expect("it had a record"), Some(&interest)))
}

fn is_of(address: &Address, kind: Kind, name: &str) -> bool {
    address.kind == kind && address.grain == name
}

/// None for the mark of a commit that was given up.
fn messages(record: &Record) -> Result<Option<(RecordKey, Messages)>, StoreError> {
    let key = RecordKey::decode(&record.key).filter(|_| !record.value.is_empty());
    key.map(|key| Ok((key, Messages::decode(key, &record.value)?))).transpose()
}
