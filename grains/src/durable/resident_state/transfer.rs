//! Moves grains between the runtime and the archive.

use std::mem::take;

use warpgrain_bridge::CallErrorKind;
use warpgrain_bridge::resident::{Runtime, Snapshot};

use super::archive::Archive;
use crate::error::CheckpointError;
use crate::format::Kind;

/// Brings all stored grains into an empty runtime.
pub async fn restore(
    archive: &mut Archive,
    runtime: &Runtime,
    now: u64,
) -> Result<(), CheckpointError> {
    for stored_type in 0..archive.stored_types().len() {
        let grain = archive.stored_types()[stored_type].schema.grain;
        let name = archive.stored_types()[stored_type].schema.name.clone();
        let restore = async |grains: &[u8]| {
            runtime.restore(grain, grains).await.map_err(|error| match *error.kind() {
                CallErrorKind::TableFull { capacity } => {
                    CheckpointError::TooMany { grain: name.clone(), capacity }
                }
                _ => error.into(),
            })
        };
        archive.read(stored_type, now, restore).await?;
    }
    // Only now that every type has opened is anything stored in its migrated form.
    let tag = archive.tag().map(<[u8]>::to_vec);
    Ok(archive.write(tag.as_deref()).await?)
}

/// Deletes expired grains from the runtime, so that the next snapshot deletes them from the store.
pub async fn expire(
    archive: &mut Archive,
    runtime: &Runtime,
    now: u64,
) -> Result<(), CheckpointError> {
    // The runtime spares what was written since the last snapshot, and the store must have all before.
    if archive.next_sweep().is_none_or(|at| now < at) || !archive.is_current() {
        return Ok(());
    }
    for stored_type in 0..archive.stored_types().len() {
        let keys = archive.sweep(stored_type, now).await?;
        if !keys.is_empty() {
            runtime.expire(archive.stored_types()[stored_type].schema.grain, &keys).await?;
        }
    }
    Ok(())
}

/// Empties a snapshot into the archive.
pub fn note(archive: &mut Archive, snapshot: &mut Snapshot, now: u64) {
    for stored_type in archive.stored_types() {
        let state = stored_type.schema.grain.state;
        for changes in snapshot.changes.iter_mut().filter(|changes| changes.grain.state == state) {
            if changes.cleared {
                stored_type.clear();
            }
            stored_type.note(Kind::Deleted, &take(&mut changes.deleted), now);
            stored_type.note(Kind::Written, &take(&mut changes.written), now);
        }
    }
}
