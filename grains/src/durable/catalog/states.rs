//! Whether a type can read its stored states, by their versions and layouts.

use std::cmp::Ordering;
use std::panic::catch_unwind;

use super::program::{Declared, State};
use super::record::Entry;
use super::{Kind, survey};
use crate::durable::host_state::Reading;
use crate::durable::outbox::relocation::visit_messages;
use crate::durable::resident_state::{Schema, relocation, stamp_of_states};
use crate::error::{CatalogError, StartError};
use crate::limits::{CATALOG_SAMPLE, MOST_LAYOUTS, SCAN_PAGE};
use crate::store::Timed;
use crate::value::layout::{Fit, Layout, Revision, compare};
use crate::value::{StateError, version_of};

/// Checks the states under the name `source`, and gives the entry the type's revision. Revisions that
/// it cannot read, and that no record has, leave the entry. Returns whether the last program
/// had another, and so could not read what this one stores.
pub async fn carry_over(
    store: &Timed,
    declared: &Declared,
    source: &str,
    entry: &mut Entry,
    is_rekeyed: bool,
) -> Result<bool, StartError> {
    let (version, fingerprint, layout) = match &declared.state {
        State::Volatile => return Ok(false),
        State::Host { reading, .. } => (reading.version, 0, (reading.layout)()),
        State::Resident(it) => (it.stamp.version, it.stamp.state, Layout::of_state(it.grain)),
    };
    let own = Revision { version, fingerprint, layout };
    let is_own = |old: &Revision| old.is_same(declared.kind, &own);
    let is_changed = !entry.states.last().is_none_or(is_own);
    let states = &mut entry.states;
    match &declared.state {
        State::Host { reading, is_key } => {
            let is_adopted = states.is_empty();
            check_versions(store, declared, source, reading, states).await?;
            if states.last() != Some(&own) {
                check_layouts(store, declared, source, reading, &own, states, is_adopted).await?;
            }
            let is_key = if is_rekeyed { |_: &[u8]| true } else { *is_key };
            sample(store, declared, source, reading, states, is_key).await?;
        }
        // The checkpoints' own check follows, so the pages need no look if nothing has changed.
        State::Resident(_) if !is_rekeyed && *states == std::slice::from_ref(&own) => {}
        State::Resident(schema) => {
            check_resident(store, source, schema, &own.layout, states, is_rekeyed).await?;
        }
        State::Volatile => {}
    }
    states.retain(|old| !is_own(old));
    states.push(own);
    Ok(is_changed)
}

async fn check_versions(
    store: &Timed,
    declared: &Declared,
    source: &str,
    reading: &Reading,
    states: &mut Vec<Revision>,
) -> Result<(), StartError> {
    let (grain, current) = (declared.name.clone(), reading.version);
    if states.is_empty() && reading.migrates {
        // Records from before the catalog may have any earlier version.
        let unknown = |version| Revision { version, fingerprint: 0, layout: Layout::unknown() };
        states.extend(current.checked_sub(1).map(unknown));
    }
    let is_unread = |version: u32| match version.cmp(&current) {
        Ordering::Less => !reading.migrates,
        Ordering::Equal => false,
        Ordering::Greater => true,
    };
    if states.iter().any(|it| is_unread(it.version)) {
        if let Some(stored) = survey::find_version(store, source, is_unread).await? {
            let cause = StateError::Version { stored, current };
            return Err(CatalogError::State { grain, cause }.into());
        }
        states.retain(|it| !is_unread(it.version));
    }
    Ok(())
}

