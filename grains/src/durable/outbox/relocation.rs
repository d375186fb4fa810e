//! Stored messages, dead letters and subscriptions, for the catalog, which gives their types new names.

use std::sync::Arc;

use super::dead::{DEAD, Dead};
use super::limits::PAGE_RECORDS;
use super::subscriptions::{SUBSCRIPTIONS, decode_subscription, subscription_record};
pub use super::upgrade::messages_of;
use super::upgrade::{POST, open_batch};
use crate::directory::Subscriber;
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

/// The commit that gives a type's subscriptions to the type `to`, or else forgets them.
pub async fn move_subscriptions(
    store: &Timed,
    kind: Kind,
    from: &str,
    to: Option<&str>,
) -> Result<Commit, StoreError> {
    let (mut next, mut commit) = (Vec::new(), Commit::new());
    while let Some(page) = store.page(SUBSCRIPTIONS, &mut next, PAGE_RECORDS).await? {
        for record in page {
            let (id, mut interest) = decode_subscription(&record.value)?;
            let Subscriber::Grains(grains) = &mut interest.subscriber else { continue };
            if !is_of(&grains.address, kind, from) {
                continue;
            }
            commit = subscription_record(commit, id, None);
            let Some(to) = to else { continue };
            Arc::make_mut(&mut grains.address).grain = to.to_owned();
            commit = subscription_record(
                commit,
                interest.record_id().expect("it had a record"),
                Some(&interest),
            );
        }
    }
    Ok(commit)
}

fn is_of(address: &Address, kind: Kind, name: &str) -> bool {
    address.kind == kind && address.grain == name
}

/// None for the mark of a commit that was given up.
fn messages(record: &Record) -> Result<Option<(RecordKey, Messages)>, StoreError> {
    let key = RecordKey::decode(&record.key).filter(|_| !record.value.is_empty());
    key.map(|key| Ok((key, Messages::decode(key, &record.value)?))).transpose()
}
