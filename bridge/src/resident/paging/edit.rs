//! Reading and changing grains' states from the host, wherever each grain is.

use std::collections::HashSet;
use std::sync::Arc;

use warpgrain_kernels::runtime::cell::{DIRTY, GONE, ONE_STASHED};

use super::cold_tier::ColdTier;
use crate::resident::executor::paused::{Paused, Pick};
use crate::resident::hub::Hub;
use crate::resident::records::append;
use crate::{CallErrorKind, DeviceError};

/// The bytes of deleted keys among which repeats are not looked for.
const REPEATED_BYTES: usize = 32 << 20;

/// Which of the named grains a deletion takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Which {
    All,
    /// Those that have not changed since the last snapshot.
    Unchanged,
    /// Those that have deleted themselves. Unless it `removes` their records, they start afresh.
    Gone {
        removes: bool,
    },
}

impl ColdTier {
    pub(crate) fn peek(
        &self,
        device: &mut dyn Paused,
        key: &[u32],
    ) -> Result<Option<Box<[u8]>>, DeviceError> {
        if let Some(state) = self.cold.get(key) {
            return Ok(Some(state.clone()));
        }
        let record =
            device.select(self.grain, Pick { keys: Some((key, 1)), ..Pick::ALL })?.read_all()?;
        Ok((!record.is_empty()).then(|| self.shape.state(&record).into()))
    }

    /// Sets the states of records whose keys all differ, and whose `status` is `DIRTY` or 0. With
    /// `has_waiting`, messages wait for some absent grains, which only the pager may bring.
    pub(crate) fn put(
        &mut self,
        device: &mut dyn Paused,
        records: &[u32],
        has_waiting: bool,
    ) -> Result<(), CallErrorKind> {
        let (shape, count) = (self.shape, records.len() / self.shape.stride);
        let (total, _) = self.counts(device)?;
        let to_device = !has_waiting && !self.needs_host();
        if to_device
            && total + count <= self.room.capacity.min(self.room.near)
            && self.grow(device, count, true)? >= count
        {
            return Ok(self.place(device, records)?);
        }

        let all = || records.chunks_exact(shape.stride);
        let keys: Vec<u32> = all().flat_map(|record| shape.key(record)).copied().collect();
        let there = device
            .select(self.grain, Pick { keys: Some((&keys, count)), ..Pick::ALL })?
            .read_all()?;
        let there: HashSet<&[u32]> =
            there.chunks_exact(shape.stride).map(|it| shape.key(it)).collect();
        let is_new = |key: &[u32]| !there.contains(key) && !self.cold.contains_key(key);
        let new = all().filter(|record| is_new(shape.key(record))).count();
        if total + new > self.room.capacity {
            return Err(CallErrorKind::TableFull { capacity: self.room.capacity });
        }
        let mut free = if to_device { self.grow(device, new, true)? } else { 0 };
        let mut placed = Vec::new();
        for record in all() {
            let key = shape.key(record);
            if there.contains(key) || free > 0 {
                free -= usize::from(!there.contains(key));
                placed.extend(record);
            } else {
                self.keep(key, shape.state(record).into(), record[1] & DIRTY != 0);
            }
        }
        Ok(self.place(device, &placed)?)
    }

    /// Deletes the grains with these keys, or all. Returns how many there were.
    pub(crate) fn delete(
        &mut self,
        hub: &Arc<Hub>,
        device: &mut dyn Paused,
        keys: Option<&[&[u32]]>,
        which: Which,
    ) -> Result<usize, DeviceError> {
        let keys = keys.map(|keys| foldhash::HashSet::<&[u32]>::from_iter(keys.iter().copied()));
        let flat: Vec<u32> = keys.iter().flatten().copied().flatten().copied().collect();
        let pick = Pick {
            keys: keys.as_ref().map(|keys| (&flat[..], keys.len())),
            all_of: if matches!(which, Which::Gone { .. }) { GONE } else { 0 },
            none_of: if which == Which::Unchanged { DIRTY } else { 0 },
            removes: which != Which::Gone { removes: false },
            ..Pick::ALL
        };
        let (shape, mut gone, mut emptied) = (self.shape, Vec::new(), Vec::new());
        let records = device.select(self.grain, pick)?;
        let mut count = records.len();
        self.removed += count;
        for part in records.parts() {
            for record in part?.chunks_exact(shape.stride) {
                if keys.is_some() {
                    append(&mut gone, shape.unpadded(shape.key(record)), &[]);
                }
                // A grain whose messages wait on the host keeps its record, and starts afresh.
                if record[1] >= ONE_STASHED || !pick.removes {
                    let (key, mut state) = (shape.key(record), self.default_state.clone());
                    let changed = self.hooks.start_afresh(hub, device, key, &mut state);
                    shape.push(&mut emptied, if changed { DIRTY } else { 0 }, key, &state);
                    self.removed -= 1;
                }
            }
        }
        self.place(device, &emptied)?;

        let Some(keys) = keys else {
            count += std::mem::take(&mut self.cold).len();
            (self.dirty, self.deleted, self.cleared) = (HashSet::new(), Vec::new(), true);
            return Ok(count);
        };
        for key in keys {
            let is_taken =
                which == Which::All || which == Which::Unchanged && !self.dirty.contains(key);
            if is_taken && self.cold.remove(key).is_some() {
                self.dirty.remove(key);
                append(&mut gone, shape.unpadded(key), &[]);
                count += 1;
            }
        }
        if self.is_stored() {
            self.note_deleted(&gone);
        }
        Ok(count)
    }

    /// Drops repeats before the list takes much more memory, since snapshots may be far apart.
    fn note_deleted(&mut self, keys: &[u8]) {
        let Self { deleted, shape, .. } = self;
        if deleted.len() + keys.len() > deleted.capacity().max(REPEATED_BYTES) {
            let distinct =
                foldhash::HashSet::from_iter(deleted.chunks_exact(shape.key_bytes.max(1)));
            *deleted = distinct.into_iter().flatten().copied().collect();
            deleted.reserve(deleted.len() + keys.len());
        }
        deleted.extend_from_slice(keys);
    }
}
