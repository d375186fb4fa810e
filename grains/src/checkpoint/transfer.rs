//! Moves grains between the runtime and the archive.

use std::mem::take;

use warpgrain_bridge::CallErrorKind;
use warpgrain_bridge::resident::{Cut, InFlight, Runtime};

use super::CheckpointError;
use super::archive::{Archive, Message};
use super::format::Kind;

/// Brings all stored grains into an empty runtime, and gives the messages in flight to them.
pub async fn restore(
    archive: &mut Archive,
    runtime: &Runtime,
    now: u64,
) -> Result<Vec<InFlight>, CheckpointError> {
    let mut in_flight = Vec::new();
    for shelf in 0..archive.shelves().len() {
        let grain = archive.shelves()[shelf].schema.grain;
        let name = archive.shelves()[shelf].schema.name.clone();
        let restore = async |grains: &[u8]| {
            runtime.restore(grain, grains).await.map_err(|error| match *error.kind() {
                CallErrorKind::TableFull { capacity } => {
                    CheckpointError::TooMany { grain: name.clone(), capacity }
                }
                _ => error.into(),
            })
        };
        for Message { method, key, argument } in archive.read(shelf, now, restore).await? {
            in_flight.push(InFlight { grain, method: method as u16, key, argument });
        }
    }
    // Only now that every type has opened is anything stored in its migrated form.
    let tag = archive.tag().map(<[u8]>::to_vec);
    archive.write(tag.as_deref()).await?;
    Ok(in_flight)
}

/// Deletes expired grains from the runtime, so that the next cut deletes them from the store.
pub async fn expire(
    archive: &mut Archive,
    runtime: &Runtime,
    now: u64,
) -> Result<(), CheckpointError> {
    // The runtime spares what was written since the last cut, and the store must have all before.
    if archive.next_sweep().is_none_or(|at| now < at) || !archive.is_current() {
        return Ok(());
    }
    for shelf in 0..archive.shelves().len() {
        let keys = archive.sweep(shelf, now).await?;
        if !keys.is_empty() {
            runtime.expire(archive.shelves()[shelf].schema.grain, &keys).await?;
        }
    }
    Ok(())
}

/// Empties a cut into the archive.
pub fn note(archive: &mut Archive, cut: &mut Cut, now: u64) {
    for shelf in archive.shelves() {
        let state = shelf.schema.grain.state;
        for changes in cut.types.iter_mut().filter(|changes| changes.grain.state == state) {
            if changes.cleared {
                shelf.clear();
            }
            shelf.note(Kind::Deleted, &take(&mut changes.deleted), now);
            shelf.note(Kind::Written, &take(&mut changes.written), now);
        }
        let own = cut.messages.extract_if(.., |message| message.grain.state == state);
        let own =
            own.map(|it| Message { method: it.method.into(), key: it.key, argument: it.argument });
        shelf.note_messages(own.collect());
    }
}
