//! What became of the messages that nobody waits for.

use futures::Stream;
use futures::future::BoxFuture;
use warpgrain_bridge::resident::{Durability, Loss, SettleError, Stats};
use warpgrain_bridge::{CallError, CallErrorKind};

use super::Silo;

impl Silo {
    /// Waits for all messages sent so far and all that they cause, through host and resident grains
    /// and topics, but not for later ones or for timers that are not yet due. Then reports the
    /// failures that had no caller. What the messages changed in durable grains is stored by then.
    ///
    /// A turn cannot settle its own silo, since it would wait for itself.
    pub fn settle(&self) -> BoxFuture<'_, Result<(), SettleError>> {
        Box::pin(async move {
            if self.hosts().site.cause_of_turn().is_some() {
                let path = "a turn -> settle -> that turn".to_owned();
                return Err(SettleError::Unsettled(CallErrorKind::Cycle(path)));
            }
            #[cfg(feature = "cluster")]
            if let Some(services) = self.services() {
                return services.settler.settle(self.timeout()).await;
            }
            self.store_settled(self.runtime().settle_within(self.timeout()).await).await
        })
    }

    /// Waits until durable grains are stored, once this silo's runtime has settled.
    pub(crate) async fn store_settled(
        &self,
        settled: Result<(), SettleError>,
    ) -> Result<(), SettleError> {
        if let Err(SettleError::Unsettled(_)) = settled {
            return settled;
        }
        let stored = self.checkpoints().catch_up(|how, _| how == Durability::Durable).await;
        settled.and(stored.map_err(SettleError::Unsettled))
    }

    /// How many messages have been dropped, or have failed with no caller, since the silo started.
    pub fn stats(&self) -> BoxFuture<'_, Result<Stats, CallError>> {
        Box::pin(async move { self.runtime().stats().await })
    }

    /// The one-way messages whose own turns have failed: to list, send again or discard.
    pub fn dead_letters(&self) -> crate::DeadLetters {
        crate::DeadLetters(self.outbox().clone())
    }

    /// Each such loss from now on.
    pub fn losses(&self) -> impl Stream<Item = Loss> + Send + Unpin + use<> {
        self.runtime().losses()
    }
}
