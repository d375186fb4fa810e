//! Taking and giving up the stored grains of some shards, between the keeper's cuts.

use warpgrain_bridge::{CallErrorKind, GrainType};

use super::keeper::{Keeper, Request};
use super::{CheckpointError, Checkpoints};
use crate::store::Epoch;

pub enum Move {
    Take(Vec<Epoch>),
    /// Their grains have had their last turns.
    Give(Vec<usize>),
    /// All of them, and the volatile grains too. Callers that wait for the store get this.
    Forget(CallErrorKind),
}

impl Checkpoints {
    pub fn stores(&self, grain: GrainType) -> bool {
        self.policy.stored().any(|schema| schema.grain.state == grain.state)
    }

    /// After an error of the store, the runtime has none of their grains.
    pub async fn take_shards(&self, epochs: Vec<Epoch>) -> Result<(), CheckpointError> {
        self.ask(|reply| Request::Move(Move::Take(epochs), reply)).await
    }

    /// Stores all grains, and from then on none of these shards.
    pub async fn give_shards(&self, shards: Vec<usize>) -> Result<(), CheckpointError> {
        self.ask(|reply| Request::Move(Move::Give(shards), reply)).await
    }

    pub async fn forget_shards(&self, why: CallErrorKind) -> Result<(), CheckpointError> {
        self.ask(|reply| Request::Move(Move::Forget(why), reply)).await
    }
}

impl Keeper {
    pub(super) async fn make(&mut self, step: Move) -> Result<(), CheckpointError> {
        let now = self.now();
        if let Move::Give(_) = step {
            self.save(None, || false).await?;
        }
        match (step, &mut self.archive) {
            (Move::Take(epochs), Some(archive)) => {
                let grains =
                    archive.take(&epochs, now).await.inspect_err(|_| archive.forget_others())?;
                for (shelf, grains) in archive.shelves().iter().zip(grains) {
                    if !grains.is_empty() {
                        self.runtime.restore(shelf.schema.grain, &grains).await?;
                    }
                }
            }
            (Move::Give(shards), Some(archive)) => archive.give(&shards).await?,
            (Move::Forget(why), archive) => {
                archive.iter_mut().for_each(|archive| archive.vacate());
                self.post.delivered.lock().await.clear();
                self.post.conclude();
                self.runtime.forget_all(why).await?;
                self.conclude(&Ok(()));
            }
            (_, None) => {}
        }
        Ok(())
    }
}
