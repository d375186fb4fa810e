//! Why a grain's state was not read or written.

use warpgrain_bridge::CallErrorKind;

use crate::store::StoreError;

/// A failure to load or save a host grain's durable state.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StateError {
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The stored state has another version, and nothing migrates it. A `migrate` function returns
    /// this for a version that it does not know.
    #[error("the stored state has version {stored}, and the program has version {current}; {}",
        if stored < current { "give the grain a `migrate` function" } else { "run a newer program" })]
    Version {
        /// The version in the store.
        stored: u32,
        /// The version of the grain's type.
        current: u32,
    },
    /// The stored state was written from a type with other fields.
    #[error(
        "the stored state of version {version} does not fit the fields of `{state}`; after a \
         change to a state, raise the grain's `version` and give it a `migrate` function"
    )]
    #[non_exhaustive]
    Shape {
        /// The version in the store.
        version: u32,
        /// The type that it was to be read as.
        state: &'static str,
    },
    /// The grain type is not durable, or not registered.
    #[error(
        "{0} is no durable grain type of this silo; mark it `durable`, and add it to the builder"
    )]
    NotDurable(&'static str),
    /// A state was asked for, or given, as another type than it has.
    #[error("this grain's state is a `{expected}`, not a `{found}`")]
    #[non_exhaustive]
    Type {
        /// The state's type.
        expected: &'static str,
        /// The type that was named.
        found: &'static str,
    },
    /// A record's key was written from another type.
    #[error("a stored key is no `{0}`; convert the stored keys with `rekeyed`")]
    Key(&'static str),
    /// A type has too many states for one snapshot.
    #[error(
        "there are more than {0} stored states, which is all that `scan` holds; use `scan_in_pages`"
    )]
    TooMany(usize),
    /// The record is no state that this version of warpgrain knows.
    #[error("the stored record has an unknown format; upgrade warpgrain")]
    Format,
    /// There is no room for the turn's one-way messages, so neither they nor its change are stored.
    #[error("{0}")]
    Messages(warpgrain_bridge::Overload),
    /// The state cannot be written so that it reads back.
    #[error(
        "`{state}` cannot be stored: {why}; avoid `flatten`, `untagged`, `tag`, \
         `skip_serializing_if` and types such as JSON values, which bincode cannot read back"
    )]
    #[non_exhaustive]
    Unstorable {
        /// The state's type.
        state: &'static str,
        /// What went wrong.
        why: String,
    },
    /// A value has too many structs, enums, options and collections inside each other.
    #[error(
        "`{state}` nests more than {limit} levels deep, or deeper than the stack allows; keep a \
         long list or a deep tree in a `Vec`"
    )]
    #[non_exhaustive]
    TooDeep {
        /// The value's type.
        state: &'static str,
        /// The most levels that are allowed.
        limit: usize,
    },
}

impl StateError {
    /// The error for the caller of the turn whose change was to be saved.
    pub(crate) fn into_kind(self) -> CallErrorKind {
        match self {
            Self::Store(StoreError::Uncertain(_)) => CallErrorKind::MaybeStored(self.to_string()),
            _ => CallErrorKind::NotStored(self.to_string()),
        }
    }
}
