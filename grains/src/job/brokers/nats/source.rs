//! Reading subjects of JetStream streams.

use std::time::Duration;

use async_nats::Client;
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use async_nats::jetstream::stream::{RetentionPolicy, Stream};
use async_trait::async_trait;
use futures::StreamExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{context_of, stream_of, unavailable};
use crate::job::brokers::parse;
use crate::job::limits::{BROKER_TIMEOUT, CHUNK_BYTES, MESSAGES_AT_ONCE, RETRY_PAUSE};
use crate::job::{Chunk, ConnectorError, Partition, Source, blocking};
use crate::value::portable;

/// The server drops a consumer that has not been asked for so long.
const CONSUMER_LIFE: Duration = Duration::from_secs(60);

/// Subjects that JetStream stores, each as one partition, with a JSON value in each message.
///
/// It starts at the first message, and keeps its positions in the silo's store, so each message counts once. It
/// ends the job if the stream has dropped messages that it has not read, or has been made anew.
#[derive(Clone, Debug)]
pub struct NatsSource {
    client: Client,
    subjects: Vec<String>,
    is_bounded: bool,
}

impl NatsSource {
    /// A subject may have wildcards, but must lie within one stream.
    pub fn new(client: Client, subjects: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { client, subjects: subjects.into_iter().map(Into::into).collect(), is_bounded: false }
    }

    /// Makes a partition end once it has no more messages, as a file does.
    pub fn bounded(self) -> Self {
        Self { is_bounded: true, ..self }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Place {
    /// When the stream was made, in seconds since 1970.
    created: i64,
    /// The stream's sequence number to go on from.
    next: u64,
}

#[async_trait]
impl<R: DeserializeOwned + Send + 'static> Source<R> for NatsSource {
    async fn partitions(&self) -> Result<Vec<String>, ConnectorError> {
        Ok(self.subjects.clone())
    }

    async fn open(
        &self,
        subject: &str,
        position: Option<&[u8]>,
    ) -> Result<Box<dyn Partition<R>>, ConnectorError> {
        let stream = stream_of(&context_of(self.client.clone()), subject).await?;
        let info = stream.cached_info();
        if info.config.retention != RetentionPolicy::Limits {
            return Err(ConnectorError::of(
                subject,
                "its stream drops what has been read, and a job must read again after a crash; give it the retention `limits`",
            ));
        }
        if info.config.max_messages_per_subject > 0 {
            return Err(ConnectorError::of(
                subject,
                "its stream limits each subject's messages, and nothing would show that unread ones are gone; take that limit off",
            ));
        }
        let start = Place {
            created: info.created.unix_timestamp(),
            next: info.state.first_sequence.max(1),
        };
        let place = position.map_or(Some(start), portable::from_bytes::<Place>);
        let place = place.filter(|place| {
            place.created == start.created && place.next <= info.state.last_sequence + 1
        });
        let place = place.ok_or_else(|| ConnectorError::of(subject, "its stream is not the one that the job has read, or has lost its last messages; give the job a new name"))?;

        let first = info.state.first_sequence;
        let config = pull::Config {
            filter_subject: subject.to_owned(),
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: place.next },
            ack_policy: AckPolicy::None,
            inactive_threshold: CONSUMER_LIFE,
            memory_storage: true,
            ..pull::Config::default()
        };
        let consumer =
            stream.create_consumer(config).await.map_err(|error| unavailable(subject, error))?;
        let most_bytes = CHUNK_BYTES + self.client.server_info().max_payload;
        let own = Subject {
            subject: subject.to_owned(),
            stream,
            consumer,
            place,
            has_begun: position.is_some(),
            received: 0,
            most_bytes,
            is_bounded: self.is_bounded,
        };
        own.check_kept(place.next, first)?;
        Ok(Box::new(own))
    }
}

/// It acknowledges nothing. If a message goes astray, it is opened again.
struct Subject {
    subject: String,
    stream: Stream,
    consumer: PullConsumer,
    place: Place,
    /// Until it has given a position, any message may be its first.
    has_begun: bool,
    /// How many messages the consumer has given.
    received: u64,
    most_bytes: usize,
    is_bounded: bool,
}

