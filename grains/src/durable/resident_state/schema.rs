//! A stored grain type, and whether stored bytes fit it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use warpgrain_kernels::grain::{GrainType, TypeInfo};

use crate::envelope::{Address, Envelope};
use crate::error::CheckpointError;
use crate::format::{Kind, Run, Stamp, fingerprint};
use crate::value::layout::{Revision, Revisions};

/// Makes a state from one of an earlier version.
#[derive(Clone)]
pub struct Migration {
    pub version: u32,
    pub from: TypeInfo,
    pub convert: Convert,
}

/// Reads the old bytes, and writes the new ones.
type Convert = Arc<dyn Fn(&[u8], &mut [u8]) + Send + Sync>;

#[derive(Clone)]
pub struct Schema {
    pub grain: GrainType,
    pub name: String,
    pub stamp: Stamp,
    pub migrations: Vec<Migration>,
    pub expiry: Option<Duration>,
    pub revisions: Revisions,
}

impl Schema {
    pub fn new(grain: GrainType) -> Self {
        let stamp = Stamp {
            version: 1,
            key: fingerprint(grain.key),
            state: fingerprint(grain.state),
            key_size: grain.key.size,
            state_size: grain.state.size,
        };
        let (name, revisions) = (grain.name.to_owned(), Revisions::default());
        Self { grain, name, stamp, migrations: Vec::new(), expiry: None, revisions }
    }

    /// The latest time of a write that has expired at `now`.
    pub fn expired_at(&self, now: u64) -> Option<u64> {
        now.checked_sub(self.expiry?.as_nanos().div_ceil(1_000_000).try_into().ok()?)
    }

    /// The function for states with the stamp `stored`: none if they have this version.
    pub fn migration(&self, stored: &Stamp) -> Result<Option<&Migration>, CheckpointError> {
        let (grain, version, current) = (self.name.clone(), stored.version, self.stamp.version);
        if (stored.key, stored.key_size) != (self.stamp.key, self.stamp.key_size) {
            return Err(CheckpointError::Key { grain, key: self.grain.key.name });
        }
        match self.migrations.iter().rfind(|it| it.version == version && version < current) {
            None if version != current => {
                Err(CheckpointError::Version { grain, stored: version, current })
            }
            migration => Ok(migration),
        }
    }

    /// The way from states with the stamp `stored` to this type: none if they are of this type. The
    /// catalog must have found that the `revisions` fit.
    pub fn conversion(
        &self,
        stored: &Stamp,
        revisions: &[Revision],
    ) -> Result<Option<Convert>, CheckpointError> {
        if *stored == self.stamp {
            return Ok(None);
        }
        let (reader, default, migrate) = match self.migration(stored)? {
            Some(migration) => (migration.from, None, Some(migration.convert.clone())),
            None => (self.grain.state, Some(self.grain.store_default), None),
        };
        if (fingerprint(reader), reader.size) == (stored.state, stored.state_size) {
            return Ok(migrate);
        }
        let Some(revision) = revisions.iter().find(|it| it.has_stamp(stored)) else {
            let (grain, version) = (self.name.clone(), stored.version);
            return Err(CheckpointError::Layout { grain, version, state: reader.name });
        };
        let by_name = revision.layout.conversion(&(reader.layout)(), default);
        let Some(migrate) = migrate else { return Ok(Some(by_name.into())) };
        Ok(Some(Arc::new(move |old: &[u8], new: &mut [u8]| {
            let mut between = vec![0; reader.size];
            by_name(old, &mut between);
            migrate(&between, new);
        })))
    }

    /// The address of the messages in which a transaction stores its grains' new states.
    pub fn address_of_states(&self) -> Address {
        let Stamp { version, key, state, .. } = self.stamp;
        let (grain, method) = (self.name.clone(), format!("(state {version})"));
        Address { kind: crate::envelope::Kind::Resident, grain, method, key, argument: state }
    }

    /// The keys and states in such messages, made into this type. None if they are other messages, or do not fit.
    pub fn read_states(&self, envelope: &Envelope) -> Option<Vec<u8>> {
        let conversion =
            self.conversion(&stamp_of_states(envelope)?, &self.revisions.get()).ok()?;
        let Some(convert) = conversion else { return Some(envelope.bytes.clone()) };
        let mut bytes = Vec::new();
        for (key, old) in envelope.iter() {
            let mut new = vec![0; self.stamp.state_size];
            catch_unwind(AssertUnwindSafe(|| convert(old, &mut new))).ok()?;
            bytes.extend(key.iter().chain(&new));
        }
        Some(bytes)
    }

    /// Turns runs of grains with the stamp `stored`, which `conversion` is for, into this type.
    pub fn migrate(
        &self,
        conversion: &Convert,
        stored: &Stamp,
        runs: &mut [Run<'_>],
    ) -> Result<(), CheckpointError> {
        let (key_size, stride) = (stored.key_size, self.stamp.stride(Kind::Written));
        for run in runs {
            let grains = run.bytes.chunks_exact(stored.stride(Kind::Written));
            let mut migrated = vec![0; grains.len() * stride];
            for (old, new) in grains.zip(migrated.chunks_exact_mut(stride)) {
                let (key, state) = old.split_at(key_size);
                new[..key_size].copy_from_slice(key);
                let convert = AssertUnwindSafe(|| conversion(state, &mut new[key_size..]));
                catch_unwind(convert).map_err(|_| CheckpointError::Migration {
                    grain: self.name.clone(),
                    key: (self.grain.show_key)(key),
                    version: stored.version,
                })?;
            }
            run.bytes = migrated.into();
        }
        Ok(())
    }
}

/// The stamp of the states in messages for an [`address_of_states`](Schema::address_of_states).
pub fn stamp_of_states(envelope: &Envelope) -> Option<Stamp> {
    let Address { method, key, argument, .. } = &*envelope.address;
    let version = method.strip_prefix("(state ")?.strip_suffix(')')?.parse().ok()?;
    let (key_size, state_size) = (envelope.key_size, envelope.stride() - envelope.key_size);
    Some(Stamp { version, key: *key, state: *argument, key_size, state_size })
}
