//! Writes a named stream to a sink.

use std::fmt;
use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::watch;
use warpgrain_bridge::{CallError, CallErrorKind};

use super::limits::{LONGEST_POSITION, RETRY_PAUSE, WRITTEN_AT_ONCE};
use super::{ConnectorError, JobError, Sink};
use crate::topics::NamedStream;

/// A stream that is being written to a sink. That goes on until the silo shuts down, also after this is dropped.
pub struct Writing {
    last: Box<dyn Fn() -> BoxFuture<'static, Result<Option<u64>, CallError>> + Send + Sync>,
    /// The position through which the sink has the stream, or why the writing has ended.
    written: watch::Receiver<Result<u64, JobError>>,
}

impl Writing {
    /// Waits until the sink has all that the stream has now.
    pub async fn flush(&self) -> Result<(), JobError> {
        let last = (self.last)()
            .await
            .map_err(|error| JobError::Stopped(error.kind().clone()))?
            .ok_or_else(deleted)?;
        self.until(last).await
    }

    /// Waits until the writing has ended, and gives the cause.
    pub async fn failed(&self) -> JobError {
        self.until(u64::MAX).await.expect_err("no stream is so long")
    }

    async fn until(&self, position: u64) -> Result<(), JobError> {
        let mut written = self.written.clone();
        let written =
            written.wait_for(|it| !it.as_ref().is_ok_and(|&through| through < position)).await;
        written.map_err(|_| JobError::Stopped(CallErrorKind::ShutDown))?.clone().map(drop)
    }
}

impl fmt::Debug for Writing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writing").field("written", &*self.written.borrow()).finish_non_exhaustive()
    }
}

impl<M: Send + 'static, K: Send + 'static> NamedStream<M, K> {
    /// Has the stream written to a sink, from where the last run had come. While the sink is slow, the stream
    /// fills, and its publishers wait.
    ///
    /// In a cluster, call it on every node. One of them writes, and another goes on once that has left or failed.
    pub async fn write_to(mut self, mut sink: impl Sink<M, K>) -> Result<Writing, JobError> {
        let (silo, last) = (self.silo().same_sender(), Box::new(self.last()));
        let (written, (opened, is_open)) =
            (watch::Sender::new(Ok(0)), tokio::sync::oneshot::channel());
        let writing = Writing { last, written: written.subscribe() };
        silo.hosts().spawn(async move {
            let (mut opened, mut writer) = (Some(opened), None);
            let ended = loop {
                let write_on = AssertUnwindSafe(self.write_on(&mut sink, &mut writer, |through| {
                    _ = written.send_replace(Ok(through));
                    _ = opened.take().map(|opened| opened.send(()));
                }));
                let error = write_on.catch_unwind().await.unwrap_or(JobError::Panicked);
                if error != JobError::Panicked {
                    sink.close().await;
                }
                let why = match error {
                    JobError::Connector(ConnectorError::Unavailable(why)) => why,
                    JobError::Stopped(kind) if self.silo().hosts().is_serving() => kind.to_string(),
                    error => break error,
                };
                warpgrain_bridge::throttled!(
                    warn,
                    "the sink of {:?} has to wait: {why}",
                    self.name()
                );
                _ = opened.take().map(|opened| opened.send(()));
                tokio::time::sleep(RETRY_PAUSE).await;
            };
            if self.silo().hosts().is_serving() && opened.is_none() {
                tracing::error!("the stream {:?} is no longer written: {ended}", self.name());
            }
            drop(sink);
            _ = written.send_replace(Err(ended));
            if writer.is_some() && self.silo().hosts().is_serving() {
                _ = self.replace_writer(writer, None).await;
            }
        });
        match is_open.await {
            Ok(()) => Ok(writing),
            Err(_) => Err(writing.failed().await),
        }
    }

    /// Waits until no other node writes the stream. `writer` is set to this one's id.
    async fn take_over(
        &mut self,
        writer: &mut Option<u64>,
        note: &mut impl FnMut(u64),
    ) -> Result<(u64, Option<Vec<u8>>), JobError> {
        let mut gone = None;
        loop {
            let written = self.rewind().await.map_err(stopped)?.ok_or_else(deleted)?;
            let (me, is_member) = membership(self.silo(), written.writer);
            if written.writer == me || writer.is_some() && written.writer == *writer {
                *writer = written.writer;
                return Ok((written.through, written.mark));
            } else if written.writer == gone && !is_member || written.writer.is_none() {
                self.replace_writer(written.writer, me).await.map_err(stopped)?;
                continue;
            }
            // It may have joined so lately that this node has yet to hear of it.
            gone = written.writer.filter(|_| !is_member);
            note(written.through);
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// Takes the sink back to its stored mark, and writes until anything fails.
    async fn write_on(
        &mut self,
        sink: &mut impl Sink<M, K>,
        writer: &mut Option<u64>,
        mut note: impl FnMut(u64),
    ) -> JobError {
        let write = async {
            let (mut through, stored) = self.take_over(writer, &mut note).await?;
            let mut mark = sink.open(stored.as_deref()).await?;
            loop {
                if mark.len() > LONGEST_POSITION {
                    return Err(JobError::Refused(format!(
                        "a mark has {} bytes, and the limit is {LONGEST_POSITION}",
                        mark.len()
                    )));
                }
                if !self.commit(*writer, through, mark).await.map_err(stopped)? {
                    self.rewind().await.map_err(stopped)?.ok_or_else(deleted)?;
                    return Err(ConnectorError::Unavailable(
                        "another node has taken it over".to_owned(),
                    )
                    .into());
                }
                note(through);
                let mut messages = Vec::new();
                self.recv_many(&mut messages, WRITTEN_AT_ONCE).await.map_err(stopped)?;
                through =
                    messages.last().ok_or(JobError::Stopped(CallErrorKind::ShutDown))?.position;
                mark = sink.write(messages).await?;
            }
        };
        let Err::<std::convert::Infallible, _>(error) = write.await;
        error
    }
}

/// The silo's id if it is a node, and whether the `other` is one of its cluster's.
#[cfg_attr(not(feature = "cluster"), expect(unused_variables))]
fn membership(silo: &crate::Silo, other: Option<u64>) -> (Option<u64>, bool) {
    #[cfg(feature = "cluster")]
    if let Some(node) = silo.node() {
        return (node.id(), other.is_some_and(|id| node.is_member(id)));
    }
    (None, false)
}

fn stopped(error: CallError) -> JobError {
    match error.kind() {
        CallErrorKind::Mismatch(why) => JobError::Refused(why.clone()),
        kind => JobError::Stopped(kind.clone()),
    }
}

fn deleted() -> JobError {
    JobError::Refused("its stream has been deleted".to_owned())
}
