//! Publishing to a JetStream stream.

use async_nats::Client;
use async_nats::jetstream::Context;
use async_nats::jetstream::context::{PublishError, PublishErrorKind};
use async_nats::jetstream::message::PublishMessage;
use async_trait::async_trait;
use serde::Serialize;

use super::{context_of, stream_of, unavailable};
use crate::job::brokers::{Mark, to_json};
use crate::job::limits::MESSAGES_AT_ONCE;
use crate::job::{ConnectorError, Sink};
use crate::topics::Entry;

/// A subject that JetStream stores, which gets each message as JSON.
///
/// Each has a `Nats-Msg-Id` that ends in its position, so the stream has it once if a writing that has broken off
/// goes on within the stream's window for duplicates. Messages around such a break may change places.
#[derive(Debug)]
pub struct NatsSink {
    client: Client,
    subject: String,
    open: Option<(Context, Mark)>,
}

impl NatsSink {
    /// The subject's stream must exist when the writing starts.
    pub fn new(client: Client, subject: impl Into<String>) -> Self {
        Self { client, subject: subject.into(), open: None }
    }
}

#[async_trait]
impl<M: Serialize + Send + 'static> Sink<M> for NatsSink {
    async fn open(&mut self, mark: Option<&[u8]>) -> Result<Vec<u8>, ConnectorError> {
        if self.subject.split('.').any(|token| matches!(token, "*" | ">")) {
            return Err(ConnectorError::of(&self.subject, "a sink's subject can have no wildcard"));
        }
        let (context, mark) = (context_of(self.client.clone()), Mark::open(&self.subject, mark)?);
        stream_of(&context, &self.subject).await?;
        Ok(self.open.insert((context, mark)).1.encode())
    }

    async fn write(&mut self, messages: Vec<Entry<M>>) -> Result<Vec<u8>, ConnectorError> {
        let subject = &self.subject;
        let (context, mark) =
            self.open.as_ref().ok_or_else(|| ConnectorError::of(subject, "it is not open"))?;
        let failure = |error: PublishError| match error.kind() {
            PublishErrorKind::MaxPayloadExceeded => ConnectorError::of(subject, error),
            _ => unavailable(subject, error),
        };
        let mut messages = messages.into_iter();
        while messages.len() > 0 {
            let mut answers = Vec::new();
            for Entry { position, message, .. } in messages.by_ref().take(MESSAGES_AT_ONCE) {
                let message = PublishMessage::build()
                    .payload(to_json(subject, &message)?.into())
                    .message_id(mark.id_of(position));
                answers
                    .push(context.send_publish(subject.clone(), message).await.map_err(failure)?);
            }
            for answer in answers {
                answer.await.map_err(failure)?;
            }
        }
        Ok(mark.encode())
    }
}
