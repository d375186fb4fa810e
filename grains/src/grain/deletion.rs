//! Deleting grains of either kind.

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use warpgrain_bridge::{CallError, CallErrorKind, DeviceData, GrainType, Outcome, Resident};

use crate::durable::outbox::Deleted;
use crate::envelope::Blobs;
use crate::host::{HostGrain, HostMethod};
use crate::limits::CHANGES_AT_ONCE;
use crate::silo::Silo;

/// A deletion under way.
pub type Deletion = BoxFuture<'static, Result<(), CallError>>;

/// Sends host grains the message that deletes them: the first at once, and the others as those end.
pub fn of_host<G: HostGrain>(silo: &Silo, keys: Vec<G::Key>) -> Deletion {
    let silo = silo.same_sender();
    let mut deletions = keys
        .into_iter()
        .map(move |key| silo.hosts().call(HostMethod::<G, (), ()>::DELETE, &key, (), silo.terms()));
    let sent = Vec::from_iter(deletions.by_ref().take(CHANGES_AT_ONCE));
    Box::pin(
        stream::iter(sent.into_iter().chain(deletions))
            .buffer_unordered(CHANGES_AT_ONCE)
            .try_collect(),
    )
}

pub(super) fn of_resident<G: Resident>(silo: &Silo, keys: Vec<G::Key>) -> Deletion {
    let (grain, keys) = (
        GrainType::of::<G>(),
        Blobs::filled(keys.len(), G::Key::SIZE, |at, room| keys[at].store(room)),
    );
    #[cfg(feature = "cluster")]
    if let Some(via) = silo.via() {
        return Box::pin(async move { via.delete(grain, keys).await });
    }
    let silo = silo.clone();
    Box::pin(async move { silo.delete_here(grain, &Vec::from_iter(keys.iter())).await })
}

impl Silo {
    /// For resident grains that this silo has. Their reminders and subscriptions go first, since one of
    /// those would bring a grain back.
    pub(crate) async fn delete_here(
        &self,
        grain: GrainType,
        keys: &[&[u8]],
    ) -> Result<(), CallError> {
        for key in keys {
            self.reminders().forget_resident(self, grain.state.id, key).await.map_err(|error| {
                CallError::new(
                    CallErrorKind::NotStored(error.to_string()),
                    Outcome::DidNotRun,
                    grain.name,
                )
            })?;
        }
        let runtime = self.checkpoints().runtime(grain.name)?;
        let deleted = Deleted::Keys(keys.iter().map(|&key| key.into()).collect());
        self.outbox().delete(grain, deleted, |first| runtime.delete_bytes(grain, keys, first)).await
    }
}