/// Checks a host type whose layout is new against those of its version. Where they cannot tell, or
/// are too many, this reads every record, and keeps only the layouts that some record needs.
async fn check_layouts(
    store: &Timed,
    declared: &Declared,
    source: &str,
    reading: &Reading,
    own: &Revision,
    states: &mut Vec<Revision>,
    is_adopted: bool,
) -> Result<(), StartError> {
    let (version, check) = (own.version, reading.check);
    let refuse = |difference: String| {
        Err(CatalogError::Layout { grain: declared.name.clone(), version, difference }.into())
    };
    let first = states.partition_point(|it| it.version < version);
    let fits = states[first..].iter().map(|it| compare(Kind::Host, &it.layout, &own.layout));
    let fits = Vec::from_iter(fits);
    // A program that has run before may come back while no record has what it lacks.
    if let Some(Fit::Different(difference)) = fits.last().filter(|_| !fits.contains(&Fit::Same))
        && survey::find_version(store, source, |stored| stored == version).await?.is_some()
    {
        return refuse(difference.clone());
    }
    let misfit = fits.iter().rev().find_map(Fit::misfit);
    let others = fits.iter().filter(|fit| **fit != Fit::Same).count();
    if misfit.is_none() && !is_adopted && others < MOST_LAYOUTS {
        return Ok(());
    }

    let fitting = states.split_off(first).into_iter().zip(&fits);
    let fitting = fitting.filter(|(_, fit)| !matches!(fit, Fit::Same | Fit::Different(_)));
    let earlier = Vec::from_iter(fitting.map(|(revision, _)| revision));
    // The last program's layout stays, so that it can come back.
    let mut is_needed = Vec::from_iter((1..=earlier.len()).map(|count| count == earlier.len()));
    let mut from = Vec::new();
    while let Some(page) = store.page(source, &mut from, SCAN_PAGE).await? {
        for record in page.iter().filter(|it| version_of(&it.value) == Some(version)) {
            match (catch_unwind(|| check(&record.value, version, &earlier)), misfit) {
                (Ok(Ok(None)), _) => {}
                (Ok(Ok(Some(place))), _) => is_needed[place] = true,
                (Ok(Err(StateError::Shape { .. })), Some(it)) => return refuse(it.to_owned()),
                (Ok(Err(StateError::Shape { .. })), None) if is_adopted => {
                    return refuse(format!(
                        "the record with the key {:02x?} has other fields, and is from before the \
                         store's catalog; start once with the type as it was",
                        record.key
                    ));
                }
                // A grain's thread, with its larger stack, may yet read this one.
                _ => is_needed.fill(true),
            }
        }
    }
    states.extend(earlier.into_iter().zip(is_needed).filter(|it| it.1).map(|it| it.0));
    if states.len() - first >= MOST_LAYOUTS {
        return refuse(format!(
            "its records have {MOST_LAYOUTS} layouts, which is the limit; have the last program \
             `scan` and `load` them"
        ));
    }
    Ok(())
}

/// Refuses a type that can read none of its first records. That finds what the catalog cannot: a
/// change before the store had one, or in a part of a layout that is unknown.
async fn sample(
    store: &Timed,
    declared: &Declared,
    source: &str,
    reading: &Reading,
    states: &[Revision],
    is_key: fn(&[u8]) -> bool,
) -> Result<(), StartError> {
    let (mut refusal, check) = (Ok(()), reading.check);
    let (current, migrates) = (reading.version, reading.migrates);
    for record in store.scan(source, &[], CATALOG_SAMPLE).await? {
        match catch_unwind(|| is_key(&record.key).then(|| check(&record.value, current, states))) {
            Ok(None) => refusal = Err(other_key(declared, None)),
            Ok(Some(Ok(_))) => return Ok(()),
            Ok(Some(Err(StateError::Version { stored, .. }))) if migrates && stored < current => {
                return Ok(());
            }
            Ok(Some(Err(cause @ (StateError::Version { .. } | StateError::Shape { .. })))) => {
                refusal = Err(CatalogError::State { grain: declared.name.clone(), cause });
            }
            // That is a fault of this one record.
            _ => {}
        }
    }
    Ok(refusal?)
}

async fn check_resident(
    store: &Timed,
    source: &str,
    schema: &Schema,
    layout: &Layout,
    states: &mut Vec<Revision>,
    is_rekeyed: bool,
) -> Result<(), StartError> {
    let mut stamps =
        relocation::stamps(store, source).await.map_err(crate::error::CheckpointError::from)?;
    // A transaction's states may be stored before their type has any page.
    visit_messages(store, source, |it| {
        stamps.extend(stamp_of_states(it).filter(|it| !stamps.contains(it)))
    })
    .await?;
    states.retain(|it| stamps.iter().any(|stamp| it.has_stamp(stamp)));
    for mut stamp in stamps {
        if is_rekeyed {
            (stamp.key, stamp.key_size) = (schema.stamp.key, schema.stamp.key_size);
        }
        let reader =
            schema.migration(&stamp)?.map_or(layout.clone(), |it| Layout::of_data(it.from));
        let stored = states.iter().find(|it| it.has_stamp(&stamp));
        let fit = stored.map(|old| compare(Kind::Resident, &old.layout, &reader));
        if let Some(difference) = fit.as_ref().and_then(Fit::misfit).map(str::to_owned) {
            let (grain, version) = (schema.name.clone(), stamp.version);
            return Err(CatalogError::Layout { grain, version, difference }.into());
        }
        schema.conversion(&stamp, states)?;
    }
    Ok(())
}

pub fn other_key(declared: &Declared, stored: Option<&Layout>) -> CatalogError {
    let (grain, key) = (declared.name.clone(), &declared.key);
    let (stored, key) = match stored {
        Some(old) if old.describe() == key.describe() => {
            let is_own =
                compare(Kind::Host, &old.without_own_keys(), &key.without_own_keys()) == Fit::Same;
            let how =
                if is_own { ", with other fields or another `decode` or `Debug`" } else { "" };
            (Some(old.describe_in_full() + how), key.describe_in_full())
        }
        _ => (stored.map(Layout::describe), key.describe()),
    };
    CatalogError::Key { grain, stored, key }
}
