//! The cold tier of one grain type: its deactivated grains, and the moves between it and the device.
//!
//! A grain is on the device or in the cold tier, never on both. While any is in the cold tier, or
//! waits to be brought, the type's table is sealed: the device hands the host every message for a
//! key that it lacks, and activates none by itself.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use warpgrain_kernels::runtime::cell::{DIRTY, FRESH, GONE, ONE_STASHED, STUCK, TOUCHED};

use super::hooks::Hooks;
use super::timers::TierTimers;
use crate::resident::executor::paused::{HAS_STASHED, Paused, Pick};
use crate::resident::hub::Hub;
use crate::resident::options::{Durability, GrainOptions};
use crate::resident::plan::Room;
use crate::resident::records::Shape;
use crate::resident::watch::Moves;
use crate::{CallErrorKind, DeviceError};

pub(crate) type Key = Box<[u32]>;

pub(crate) struct ColdTier {
    pub(crate) grain: usize,
    pub(crate) shape: Shape,
    pub(crate) options: GrainOptions,
    pub(crate) room: Room,
    pub(crate) hooks: Hooks,
    pub(crate) default_state: Box<[u8]>,
    pub(crate) cold: HashMap<Key, Box<[u8]>>,
    /// What has changed since the last snapshot, beside the device's dirty records.
    pub(crate) dirty: HashSet<Key>,
    /// As a snapshot gives them.
    pub(crate) deleted: Vec<u8>,
    pub(crate) cleared: bool,
    /// How many of the device's records belong to removed grains.
    pub(crate) removed: usize,
    /// Rises whenever the device's records get new numbers.
    pub(crate) numbering: u64,
    pub(crate) moves: Moves,
    pub(super) timers: TierTimers,
}

impl ColdTier {
    pub(crate) fn is_stored(&self) -> bool {
        self.options.durability != Durability::Volatile
    }

    pub(crate) fn has_cold(&self) -> bool {
        !self.cold.is_empty()
    }

    pub(crate) fn cold_count(&self) -> usize {
        self.cold.len()
    }

    /// The keys of the cold grains whose states are picked.
    pub(crate) fn cold_keys(&self, picks: impl Fn(&[u8]) -> bool) -> Vec<Key> {
        self.cold.iter().filter(|(_, state)| picks(state)).map(|(key, _)| key.clone()).collect()
    }

    /// How many records belong to removed grains, and how often records have got new numbers.
    pub(crate) fn numbering(&self) -> (usize, u64) {
        (self.removed, self.numbering)
    }

    /// Whether only the host may activate its grains, even if none is cold.
    pub(crate) fn needs_host(&self) -> bool {
        self.hooks.activates() || !self.cold.is_empty()
    }

    /// Forgets all, after the device has.
    pub(crate) fn reset(&mut self) {
        (self.cold, self.dirty, self.deleted, self.cleared) = Default::default();
        (self.removed, self.numbering) = (0, self.numbering + 1);
        self.timers.reset();
    }

    pub(crate) fn keep(&mut self, key: &[u32], state: Box<[u8]>, dirty: bool) {
        if dirty && (self.is_stored() || self.options.tracks_changes) {
            self.dirty.insert(key.into());
        } else {
            self.dirty.remove(key);
        }
        self.cold.insert(key.into(), state);
        self.note_cold_timers(key);
    }

    /// How many grains there are, and how many of them are on the device.
    pub(crate) fn counts(&self, device: &mut dyn Paused) -> Result<(usize, usize), DeviceError> {
        let live = device.occupancy(self.grain)?.0 - self.removed;
        Ok((live + self.cold.len(), live))
    }

    /// Moves the records that `pick` selects to the cold tier, unless they have messages on the
    /// host.
    pub(crate) fn evict(
        &mut self,
        hub: &Arc<Hub>,
        device: &mut dyn Paused,
        pick: Pick<'_>,
    ) -> Result<usize, DeviceError> {
        let pick = Pick { none_of: pick.none_of | HAS_STASHED | GONE, removes: true, ..pick };
        let records = device.select(self.grain, pick)?;
        self.removed += records.len();
        self.moves.paged_out += records.len() as u64;
        for record in records.read_all()?.chunks_exact(self.shape.stride) {
            let (key, mut state) = (self.shape.key(record), Box::from(self.shape.state(record)));
            let changed = self.hooks.deactivate(hub, device, key, &mut state);
            self.keep(key, state, changed || record[1] & DIRTY != 0);
        }
        Ok(records.len())
    }

    /// Makes the device's records look unused, so that the next look shows which have been used.
    pub(crate) fn age(&self, device: &mut dyn Paused) -> Result<(), DeviceError> {
        let touched = Pick { all_of: TOUCHED, clear: TOUCHED, copies: false, ..Pick::ALL };
        device.select(self.grain, touched).map(drop)
    }

