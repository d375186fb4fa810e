//! Whom a message is for, in terms that hold in every program and every run.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::format::{SHARDS, shard_of};

/// What stands for a grain type in the address of a `#[transaction(host)]`.
pub const HOST_FUNCTIONS: &str = "warpgrain.transactions";

/// Host and resident grains have shards of their own, so that they are placed apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    Resident,
    Host,
}

impl Kind {
    pub fn shards(self) -> Range<usize> {
        let first = self as usize * SHARDS;
        first..first + SHARDS
    }

    #[inline]
    pub fn shard_of(self, key: &[u8]) -> usize {
        self.shards().start + shard_of(key)
    }

    /// Says of each shard whether it is of this kind.
    pub fn mask(self) -> Vec<bool> {
        (0..super::SLOTS)
            .map(|shard| self.shards().contains(&shard) || shard == self.whole())
            .collect()
    }

    /// Where a lone silo keeps messages for all grains of a type.
    pub fn whole(self) -> usize {
        2 * SHARDS + self as usize
    }
}

/// A method of a grain type.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Address {
    pub kind: Kind,
    /// The name under which the type is stored.
    pub grain: String,
    pub method: String,
    /// The fingerprint of a resident grain's key; 0 for a host grain's.
    pub key: u64,
    /// The fingerprint of the argument; 0 for serde's types, each of whose values carries its own.
    pub argument: u64,
}

impl Address {
    /// What stands for a method in a transaction's address. No method has such a name.
    pub fn of_transaction(name: &str) -> String {
        format!("<{name}>")
    }

    pub fn is_transaction(&self) -> bool {
        self.method.starts_with('<')
    }

    /// Whether it is a transaction that no one device is sure to run.
    pub fn needs_coordinator(&self, in_cluster: bool) -> bool {
        self.is_transaction() && (in_cluster || self.grain == HOST_FUNCTIONS)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}::{}", self.grain, self.method)
    }
}

/// One number for the fingerprints of several types, in their order.
pub fn signature<const N: usize>(fingerprints: [u64; N]) -> u64 {
    let step = |sum: u64, next: u64| (sum.rotate_left(23) ^ next).wrapping_mul(0x0100_0000_01B3);
    fingerprints.into_iter().fold(1, step)
}
