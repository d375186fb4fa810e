//! Whether a type can read its stored states, by their versions and layouts.

use std::cmp::Ordering;
use std::panic::catch_unwind;

use super::compare::difference;
use super::program::{Declared, State};
use super::record::Entry;
use super::{CatalogError, Kind, Layout, survey};
use crate::checkpoint::{Schema, relocation};
use crate::limits::CATALOG_SAMPLE;
use crate::silo::StartError;
use crate::state::{Reading, StateError};
use crate::store::Timed;

/// Checks the states under the name `source`, and gives the entry the type's version. Versions that
/// it cannot read, and that no record has, leave the entry.
pub async fn carry_over(
    store: &Timed,
    declared: &Declared,
    source: &str,
    entry: &mut Entry,
    is_rekeyed: bool,
) -> Result<(), StartError> {
    let (version, layout) = match &declared.state {
        State::Volatile => return Ok(()),
        State::Host { reading, .. } => (reading.version, (reading.layout)()),
        State::Resident(schema) => (schema.stamp.version, Layout::of_data(schema.grain.state)),
    };
    let before = entry.states.clone();
    match &declared.state {
        State::Host { reading, is_key } => {
            check_host(store, declared, source, reading, &layout, &mut entry.states).await?;
            let is_key = if is_rekeyed { |_: &[u8]| true } else { *is_key };
            sample(store, declared, source, reading, is_key).await?;
        }
        // The checkpoints' own check follows, so the pages need no look if nothing has changed.
        State::Resident(_) if !is_rekeyed && before == [(version, layout.clone())] => {}
        State::Resident(schema) => {
            check_resident(store, source, schema, &layout, &mut entry.states, is_rekeyed).await?;
        }
        State::Volatile => {}
    }
    let is_compatible = |(latest, old): &(u32, Layout)| {
        // A resident enum cannot even grow.
        let is_same = declared.kind == Kind::Host || difference(&layout, old).is_none();
        *latest == version && difference(old, &layout).is_none() && is_same
    };
    if !entry.nodes.is_empty() && !before.last().is_none_or(is_compatible) {
        return Err(CatalogError::Hosted { grain: source.to_owned() }.into());
    }
    entry.states.retain(|(stored, _)| *stored < version);
    entry.states.push((version, layout));
    Ok(())
}

async fn check_host(
    store: &Timed,
    declared: &Declared,
    source: &str,
    reading: &Reading,
    layout: &Layout,
    states: &mut Vec<(u32, Layout)>,
) -> Result<(), StartError> {
    let (grain, current) = (declared.name.clone(), reading.version);
    if states.is_empty() && reading.migrates {
        // Records from before the catalog may have any earlier version.
        states.extend(current.checked_sub(1).map(|earlier| (earlier, Layout::unknown())));
    }
    let is_unread = |version: u32| match version.cmp(&current) {
        Ordering::Less => !reading.migrates,
        Ordering::Equal => false,
        Ordering::Greater => true,
    };
    if states.iter().any(|(version, _)| is_unread(*version)) {
        if let Some(stored) = survey::find_version(store, source, is_unread).await? {
            let cause = StateError::Version { stored, current };
            return Err(CatalogError::State { grain, cause }.into());
        }
        states.retain(|(version, _)| !is_unread(*version));
    }
    let same = states.iter().find(|(version, _)| *version == current);
    if let Some(difference) = same.and_then(|(_, old)| difference(old, layout))
        && survey::find_version(store, source, |version| version == current).await?.is_some()
    {
        return Err(CatalogError::Layout { grain, version: current, difference }.into());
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
    is_key: fn(&[u8]) -> bool,
) -> Result<(), StartError> {
    let (mut refusal, check) = (Ok(()), reading.check);
    let (current, migrates) = (reading.version, reading.migrates);
    for record in store.scan(source, &[], CATALOG_SAMPLE).await? {
        match catch_unwind(|| is_key(&record.key).then(|| check(&record.value, current))) {
            Ok(None) => refusal = Err(other_key(declared, None)),
            Ok(Some(Ok(()))) => return Ok(()),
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
    states: &mut Vec<(u32, Layout)>,
    is_rekeyed: bool,
) -> Result<(), StartError> {
    let stamps = relocation::stamps(store, source).await.map_err(crate::CheckpointError::from)?;
    states.retain(|(version, _)| stamps.iter().any(|stamp| stamp.version == *version));
    for mut stamp in stamps {
        if is_rekeyed {
            (stamp.key, stamp.key_size) = (schema.stamp.key, schema.stamp.key_size);
        }
        let reader =
            schema.migration(&stamp)?.map_or(layout.clone(), |it| Layout::of_data(it.from));
        let stored = states.iter().find(|(version, _)| *version == stamp.version);
        if let Some(difference) = stored.and_then(|(_, old)| difference(old, &reader)) {
            let (grain, version) = (schema.name.clone(), stamp.version);
            return Err(CatalogError::Layout { grain, version, difference }.into());
        }
    }
    Ok(())
}

pub fn other_key(declared: &Declared, stored: Option<&Layout>) -> CatalogError {
    let (grain, key) = (declared.name.clone(), declared.key.describe());
    CatalogError::Key { grain, stored: stored.map(Layout::describe), key }
}
