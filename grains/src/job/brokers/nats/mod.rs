//! NATS JetStream.

mod sink;
mod source;

use async_nats::jetstream::context::GetStreamByNameErrorKind;
use async_nats::jetstream::stream::Stream;
use async_nats::jetstream::{self, Context};
pub use sink::NatsSink;
pub use source::NatsSource;

use super::unavailable;
use crate::job::ConnectorError;
use crate::job::limits::BROKER_TIMEOUT;

fn context_of(client: async_nats::Client) -> Context {
    let mut context = jetstream::new(client);
    context.set_timeout(BROKER_TIMEOUT);
    context
}

async fn stream_of(context: &Context, subject: &str) -> Result<Stream, ConnectorError> {
    let name = context.stream_by_subject(subject).await.map_err(|error| match error.kind() {
        GetStreamByNameErrorKind::NotFound => {
            ConnectorError::of(subject, "no JetStream stream stores this subject; make one")
        }
        GetStreamByNameErrorKind::InvalidSubject => ConnectorError::of(subject, error),
        _ => unavailable(subject, error),
    })?;
    context.get_stream(name).await.map_err(|error| unavailable(subject, error))
}
