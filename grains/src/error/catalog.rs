//! How a program differs from its store.

use crate::value::StateError;

/// A difference between the program's grain types and the stored ones. The store is as it was.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CatalogError {
    /// The store has records of a type that the program lacks, or no longer stores.
    #[error(
        "the store has records of `{grain}`, which this program does not store; {}if they are \
         no longer needed, add `.retired({grain:?})` to the builder",
        as_renamed(grain, new)
    )]
    #[non_exhaustive]
    Missing {
        /// The name under which they are stored.
        grain: String,
        /// The program's types that the store does not know.
        new: Vec<String>,
    },
    /// The stored grains have another type of key.
    #[error(
        "the stored grains of `{grain}` have another key than {key}{}; convert their keys with \
         `rekeyed`, on the builder for a host type and on the options for a resident one",
        stored.as_ref().map(|it| format!(": theirs is {it}")).unwrap_or_default()
    )]
    #[non_exhaustive]
    Key {
        /// The name under which the type is stored.
        grain: String,
        /// The key that they were stored with, if the catalog knows it.
        stored: Option<String>,
        /// The key that the type has now.
        key: String,
    },
    /// A state's type has changed in a way that needs a migration, and its version has not.
    #[error(
        "the stored states of `{grain}`, version {version}, do not fit the fields of its state: \
         {difference}, or raise its `version` and `migrate` from the type as it was"
    )]
    #[non_exhaustive]
    Layout {
        /// The name under which the type is stored.
        grain: String,
        /// The version in the store.
        version: u32,
        /// What differs, and what to write.
        difference: String,
    },
    /// A host type's stored states have a version that nothing migrates, or do not read.
    #[error("the states of `{grain}` cannot be read: {cause}")]
    #[non_exhaustive]
    State {
        /// The name under which the type is stored.
        grain: String,
        /// Why.
        cause: StateError,
    },
    /// A type would take a name that other records have.
    #[error(
        "`{from}` cannot be renamed `{to}`, since the store has records of both; choose another \
         name, or clear one of them with the program that has it"
    )]
    #[non_exhaustive]
    Taken {
        /// The old name.
        from: String,
        /// The new one.
        to: String,
    },
    /// The keys of a type cannot be converted.
    #[error("the keys of `{grain}` cannot be converted: {why}")]
    #[non_exhaustive]
    Rekey {
        /// The name under which the type is stored.
        grain: String,
        /// What is in the way, and what to do.
        why: String,
    },
    /// Live nodes host a type with another name, key or version.
    #[error(
        "other nodes host `{grain}` with another name, key or state, and could not read what this \
         one stores; stop them all before you start it"
    )]
    #[non_exhaustive]
    Hosted {
        /// The name under which they store it.
        grain: String,
    },
}

fn as_renamed(grain: &str, new: &[String]) -> String {
    let hint = |new| format!("if it is `{new}` now, add `.renamed({grain:?}, {new:?})`; ");
    new.iter().map(hint).collect()
}
