//! Why a job, a source or a sink has stopped.

use std::fmt::Display;

use warpgrain_bridge::CallErrorKind;

use crate::store::StoreError;

/// What a source or a sink says when it cannot go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectorError {
    /// It may pass. The source or the sink is opened again each second, where it last was.
    #[error("{0}")]
    Unavailable(String),
    /// It will not, so the job or the writing ends.
    #[error("{0}")]
    Failed(String),
}

impl ConnectorError {
    /// A failure of the file or the server `place`.
    pub(super) fn of(place: impl Display, cause: impl Display) -> Self {
        Self::Failed(format!("{place}: {cause}"))
    }
}

/// Why a job did not start, or why it or a sink's writing ended early. What is stored stays whole, and the
/// next run goes on from there.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum JobError {
    /// The job does not fit the silo, or has passed a limit.
    #[error("the job cannot run: {0}")]
    Refused(String),
    /// A record came too late for its place in event time, and the job does not say what becomes of it. The next run
    /// reads it again.
    #[error(
        "a record of {partition:?} has the time {time}, and the watermark is {watermark}: give the job `late` or \
         `drop_late`; a longer lag helps only later records"
    )]
    Late {
        /// The name of the record's partition.
        partition: String,
        /// The record's time.
        time: u64,
        /// The partition's watermark.
        watermark: u64,
    },
    /// The source or the sink has failed.
    #[error(transparent)]
    Connector(#[from] ConnectorError),
    /// The job's positions could not be read.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The silo has shut down, or has failed.
    #[error("the job has stopped: {0}")]
    Stopped(CallErrorKind),
    /// The job has failed on another node, and goes on once that has been started again or has left.
    #[error("on another node: {0}")]
    OnAnotherNode(String),
    /// The source, the sink or one of the job's functions has panicked.
    #[error("the job's own code has panicked")]
    Panicked,
}
