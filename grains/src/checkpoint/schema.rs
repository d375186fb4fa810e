//! A stored grain type, and whether stored bytes fit it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use warpgrain_kernels::grain::{GrainType, TypeInfo};

use super::CheckpointError;
use crate::format::{Kind, Run, Stamp, fingerprint};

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
        Self { grain, name: grain.name.to_owned(), stamp, migrations: Vec::new(), expiry: None }
    }

    /// The latest time of a write that has expired at `now`.
    pub fn expired_at(&self, now: u64) -> Option<u64> {
        now.checked_sub(self.expiry?.as_nanos().div_ceil(1_000_000).try_into().ok()?)
    }

    /// The way from states with the stamp `stored` to this type: none if they are of this type.
    pub fn migration(&self, stored: &Stamp) -> Result<Option<&Migration>, CheckpointError> {
        if *stored == self.stamp {
            return Ok(None);
        }
        let (grain, version) = (self.name.clone(), stored.version);
        if (stored.key, stored.key_size) != (self.stamp.key, self.stamp.key_size) {
            return Err(CheckpointError::Key { grain, key: self.grain.key.name });
        }
        let current = self.stamp.version;
        if version == current {
            return Err(CheckpointError::Layout { grain, version, state: self.grain.state.name });
        }
        match self.migrations.iter().rfind(|it| it.version == version && version < current) {
            None => Err(CheckpointError::Version { grain, stored: version, current }),
            Some(it)
                if (fingerprint(it.from), it.from.size) != (stored.state, stored.state_size) =>
            {
                Err(CheckpointError::Layout { grain, version, state: it.from.name })
            }
            fitting => Ok(fitting),
        }
    }

    /// Turns runs of grains with the stamp `stored`, which `migration` fits, into this type.
    pub fn migrate(
        &self,
        migration: &Migration,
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
                let convert = AssertUnwindSafe(|| (migration.convert)(state, &mut new[key_size..]));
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
