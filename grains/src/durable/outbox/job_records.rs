//! Takes a job's messages in, in one commit with the job's progress.

use std::sync::Arc;

use futures::future::BoxFuture;
use warpgrain_bridge::CallErrorKind;
use warpgrain_bridge::resident::{Batch, Durability, Injection};

use super::{Dead, Outbox, Rider};
use crate::store::Commit;
#[cfg(feature = "cluster")]
use crate::store::{Etag, StoreError};

impl Outbox {
    /// Gives a job's messages to the device. `progress` and the dead letters are stored by the snapshot that
    /// has them, unless there is none to store. The future ends once they have run, or wait for their time.
    pub fn inject_records(
        self: &Arc<Self>,
        batches: Vec<Batch>,
        progress: Option<Commit>,
        dead: Vec<Dead>,
    ) -> BoxFuture<'static, Result<(), CallErrorKind>> {
        let receipt = progress.map(|commit| {
            let (number, commit) =
                (self.next_sequence(), dead.iter().fold(commit, |all, it| it.add_to(all)));
            self.injected
                .lock()
                .insert(number, Rider::Tick(commit, tokio::sync::oneshot::channel().0));
            number
        });
        for dead in dead {
            if receipt.is_some() { self.count_stored_dead(&dead) } else { self.keep_dead(dead) }
        }
        let from = if receipt.is_some() { Durability::Checkpointed } else { Durability::Volatile };
        let (recovered, cause) = (self.serves_last_run(), self.runtime.cause());
        self.runtime.inject(Injection { batches, receipt, recovered, from, cause }).ran
    }

    /// For a node, whose device may not have their grains: stores the messages as a durable grain's are. After an
    /// error they have been stored with `progress`, or never will be. Their records' keys are added to `keys`.
    #[cfg(feature = "cluster")]
    pub async fn store_records(
        self: &Arc<Self>,
        job: &str,
        batches: Vec<Batch>,
        progress: Commit,
        dead: Vec<Dead>,
        keys: &mut impl Extend<Vec<u8>>,
    ) -> Result<Etag, StoreError> {
        self.store_memory().await?;
        let (store, mut packing) =
            (self.store()?, self.packing(self.runtime.cause(), self.serves_last_run()));
        packing.sender = Some(super::sender_named(&[job.as_bytes()]));
        for batch in &batches {
            let warpgrain_bridge::resident::To::Method(method) = batch.to else {
                unreachable!("a route names a key")
            };
            packing.add(&self.envelope_of(batch), self.receivers.resident(method).durability);
        }
        let (commit, sending) =
            self.send(packing, dead.iter().fold(progress, |all, it| it.add_to(all)));
        keys.extend(sending.keys.iter().map(|key| key.encode().into()));
        let stored = store.commit(commit).await;
        match &stored {
            Ok(etag) => {
                drop(sending.stored(Some(*etag)));
                dead.iter().for_each(|dead| self.count_stored_dead(dead));
            }
            Err(StoreError::Uncertain(_)) => {
                _ = futures::future::OptionFuture::from(sending.unsure()).await
            }
            Err(_) => sending.not_stored(),
        }
        stored
    }
}
