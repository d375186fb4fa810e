//! Getting resident grains' state in and out, and stopping them for a while.
//!
//! None of this is a turn. It comes after every call that has been answered, and for a durable
//! type it returns once the store has what it read or changed.

use futures::{Stream, StreamExt};
use warpgrain_bridge::{CallError, Resident};

use super::Silo;
use crate::grain::IntoKey;

impl Silo {
    /// The state of a resident grain, or none if it has never had a message. This creates nothing.
    pub async fn peek<G: Resident>(
        &self,
        key: impl IntoKey<G::Key>,
    ) -> Result<Option<G>, CallError> {
        #[cfg(feature = "cluster")]
        if let Some(via) = self.via() {
            return via.peek::<G>(&key.into_key()).await;
        }
        self.checkpoints().runtime(G::NAME)?.peek::<G>(key.into_key()).await
    }

    /// Every key and state of a resident type, on the device or not, from one moment and in no
    /// particular order.
    pub async fn scan<G: Resident>(
        &self,
    ) -> Result<impl Stream<Item = Result<(G::Key, G), CallError>> + Send + Unpin + use<G>, CallError>
    {
        #[cfg(feature = "cluster")]
        if let Some(via) = self.via() {
            return Ok(via.scan::<G>().await?.boxed());
        }
        Ok(self.checkpoints().runtime(G::NAME)?.scan::<G>().await?.boxed())
    }

    /// Sets the states of resident grains, whether they exist or not, a batch at a time. Of two
    /// with one key, the later holds.
    pub async fn load<G: Resident>(
        &self,
        grains: impl IntoIterator<Item = (G::Key, G)>,
    ) -> Result<(), CallError> {
        #[cfg(feature = "cluster")]
        if self.node().is_some() {
            return crate::cluster::Via::load::<G>(self, grains).await;
        }
        self.checkpoints().runtime(G::NAME)?.load::<G>(grains).await
    }

    /// Deletes all grains of a resident type with their reminders and subscriptions, and gives how many there were.
    pub async fn clear<G: Resident>(&self) -> Result<usize, CallError> {
        self.reminders().forget_all::<G>(self).await?;
        #[cfg(feature = "cluster")]
        if let Some(via) = self.via() {
            return via.clear(warpgrain_bridge::GrainType::of::<G>()).await;
        }
        let (runtime, grain) =
            (self.checkpoints().runtime(G::NAME)?, warpgrain_bridge::GrainType::of::<G>());
        let all = crate::durable::outbox::Deleted::Chosen(Box::new(|_| true));
        self.outbox().delete(grain, all, |first| runtime.clear_bytes(grain, first)).await
    }

    /// Runs a resident grain's `on_deactivate`, and takes it off the device until its next message.
    /// A grain for which messages are waiting stays.
    pub async fn deactivate<G: Resident>(
        &self,
        key: impl IntoKey<G::Key>,
    ) -> Result<(), CallError> {
        #[cfg(feature = "cluster")]
        if let Some(via) = self.via() {
            let key = crate::grain::bytes_of(&key.into_key());
            return via.deactivate(warpgrain_bridge::GrainType::of::<G>(), key).await;
        }
        self.checkpoints().runtime(G::NAME)?.deactivate::<G>(key.into_key()).await
    }

    /// Stops resident turns, and leaves the device to other work. Messages wait, within their
    /// deadlines, until [`resume`](Self::resume) or the shutdown.
    pub async fn pause(&self) {
        self.checkpoints().pause().await;
    }

    /// Lets resident turns run again, and the reminders of a silo that started paused.
    pub fn resume(&self) {
        self.checkpoints().resume();
        self.reminders().resume();
    }
}
