//! Stream jobs: records from a [`Source`] go to resident grains, and what those publish goes to a
//! [`Sink`], each exactly once.
//!
//! Start at [`Job`] and [`NamedStream::write_to`](crate::NamedStream::write_to). `docs/streams.md` takes a
//! program from a source to a sink.

mod alone;
#[cfg(any(feature = "nats", feature = "kafka"))]
mod brokers;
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
#[cfg(feature = "cluster")]
mod spread;
mod writing;

/// For the client that [`NatsSource`] and [`NatsSink`] take.
#[cfg(feature = "nats")]
#[doc(no_inline)]
pub use async_nats;
/// For implementing [`Source`], [`Partition`] and [`Sink`].
#[doc(no_inline)]
pub use async_trait::async_trait;
#[cfg(feature = "kafka")]
pub use brokers::kafka::{KafkaSink, KafkaSource};
#[cfg(feature = "nats")]
pub use brokers::nats::{NatsSink, NatsSource};
pub use conformance::{check_sink, check_source};
pub use connector::{Chunk, Partition, Sink, Source, Unreadable};
pub(crate) use definition::Jobs;
pub use definition::{Job, Running};
pub use error::{ConnectorError, JobError};
pub use files::{JsonLinesSink, JsonLinesSource};
pub use progress::Counts;
/// For the settings that [`KafkaSource`] and [`KafkaSink`] take.
#[cfg(feature = "kafka")]
#[doc(no_inline)]
pub use rdkafka;
pub use route::Route;
pub use writing::Writing;

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
