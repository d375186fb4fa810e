//! Deleting grains of either kind.

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use warpgrain_bridge::{CallError, CallErrorKind, DeviceData, GrainType, Outcome, Resident};

use crate::ReminderError;
use crate::durable::outbox::{Deleted, RETRY_PAUSE};
use crate::envelope::Blobs;
use crate::host::{HostGrain, HostMethod};
use crate::limits::CHANGES_AT_ONCE;
use crate::silo::Silo;
use crate::store::StoreError;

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
    /// Ends the reminders and subscriptions of each resident grain that deletes itself.
    pub(crate) fn follow_deletions(&self) {
        let silo = self.downgrade();
        self.runtime().observe_deletions(move |deletion, keys| {
            let Some(silo) = silo.upgrade() else { return };
            let (grain, outbox) = (deletion.grain, silo.outbox().clone());
            let reminded = Vec::from_iter(
                keys.iter()
                    .filter(|key| silo.reminders().has_resident(grain.state.id, key))
                    .map(|key| key.to_vec()),
            );
            let ended = match outbox.has_subscriptions_of_grains() {
                true => outbox.end_subscriptions(
                    grain,
                    &Deleted::Keys(keys.iter().map(|&key| key.into()).collect()),
                ),
                false => Vec::new(),
            };
            if reminded.is_empty() && ended.is_empty() {
                return;
            }
            outbox.spawn(async move {
                for key in reminded {
                    while let Err(error) =
                        silo.reminders().forget_resident(&silo, grain.state.id, &key).await
                    {
                        warpgrain_bridge::throttled!(
                            warn,
                            "the reminders of a deleted {} have not ended: {error}",
                            grain.name
                        );
                        if !matches!(
                            error,
                            ReminderError::Store(
                                StoreError::Unavailable(_) | StoreError::Uncertain(_)
                            )
                        ) {
                            break;
                        }
                        tokio::time::sleep(RETRY_PAUSE).await;
                    }
                }
                while !silo.outbox().make_known(&ended).await {}
                drop(deletion);
            });
        });
    }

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
