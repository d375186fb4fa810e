//! Why resident grains were not stored or restored.

use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use crate::store::StoreError;

/// A failure to store resident grains, or to bring them back. What the store held is still there.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CheckpointError {
    /// The store failed, is damaged, or has a newer format.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The stored states have another version, and nothing migrates it.
    #[error("the stored states of `{grain}` have version {stored}, and the program has version \
        {current}; {}",
        if stored < current { "add `migrate` to its options" } else { "run a newer program" })]
    #[non_exhaustive]
    Version {
        /// The name under which the type is stored.
        grain: String,
        /// The version in the store.
        stored: u32,
        /// The version in the type's options.
        current: u32,
    },
    /// The stored states were written from a type with other fields, which the catalog lacks.
    #[error(
        "the stored states of `{grain}`, version {version}, do not fit the fields of `{state}`, \
         and the store's catalog lacks theirs; start once with the type as it was, or raise its \
         `version` and `migrate` from that"
    )]
    #[non_exhaustive]
    Layout {
        /// The name under which the type is stored.
        grain: String,
        /// The version in the store.
        version: u32,
        /// The type that they were to be read as.
        state: &'static str,
    },
    /// The stored grains have another type of key.
    #[error(
        "the stored grains of `{grain}` have another key than `{key}`; convert their keys with \
         `rekeyed` in its options"
    )]
    #[non_exhaustive]
    Key {
        /// The name under which the type is stored.
        grain: String,
        /// The key that the type has now.
        key: &'static str,
    },
    /// The function that migrates a state panicked.
    #[error("migrating `{grain}` {key} from version {version} panicked; mend the function")]
    #[non_exhaustive]
    Migration {
        /// The name under which the type is stored.
        grain: String,
        /// The grain's key.
        key: String,
        /// The version in the store.
        version: u32,
    },
    /// A stored message is for a method that is gone, or takes another argument.
    #[error(
        "stored messages to `{grain}::{method}` fit no method of this program; keep that method \
         and its argument until they have run"
    )]
    #[non_exhaustive]
    Message {
        /// The name under which the type is stored.
        grain: String,
        /// The method.
        method: String,
    },
    /// The store has more grains of a type than the silo has room for.
    #[error(
        "the store has more than {capacity} grains of `{grain}`, and all must be in memory; raise \
         its `capacity`, with a `device_capacity` if the device cannot hold them all"
    )]
    #[non_exhaustive]
    TooMany {
        /// The name under which the type is stored.
        grain: String,
        /// How many there is room for, on the device and on the host.
        capacity: usize,
    },
    /// The silo stores no tags.
    #[error(
        "this silo takes checkpoints by itself, which would outrun a tag; add \
        `tagged_checkpoints` to the builder, or call `save`"
    )]
    Untagged,
    /// The silo stores nothing without a tag.
    #[error("this silo stores its grains only with a tag; call `checkpoint`")]
    Tagged,
    /// No resident type is checkpointed or durable.
    #[error("no resident grain type is stored; add one with `ResidentOptions::checkpointed`")]
    NothingStored,
    /// The device did not give or take the grains, or the silo has shut down.
    #[error(transparent)]
    Runtime(#[from] CallError),
}

impl CheckpointError {
    pub(crate) fn of_runtime(kind: CallErrorKind) -> Self {
        CallError::new(kind, Outcome::DidNotRun, "checkpoint").into()
    }

    /// The error for callers whose changes it concerns. A write that failed is tried again.
    pub(crate) fn kind(&self) -> CallErrorKind {
        match self {
            Self::Runtime(error) => error.kind().clone(),
            _ => CallErrorKind::MaybeStored(self.to_string()),
        }
    }
}
