//! Topic names, and the registry that a device looks them up in.
//!
//! A [`Runtime`](crate::resident::Runtime) builds its own registries as subscriptions change. A
//! [`TopicRegistryBuilder`] makes one by hand, for a runtime or for a kernel of your own.

mod builder;
pub(crate) mod directory;
mod error;
pub(crate) mod name;
mod registry;
pub(crate) mod types;

pub use builder::TopicRegistryBuilder;
pub use error::TopicError;
#[doc(hidden)]
pub use name::{prefixes, wildcard_prefix};
pub use registry::BuiltRegistry;
pub use warpgrain_kernels::id::{fnv1a, kernel_id, topic_id};
pub use warpgrain_kernels::layout::{TopicRegistry, TopicSubscription};
