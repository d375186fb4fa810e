//! Reading a topic.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde::de::DeserializeOwned;

use super::{Closing, NOT_KEPT, failure, partitions_of, with_defaults};
use crate::job::brokers::parse;
use crate::job::limits::{BROKER_TIMEOUT, CHUNK_BYTES, MESSAGES_AT_ONCE, RETRY_PAUSE};
use crate::job::{Chunk, ConnectorError, Partition, Source, blocking};

/// The partitions of a Kafka topic, with a JSON value in each message.
///
/// It starts at each partition's first message, and keeps its offsets in the silo's store, so each message counts
/// once. It joins no group, and commits nothing to the broker. It ends the job if a partition has dropped messages
/// that it has not read. Each partition has a connection and a few threads of its own.
#[derive(Clone)]
pub struct KafkaSource {
    config: ClientConfig,
    topic: String,
    is_bounded: bool,
}

impl KafkaSource {
    /// `config` has at least `bootstrap.servers`.
    pub fn new(config: ClientConfig, topic: impl Into<String>) -> Self {
        let defaults = [("group.id", "warpgrain"), ("queued.max.messages.kbytes", "8192")];
        let mut config = with_defaults(config, &defaults);
        config
            .set("enable.auto.commit", "false")
            .set("auto.offset.reset", "error")
            .set("enable.partition.eof", "true");
        Self { config, topic: topic.into(), is_bounded: false }
    }

    /// Makes a partition end once it has no more messages, as a file does.
    pub fn bounded(self) -> Self {
        Self { is_bounded: true, ..self }
    }

    fn connect(&self) -> Result<Closing<BaseConsumer>, ConnectorError> {
        Ok(Closing(Some(self.config.create().map_err(|error| failure(&self.topic, error))?)))
    }

    fn assign(self, name: String, position: Option<Vec<u8>>) -> Result<Assigned, ConnectorError> {
        let number = name.rsplit('/').next().and_then(|number| number.parse().ok());
        let number = number.ok_or_else(|| ConnectorError::of(&name, "it is no partition"))?;
        let (consumer, failed) = (self.connect()?, |error| failure(&name, error));
        let (first, end) =
            consumer.get().fetch_watermarks(&self.topic, number, BROKER_TIMEOUT).map_err(failed)?;
        let next = position
            .map_or(Some(first), |position| position.try_into().ok().map(i64::from_le_bytes));
        let next = next
            .filter(|next| (first..=end).contains(next))
            .ok_or_else(|| ConnectorError::of(&name, NOT_KEPT))?;
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.topic, number, Offset::Offset(next)).map_err(failed)?;
        consumer.get().assign(&list).map_err(failed)?;
        Ok(Assigned {
            consumer,
            name,
            place: (self.topic, number),
            heard: Instant::now(),
            next,
            is_bounded: self.is_bounded,
            has_ended: false,
        })
    }
}

impl std::fmt::Debug for KafkaSource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("KafkaSource").field("topic", &self.topic).finish_non_exhaustive()
    }
}

#[async_trait]
impl<R: DeserializeOwned + Send + 'static> Source<R> for KafkaSource {
    async fn partitions(&self) -> Result<Vec<String>, ConnectorError> {
        let own = self.clone();
        let numbers =
            blocking(move || partitions_of(own.connect()?.get().client(), &own.topic)).await?;
        Ok(numbers.iter().map(|number| format!("{}/{number:04}", self.topic)).collect())
    }

    async fn open(
        &self,
        partition: &str,
        position: Option<&[u8]>,
    ) -> Result<Box<dyn Partition<R>>, ConnectorError> {
        let (own, name, position) =
            (self.clone(), partition.to_owned(), position.map(<[u8]>::to_vec));
        Ok(Box::new(Some(blocking(move || own.assign(name, position)).await?)))
    }
}

struct Assigned {
    consumer: Closing<BaseConsumer>,
    name: String,
    /// Its topic and its number.
    place: (String, i32),
    /// When its broker was last known to answer.
    heard: Instant,
    next: i64,
    is_bounded: bool,
    has_ended: bool,
}

impl Assigned {
    fn poll<R: DeserializeOwned + Send>(&mut self) -> Result<Option<Chunk<R>>, ConnectorError> {
        let (mut messages, mut bytes, mut patience) = (Vec::new(), 0, RETRY_PAUSE / 10);
        while !self.has_ended && bytes < CHUNK_BYTES && messages.len() < 16 * MESSAGES_AT_ONCE {
            match self.consumer.get().poll(std::mem::replace(&mut patience, Duration::ZERO)) {
                None => break,
                Some(Ok(message)) => {
                    let payload = message.payload().unwrap_or_default();
                    (self.next, bytes) = (message.offset() + 1, bytes + payload.len());
                    messages.push((message.offset() as u64, payload.to_vec()));
                }
                Some(Err(KafkaError::PartitionEOF(_))) => {
                    // The marks that end transactions have offsets too.
                    let positions = self
                        .consumer
                        .get()
                        .position()
                        .map_err(|error| failure(&self.name, error))?;
                    self.next = positions
                        .elements()
                        .iter()
                        .filter_map(|it| it.offset().to_raw())
                        .fold(self.next, i64::max);
                    self.has_ended = self.is_bounded;
                }
                Some(Err(error)) => return Err(failure(&self.name, error)),
            }
        }
        // A partition that cannot be reached is as silent as an idle one.
        if !messages.is_empty() {
            self.heard = Instant::now();
        } else if self.heard.elapsed() > RETRY_PAUSE {
            let (topic, number) = &self.place;
            self.consumer
                .get()
                .fetch_watermarks(topic, *number, BROKER_TIMEOUT)
                .map_err(|error| failure(&self.name, error))?;
            self.heard = Instant::now();
        }
        Ok((!self.has_ended || !messages.is_empty())
            .then(|| parse(&self.name, &messages, self.next.to_le_bytes().into())))
    }
}

#[async_trait]
impl<R: DeserializeOwned + Send + 'static> Partition<R> for Option<Assigned> {
    async fn read(&mut self) -> Result<Option<Chunk<R>>, ConnectorError> {
        let mut assigned = self.take().expect("no read is given up");
        let (chunk, assigned) = blocking(move || (assigned.poll(), assigned)).await;
        *self = Some(assigned);
        chunk
    }
}
