//! Why a silo did not start, or did not stop cleanly.

use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;

use warpgrain_bridge::DeviceError;
use warpgrain_bridge::resident::{self, SettleError};

use super::{CatalogError, CheckpointError, ConfigError};
use crate::store::StoreError;

/// Why a silo did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// A setting of the builder or of `#[grain(…)]` is out of range.
    #[error("{name} is {value}; choose a value from {} to {}", allowed.start(), allowed.end())]
    #[non_exhaustive]
    Setting {
        /// The setting.
        name: String,
        /// Its value.
        value: usize,
        /// The values that it may have.
        allowed: RangeInclusive<usize>,
    },
    /// A setting of a [`Config`](crate::Config) does not fit this program, or the other settings.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A port could not be opened.
    #[error("`{setting}` cannot listen on {address:?}: {cause}; give a free port, or HOST:PORT")]
    #[non_exhaustive]
    Listen {
        /// The setting that names the address.
        setting: &'static str,
        /// Its value.
        address: String,
        /// What the operating system said.
        cause: io::Error,
    },
    /// A grain type was added to the builder twice.
    #[error("the grain type {0} is registered twice; keep one registration")]
    Duplicate(&'static str),
    /// A grain type is durable or checkpointed, and the silo has no store.
    #[error("the grain type {0} keeps its state; give the builder a `store`")]
    NoStore(&'static str),
    /// Two durable grain types would share their records.
    #[error("two grain types are stored as `{0}`; give one `#[grain(durable, name = \"…\")]`")]
    StoredName(&'static str),
    /// A durable grain type is stored under a name that the silo uses itself.
    #[error("stored names that start with `$` or `warpgrain.` are the silo's own; change `{0}`")]
    ReservedName(&'static str),
    /// The options of grain types contradict each other, or the builder.
    #[error("{0}")]
    Options(String),
    /// The stored resident grains could not be brought back. They are as they were.
    #[error(transparent)]
    Restore(#[from] CheckpointError),
    /// The program's grain types differ from the stored ones.
    #[error(transparent)]
    Catalog(#[from] CatalogError),
    /// The store could not be read.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The device could not be opened, or did not take the resident grains.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// The resident grain types cannot run.
    #[error(transparent)]
    Resident(resident::StartError),
    /// A resident handler sends to a method of a host grain type that the silo lacks.
    #[error("a resident handler sends to `{0}`; add that host grain type to the builder too")]
    Unregistered(String),
    /// A subscription that the builder was given cannot be made.
    #[error(transparent)]
    Subscription(warpgrain_bridge::topic::TopicError),
    /// The silo cannot take part in its cluster as it was told to.
    #[error("the silo cannot join its cluster: {0}")]
    Cluster(String),
    /// The operating system refused the threads for host grains.
    #[error("cannot start the threads for host grains: {0}; lower `threads`")]
    Threads(#[source] io::Error),
}

impl From<resident::StartError> for StartError {
    fn from(error: resident::StartError) -> Self {
        match error {
            resident::StartError::Device(error) => Self::Device(error),
            other => Self::Resident(other),
        }
    }
}

/// Why a shutdown was not clean.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ShutdownError {
    /// Some host grains were still busy, and were dropped without their `on_deactivate`.
    #[error(
        "{grains} host grains were still busy after {waited:?}, and were cut off; \
         allow more time with `silo.with_timeout(…).shutdown()`"
    )]
    #[non_exhaustive]
    CutOff {
        /// How many.
        grains: usize,
        /// How long they had.
        waited: Duration,
    },
    /// Not all that the silo had has reached the store or the other nodes. The log has the causes.
    #[error(
        "not everything was kept: {shards} shards stayed behind, {grains} volatile grains start anew, \
     {cut_off} grains were cut off, and {messages} one-way messages are lost; the log has the causes"
    )]
    #[non_exhaustive]
    Lost {
        /// Shards that another node could have taken, and that did not go in time or under their
        /// lease. Their volatile grains start anew.
        shards: usize,
        /// Volatile host grains whose state could not be written.
        grains: usize,
        /// Host grains that were dropped in a turn or a hook, as for [`CutOff`](Self::CutOff).
        cut_off: usize,
        /// Queued one-way messages that neither ran nor went with their shards.
        messages: usize,
    },
    /// The resident grains' last state was not stored. The store has an earlier checkpoint.
    #[error("the resident grains' last changes are not stored: {0}")]
    Unsaved(CheckpointError),
    /// Messages without a caller failed, or were still in flight when the time was up.
    #[error(transparent)]
    Messages(#[from] SettleError),
    /// One of the silo's own turns awaited the shutdown, which waits for that turn.
    #[error(
        "the shutdown has begun, and goes on when this turn has ended; await it outside a turn"
    )]
    InTurn,
}
