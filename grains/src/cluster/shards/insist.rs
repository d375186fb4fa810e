//! Retries the writes of a shard's move for as long as its lease lasts.

use std::sync::Arc;

use tokio::time::sleep;

use crate::cluster::limits::RETRY_PAUSES;
use crate::host::Term;
use crate::store::StoreError;

/// Tries until it succeeds, or one of the terms is over. Then all are ended, as not to be trusted.
pub async fn insist<T, E: Into<Failure>, F: Future<Output = Result<T, E>>>(
    terms: &[Arc<Term>],
    mut attempt: impl FnMut() -> F,
) -> Option<T> {
    let mut pause = *RETRY_PAUSES.start();
    while !terms.iter().any(|term| term.is_over()) {
        match attempt().await.map_err(Into::into) {
            Ok(done) => return Some(done),
            Err(Failure::Fenced) => break,
            Err(Failure::Passing(why)) => {
                warpgrain_bridge::throttled!(warn, "a shard's move has to wait: {why}")
            }
        }
        sleep(pause).await;
        pause = (2 * pause).min(*RETRY_PAUSES.end());
    }
    terms.iter().for_each(|term| term.end());
    None
}

pub enum Failure {
    Fenced,
    Passing(String),
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Fenced { .. } => Self::Fenced,
            other => Self::Passing(other.to_string()),
        }
    }
}

impl From<crate::error::CheckpointError> for Failure {
    fn from(error: crate::error::CheckpointError) -> Self {
        match error {
            crate::error::CheckpointError::Store(error) => error.into(),
            other => Self::Passing(other.to_string()),
        }
    }
}