type Messages = Vec<(u64, bytes::Bytes)>;

impl Subject {
    fn check_kept(&self, next: u64, first: u64) -> Result<(), ConnectorError> {
        match self.has_begun && first > next {
            true => Err(ConnectorError::of(
                &self.subject,
                format!(
                    "its stream has dropped messages {next} to {} unread; give the job a new name to go on without them",
                    first - 1
                ),
            )),
            false => Ok(()),
        }
    }

    /// Takes what there is, or `waits` briefly for one message.
    async fn fetch(&mut self, waits: bool) -> Result<Messages, ConnectorError> {
        let batch = match waits {
            true => self.consumer.batch().max_messages(1).expires(RETRY_PAUSE).messages().await,
            false => {
                self.consumer
                    .fetch()
                    .max_messages(MESSAGES_AT_ONCE)
                    .max_bytes(self.most_bytes)
                    .messages()
                    .await
            }
        };
        let (mut batch, mut messages) =
            (batch.map_err(|error| unavailable(&self.subject, error))?, Vec::new());
        let mut gap = None;
        while let Ok(Some(message)) = tokio::time::timeout(BROKER_TIMEOUT, batch.next()).await {
            let message = match message {
                // That is how it says that the bytes are used up.
                Err(_) if !messages.is_empty() => break,
                message => message.map_err(|error| unavailable(&self.subject, error))?,
            };
            let info = message.info().map_err(|error| unavailable(&self.subject, error))?;
            self.received += 1;
            if info.consumer_sequence != self.received || info.stream_sequence < self.place.next {
                return Err(unavailable(&self.subject, "a message has gone astray"));
            }
            gap = gap.or((info.stream_sequence > self.place.next).then_some(self.place.next));
            self.place.next = info.stream_sequence + 1;
            messages.push((info.stream_sequence, message.payload.clone()));
        }
        if let Some(gap) = gap {
            let first = self.sequences().await?.0;
            self.check_kept(gap, first)?;
        }
        Ok(messages)
    }

    /// The stream's first and last.
    async fn sequences(&mut self) -> Result<(u64, u64), ConnectorError> {
        let info = self.stream.info().await.map_err(|error| unavailable(&self.subject, error))?;
        Ok((info.state.first_sequence, info.state.last_sequence))
    }

    /// Whether the subject has no further message. The place then passes those of other subjects.
    async fn is_at_end(&mut self) -> Result<bool, ConnectorError> {
        let (first, last) = self.sequences().await?;
        self.check_kept(self.place.next, first)?;
        let info = self.consumer.info().await.map_err(|error| unavailable(&self.subject, error))?;
        if info.delivered.consumer_sequence != self.received {
            return Err(unavailable(&self.subject, "a message has gone astray"));
        }
        if info.num_pending > 0 {
            return Ok(false);
        }
        if self.place.next <= last {
            // A consumer may hear of a message later than its stream does.
            match self.stream.get_last_raw_message_by_subject(&self.subject).await {
                Ok(message) if message.sequence >= self.place.next => return Ok(false),
                Err(error) if error.kind() != async_nats::jetstream::stream::LastRawMessageErrorKind::NoMessageFound => return Err(unavailable(&self.subject, error)),
                _ => self.place.next = last + 1,
            }
        }
        Ok(true)
    }
}

#[async_trait]
impl<R: DeserializeOwned + Send + 'static> Partition<R> for Subject {
    async fn read(&mut self) -> Result<Option<Chunk<R>>, ConnectorError> {
        let mut messages = self.fetch(false).await?;
        if messages.is_empty() {
            if self.is_at_end().await? && self.is_bounded {
                return Ok(None);
            }
            messages = self.fetch(true).await?;
        }
        self.has_begun = true;
        let (subject, position) = (self.subject.clone(), portable::to_bytes(&self.place));
        Ok(Some(blocking(move || parse(&subject, &messages, position)).await))
    }
}
