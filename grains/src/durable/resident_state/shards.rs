//! Taking and giving up the stored grains of some shards, between the checkpointer's snapshots.

use std::sync::Arc;

use parking_lot::Mutex;
use warpgrain_bridge::{CallError, CallErrorKind, GrainType};

use super::Checkpoints;
use super::checkpointer::{Checkpointer, Request};
use crate::durable::outbox::Sealed;
use crate::error::CheckpointError;
use crate::format::{SHARDS, shard_of};
use crate::store::Epoch;

/// The keys and states of one type's grains.
pub type Grains = (GrainType, Vec<u8>);

pub enum Move {
    /// Reads their grains into the list. Nothing is stored for them until they are adopted.
    Read(Vec<Epoch>, Arc<Mutex<Vec<Grains>>>),
    /// Gives the device these shards, with their stored messages.
    Adopt(Vec<usize>),
    /// Their grains have had their last turns.
    Give(Vec<usize>),
    /// All of them, and the volatile grains too. Callers that wait for the store get this.
    Forget(CallErrorKind),
}

impl Checkpoints {
    /// Makes shards the archive's, and gives their grains. After an error it has none of them.
    pub async fn read_shards(&self, epochs: Vec<Epoch>) -> Result<Vec<Grains>, CheckpointError> {
        let grains = Arc::<Mutex<_>>::default();
        self.make(Move::Read(epochs, grains.clone())).await?;
        Ok(std::mem::take(&mut *grains.lock()))
    }

    /// For a runtime that is held still, and has the shards' grains.
    pub async fn adopt_shards(&self, shards: Vec<usize>) -> Result<(), CheckpointError> {
        self.make(Move::Adopt(shards)).await
    }

    /// For a runtime that is held still. Stores all grains, and from then on none of these shards.
    pub async fn give_shards(&self, shards: Vec<usize>) -> Result<(), CheckpointError> {
        self.make(Move::Give(shards)).await
    }

    pub async fn forget_shards(&self, why: CallErrorKind) -> Result<(), CheckpointError> {
        self.make(Move::Forget(why)).await
    }

    async fn make(&self, step: Move) -> Result<(), CheckpointError> {
        self.ask(|reply| Request::Move(step, reply)).await
    }
}

impl Checkpointer {
    pub(super) async fn make(&mut self, step: Move) -> Result<(), CheckpointError> {
        let now = self.now();
        match step {
            Move::Read(epochs, read) => {
                // No step can be stored while these shards do not serve.
                self.restore_steps().await?;
                let archive = self.archive.as_mut().expect("a node has an archive");
                let grains =
                    archive.take(&epochs, now).await.inspect_err(|_| archive.forget_others())?;
                let types =
                    archive.stored_types().iter().map(|stored_type| stored_type.schema.grain);
                *read.lock() = types.zip(grains).collect();
            }
            Move::Adopt(shards) => {
                // What turns have sent to these shards so far goes through the store, and so comes first.
                if !shards.iter().all(|&shard| self.owned[shard]) {
                    self.save(None, || false).await?;
                    self.own(&shards, true).await;
                }
                self.outbox.open(shards).await?;
            }
            Move::Give(shards) => {
                let leaving: Vec<_> = (0..SHARDS).map(|shard| shards.contains(&shard)).collect();
                self.outbox.close(&leaving);
                let served = Vec::from_iter((0..SHARDS).map(|it| leaving[it] && self.owned[it]));
                self.outbox.set_leaving(served.clone());
                self.own(&shards, false).await;
                let saved = match self.deactivate(served.into()).await {
                    Ok(()) => self.save(None, || false).await,
                    Err(error) => Err(error.into()),
                };
                self.outbox.set_leaving(Vec::new());
                saved?;
                self.outbox.flush().await;
                self.archive.as_mut().expect("a node has an archive").give(&shards).await?;
            }
            Move::Forget(why) => {
                self.archive.as_mut().expect("a node has an archive").vacate();
                (self.status.lock().joint, self.has_unsure_step) = (None, false);
                self.sealed.drain(..).for_each(Sealed::abandon);
                self.outbox.close(&crate::envelope::Kind::Resident.mask());
                let forgotten = self.runtime.forget_unstored(why).await;
                self.own(&Vec::from_iter(0..SHARDS), false).await;
                self.outbox.forget_residents();
                forgotten?;
                self.conclude(&Ok(()));
            }
        }
        Ok(())
    }

    /// For shards that the device has given up. Grains whose messages were stashed could not be
    /// deactivated before.
    async fn deactivate(&self, shards: Arc<[bool]>) -> Result<(), CallError> {
        for entry in &self.runtime.program().grains {
            let shards = shards.clone();
            self.runtime
                .deactivate_chosen(entry.grain, move |key: &[u8]| shards[shard_of(key)])
                .await?;
        }
        Ok(())
    }

    async fn own(&mut self, shards: &[usize], is_owned: bool) {
        shards.iter().for_each(|&shard| self.owned[shard] = is_owned);
        self.runtime.own_shards(self.owned).await;
    }
}
