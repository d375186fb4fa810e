//! Topic names, and the registry that a device looks them up in.

mod error;

pub use error::TopicError;
