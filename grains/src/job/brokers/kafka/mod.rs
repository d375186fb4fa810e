//! Apache Kafka.

mod sink;
mod source;

use rdkafka::ClientConfig;
use rdkafka::client::{Client, ClientContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
pub use sink::KafkaSink;
pub use source::KafkaSource;

use super::unavailable;
use crate::job::ConnectorError;
use crate::job::limits::BROKER_TIMEOUT;

/// Sets what the user has not.
fn with_defaults(mut config: ClientConfig, defaults: &[(&str, &str)]) -> ClientConfig {
    for &(key, value) in defaults {
        if config.get(key).is_none() {
            config.set(key, value);
        }
    }
    config
}

fn failure(place: &str, error: KafkaError) -> ConnectorError {
    match (&error, error.rdkafka_error_code()) {
        // Its text has the value, which may be a password.
        (KafkaError::ClientConfig(_, why, key, _), _) => {
            ConnectorError::of(place, format!("the setting {key} is unfit: {why}"))
        }
        (_, Some(Code::AutoOffsetReset | Code::OffsetOutOfRange)) => {
            ConnectorError::of(place, NOT_KEPT)
        }
        (KafkaError::ClientCreation(_) | KafkaError::Nul(_), _)
        | (
            _,
            Some(
                Code::UnknownTopic
                | Code::UnknownTopicOrPartition
                | Code::InvalidTopic
                | Code::TopicAuthorizationFailed
                | Code::Authentication
                | Code::SaslAuthenticationFailed
                | Code::MessageSizeTooLarge
                | Code::InvalidRecord
                | Code::BadCompression
                | Code::NotImplemented,
            ),
        ) => ConnectorError::of(place, error),
        _ => unavailable(place, error),
    }
}

const NOT_KEPT: &str = "it no longer has the messages that the job is to read next; give the job a new name to go on without them";

/// The numbers of a topic's partitions. It blocks.
fn partitions_of(
    client: &Client<impl ClientContext>,
    topic: &str,
) -> Result<Vec<i32>, ConnectorError> {
    let metadata = client
        .fetch_metadata(Some(topic), BROKER_TIMEOUT)
        .map_err(|error| failure(topic, error))?;
    let found = metadata
        .topics()
        .first()
        .ok_or_else(|| unavailable(topic, "the broker says nothing of it"))?;
    match found.error() {
        Some(code) => Err(failure(topic, KafkaError::MetadataFetch(code.into()))),
        None => Ok(found.partitions().iter().map(|partition| partition.id()).collect()),
    }
}

/// A client that is dropped on a thread of its own, since that waits for its brokers.
struct Closing<T: Send + 'static>(Option<T>);

impl<T: Send + 'static> Closing<T> {
    fn get(&self) -> &T {
        self.0.as_ref().expect("it is there until the drop")
    }
}

impl<T: Send + 'static> Drop for Closing<T> {
    fn drop(&mut self) {
        let client = self.0.take();
        _ = std::thread::Builder::new().name("warpgrain-kafka".into()).spawn(move || drop(client));
    }
}
