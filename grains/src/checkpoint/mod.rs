//! Resident grains in the store.
//!
//! The runtime gives *cuts*: what has changed since the last one, and the messages in flight. One
//! thread, the `keeper`, takes them and has the `archive` write them, in the records of `format`.
//! The archive knows no runtime. In a cluster, messages in flight go through the `post`.

mod archive;
mod error;
mod format;
mod handle;
mod health;
mod idle;
mod keeper;
mod limits;
mod options;
mod policy;
#[cfg(feature = "cluster")]
mod post;
mod schema;
#[cfg(feature = "cluster")]
mod shards;
mod transfer;

pub(crate) use archive::relocation;
pub use error::CheckpointError;
#[cfg(feature = "cluster")]
pub(crate) use format::{Bag, POST};
pub(crate) use format::{SHARDS, fingerprint, shard_of};
pub(crate) use handle::Checkpoints;
pub use health::Health;
pub use options::ResidentOptions;
pub(crate) use policy::Policy;
#[cfg(feature = "cluster")]
pub(crate) use post::{Courier, Opened, Packing, Post, Roll};
pub(crate) use schema::Schema;
