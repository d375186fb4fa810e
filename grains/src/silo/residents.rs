//! Taking resident grains off the device, and stopping them for a while.

use futures::future::BoxFuture;
use warpgrain_bridge::{CallError, Resident};

use super::Silo;
use crate::key::IntoKey;

impl Silo {
    /// Runs a resident grain's `on_deactivate`, and takes it off the device until its next message.
    /// A grain for which messages are waiting stays.
    pub async fn deactivate<G: Resident>(
        &self,
        key: impl IntoKey<G::Key>,
    ) -> Result<(), CallError> {
        #[cfg(feature = "cluster")]
        if let Some(via) = self.via() {
            let key = crate::envelope::bytes_of(&key.into_key());
            return via.deactivate(warpgrain_bridge::GrainType::of::<G>(), key).await;
        }
        self.checkpoints().runtime(G::NAME)?.deactivate::<G>(key.into_key()).await
    }

    /// Stops resident turns, and leaves the device to other work. Messages wait, within their
    /// deadlines, until [`resume`](Self::resume) or the shutdown.
    pub fn pause(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.checkpoints().pause().await;
        })
    }

    /// Lets resident turns run again, and the reminders of a silo that started paused.
    pub fn resume(&self) {
        self.checkpoints().resume();
        self.reminders().resume();
    }
}