    /// Grows the table, as far as its budget allows, and with `moves` compacts it too. Returns how
    /// many records are free then.
    pub(crate) fn grow(
        &mut self,
        device: &mut dyn Paused,
        wanted: usize,
        moves: bool,
    ) -> Result<usize, DeviceError> {
        self.moves.edits += 1;
        let (used, capacity) = device.occupancy(self.grain)?;
        let compacts = moves && self.removed > 0;
        let kept = if compacts { used - self.removed } else { used };
        let needed = kept.saturating_add(wanted);
        let larger = if needed > capacity - capacity / 4 { needed.max(2 * capacity) } else { 0 };
        // It is paged only once it must be, and then only the part in the host's memory doubles.
        let Room { near, .. } = self.room;
        let far = (2 * capacity.saturating_sub(near)).max(near / 16);
        let most = if needed <= near { near } else { needed.max(near + far) };
        let larger = larger.min(most).min(self.room.budget).max(capacity);
        if capacity - used >= wanted || larger == capacity && !compacts {
            return Ok(capacity - used);
        }
        match device.rebuild(self.grain, larger, compacts) {
            Err(error @ DeviceError::OutOfMemory { .. }) if larger > capacity => {
                tracing::warn!("a grain table stays at {capacity} grains: {error}");
                self.room.budget = capacity;
                return self.grow(device, wanted, moves);
            }
            rebuilt => rebuilt?,
        }
        self.timers.note_rebuilt(kept);
        if compacts {
            (self.removed, self.numbering) = (0, self.numbering + 1);
        }
        Ok(larger - kept)
    }

    /// Frees the records of removed grains, if it can, before a full table stashes the messages for all new keys.
    pub(crate) fn compact_in_time(&mut self, device: &mut dyn Paused) -> Result<(), DeviceError> {
        let (used, capacity) = device.occupancy(self.grain)?;
        if capacity - used >= capacity / 4 || self.removed <= capacity / 2 {
            return Ok(());
        }
        match self.grow(device, capacity - used + 1, true) {
            Err(DeviceError::OutOfMemory { .. }) => Ok(()),
            grown => grown.map(drop),
        }
    }

    /// Brings grains to the device for the messages that wait for them. With `moves`, others may
    /// leave to make room. Returns whether another try may get further at once.
    pub(crate) fn admit(
        &mut self,
        hub: &Arc<Hub>,
        device: &mut dyn Paused,
        moves: bool,
    ) -> Result<bool, DeviceError> {
        let mut keys = hub.stash.absent(self.grain, self.room.budget.div_ceil(2));
        if keys.is_empty() {
            return Ok(false);
        }
        let mut has_refused = false;
        let (mut total, _) = self.counts(device)?;
        keys.retain(|key| {
            total += usize::from(!self.cold.contains_key(&key[..]));
            let fits = total <= self.room.capacity || self.cold.contains_key(&key[..]);
            if !fits {
                hub.stash.refuse(
                    hub,
                    self.grain,
                    key,
                    &CallErrorKind::TableFull { capacity: self.room.capacity },
                );
            }
            has_refused |= !fits;
            fits
        });
        let first = keys.first().cloned();
        has_refused |= self.bring(hub, device, keys, moves)?;
        if moves && first.is_some() && hub.stash.absent(self.grain, 1).pop() == first {
            let (keys, count) = hub.stash.spare(&hub.program, self.grain);
            if count > 0 {
                let pick = Pick { keys: Some((&keys, count)), ..Pick::ALL };
                device.select(
                    self.grain,
                    Pick { clear: HAS_STASHED | STUCK, copies: false, ..pick },
                )?;
                return self.evict(hub, device, pick).map(|_| true);
            }
        }
        Ok(has_refused)
    }

    /// Brings as many of these grains to the device as there is room for. Returns whether any was refused.
    pub(super) fn bring(
        &mut self,
        hub: &Arc<Hub>,
        device: &mut dyn Paused,
        mut keys: Vec<Vec<u32>>,
        moves: bool,
    ) -> Result<bool, DeviceError> {
        let (_, live) = self.counts(device)?;
        if moves && live + keys.len() > self.room.budget {
            // A quarter at once, since each rebuild reads the whole table.
            let limit = (live + keys.len() - self.room.budget).max(self.room.budget / 4);
            let unused = self.evict(hub, device, Pick { none_of: TOUCHED, limit, ..Pick::ALL })?;
            self.evict(hub, device, Pick { limit: limit - unused, ..Pick::ALL })?;
            self.age(device)?;
        }
        let room = self.grow(device, keys.len(), moves)?.min(keys.len());
        keys.drain(room..).for_each(|key| self.note_cold_timers(&key));

        let mut records = Vec::new();
        for key in &keys {
            let mut state = self.cold.get(&key[..]).unwrap_or(&self.default_state).clone();
            match self.hooks.activate(hub, device, key, &mut state) {
                Ok(changed) => {
                    let fresh = if self.cold.contains_key(&key[..]) { 0 } else { FRESH };
                    self.moves.paged_in += u64::from(self.cold.remove(&key[..]).is_some());
                    let dirty = if self.dirty.remove(&key[..]) || changed { DIRTY } else { 0 };
                    let waiting = hub.stash.bring(hub, self.grain, key);
                    self.shape.push(
                        &mut records,
                        waiting * ONE_STASHED + dirty + fresh,
                        key,
                        &state,
                    );
                }
                Err(fault) if hub.stash.has_messages_for(self.grain, key) => {
                    hub.stash.refuse(hub, self.grain, key, &CallErrorKind::Failed(fault));
                }
                // It was wanted for a timer, which now waits for the grain's next activation.
                Err(fault) => self.hooks.report_activation(hub, key, fault),
            }
        }
        self.place(device, &records)?;
        Ok(records.len() < keys.len() * self.shape.stride)
    }
}
