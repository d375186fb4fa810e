//! Producing to a topic.

use std::fmt;

use async_trait::async_trait;
use rdkafka::ClientConfig;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};
use serde::Serialize;

use super::{Closing, failure, partitions_of, unavailable, with_defaults};
use crate::job::brokers::{Mark, to_json};
use crate::job::limits::MESSAGES_AT_ONCE;
use crate::job::{ConnectorError, Sink, blocking};
use crate::topics::Entry;

/// A Kafka topic that gets each message at least once, as JSON.
///
/// Each record has a header `warpgrain-id` that ends in the message's position, and is the same on a repeat.
pub struct KafkaSink<M> {
    config: ClientConfig,
    topic: String,
    key: Option<Box<KeyOf<M>>>,
    open: Option<(Closing<FutureProducer>, Mark)>,
}

type KeyOf<M> = dyn Fn(&M) -> Vec<u8> + Send + Sync;

impl<M> KafkaSink<M> {
    /// `config` has at least `bootstrap.servers`.
    pub fn new(config: ClientConfig, topic: impl Into<String>) -> Self {
        let defaults = [("enable.idempotence", "true"), ("message.timeout.ms", "30000")];
        Self {
            config: with_defaults(config, &defaults),
            topic: topic.into(),
            key: None,
            open: None,
        }
    }

    /// Gives each record a key. Those of one key go to one partition, and so keep their order.
    pub fn key<K: Into<Vec<u8>>>(self, key: impl Fn(&M) -> K + Send + Sync + 'static) -> Self {
        Self { key: Some(Box::new(move |message| key(message).into())), ..self }
    }
}

impl<M> fmt::Debug for KafkaSink<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaSink").field("topic", &self.topic).finish_non_exhaustive()
    }
}

#[async_trait]
impl<M: Serialize + Send + 'static> Sink<M> for KafkaSink<M> {
    async fn open(&mut self, mark: Option<&[u8]>) -> Result<Vec<u8>, ConnectorError> {
        let (config, topic, mark) =
            (self.config.clone(), self.topic.clone(), Mark::open(&self.topic, mark)?);
        self.open = None;
        let connect = move || {
            let producer: FutureProducer =
                config.create().map_err(|error| failure(&topic, error))?;
            partitions_of(producer.client(), &topic).map(|_| Closing(Some(producer)))
        };
        Ok(self.open.insert((blocking(connect).await?, mark)).1.encode())
    }

    async fn write(&mut self, messages: Vec<Entry<M>>) -> Result<Vec<u8>, ConnectorError> {
        let topic = &self.topic;
        let (producer, mark) =
            self.open.as_ref().ok_or_else(|| ConnectorError::of(topic, "it is not open"))?;
        let mut messages = messages.into_iter();
        while messages.len() > 0 {
            let mut answers = Vec::new();
            for Entry { position, message, .. } in messages.by_ref().take(MESSAGES_AT_ONCE) {
                let (payload, key) =
                    (to_json(topic, &message)?, self.key.as_ref().map(|key| key(&message)));
                let headers = OwnedHeaders::new()
                    .insert(Header { key: "warpgrain-id", value: Some(&mark.id_of(position)) });
                let record = FutureRecord {
                    key: key.as_ref(),
                    ..FutureRecord::to(topic).payload(&payload).headers(headers)
                };
                answers.push(
                    producer
                        .get()
                        .send_result(record)
                        .map_err(|(error, _)| failure(topic, error))?,
                );
            }
            for answer in answers {
                answer
                    .await
                    .map_err(|error| unavailable(topic, error))?
                    .map_err(|(error, _)| failure(topic, error))?;
            }
        }
        Ok(mark.encode())
    }
}
