//! Stream jobs: records from a [`Source`] go to resident grains, and what those publish goes to a
//! [`Sink`], each exactly once.
//!
//! Start at [`Job`] and [`NamedStream::write_to`](crate::NamedStream::write_to). `docs/streams.md` takes a
//! program from a source to a sink.

mod conformance;
mod connector;
mod definition;
mod error;
mod files;
mod intake;
mod limits;
mod partitions;
mod progress;
mod route;
mod writing;

/// For implementing [`Source`], [`Partition`] and [`Sink`].
#[doc(no_inline)]
pub use async_trait::async_trait;
pub use conformance::{check_sink, check_source};
pub use connector::{Chunk, Partition, Sink, Source, Unreadable};
pub(crate) use definition::Jobs;
pub use definition::{Job, Running};
pub use error::{ConnectorError, JobError};
pub use files::{JsonLinesSink, JsonLinesSource};
pub use progress::Counts;
pub use route::Route;
pub use writing::Writing;
