//! What the store holds under a type's name.

use super::Kind;
pub use crate::durable::outbox::relocation::has_messages;
use crate::durable::outbox::relocation::subscribed_keys;
use crate::durable::resident_state::relocation;
use crate::format::reminder::{COLLECTION as REMINDERS, Owner};
use crate::limits::{REMINDERS_AT_ONCE, SCAN_PAGE};
use crate::store::{StoreError, Timed};
use crate::value::version_of;

/// Whether there is anything: states, messages, reminders, or subscriptions that turns have made.
pub async fn has_records(store: &Timed, kind: Kind, name: &str) -> Result<bool, StoreError> {
    Ok(has_states(store, kind, name).await?
        || has_messages(store, kind, name).await?
        || !reminded_keys(store, kind, name, 1).await?.is_empty()
        || subscribed_keys(store, kind, name).await?.iter().any(|&(_, is_lasting)| is_lasting))
}

pub async fn has_states(store: &Timed, kind: Kind, name: &str) -> Result<bool, StoreError> {
    match kind {
        Kind::Host => has_any(store, name).await,
        Kind::Resident => has_any(store, &relocation::pages_of(name)).await,
    }
}

async fn has_any(store: &Timed, collection: &str) -> Result<bool, StoreError> {
    Ok(!store.scan(collection, &[], 1).await?.is_empty())
}

/// The first version of a host type's states that is `wanted`.
pub async fn find_version(
    store: &Timed,
    name: &str,
    wanted: impl Fn(u32) -> bool,
) -> Result<Option<u32>, StoreError> {
    let mut from = Vec::new();
    while let Some(page) = store.page(name, &mut from, SCAN_PAGE).await? {
        if let Some(found) =
            page.iter().filter_map(|it| version_of(&it.value)).find(|it| wanted(*it))
        {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

pub async fn host_keys(store: &Timed, name: &str) -> Result<Vec<Vec<u8>>, StoreError> {
    let (mut from, mut keys) = (Vec::new(), Vec::new());
    while let Some(page) = store.page(name, &mut from, SCAN_PAGE).await? {
        keys.extend(page.into_iter().map(|record| record.key));
    }
    Ok(keys)
}

/// The grain's key for each of the type's reminders, until there are `enough`.
pub async fn reminded_keys(
    store: &Timed,
    kind: Kind,
    name: &str,
    enough: usize,
) -> Result<Vec<Vec<u8>>, StoreError> {
    let (mut from, mut keys) = (Vec::new(), Vec::new());
    while keys.len() < enough
        && let Some(page) = store.page(REMINDERS, &mut from, REMINDERS_AT_ONCE).await?
    {
        let owners = page.iter().filter_map(|it| Owner::of(&it.key, kind == Kind::Resident, name));
        keys.extend(owners.map(|owner| owner.key().to_vec()));
    }
    Ok(keys)
}
