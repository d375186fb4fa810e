//! Deleting a grain of either kind.

use futures::future::BoxFuture;
use warpgrain_bridge::{CallError, CallErrorKind, GrainType, Outcome, Resident};

use crate::host::{HostGrain, HostMethod};
use crate::silo::Silo;

/// A deletion under way.
pub type Deletion = BoxFuture<'static, Result<(), CallError>>;

/// Sends a host grain the message that deletes it.
pub fn of_host<G: HostGrain>(silo: &Silo, key: G::Key) -> Deletion {
    Box::pin(silo.hosts().call(HostMethod::<G, (), ()>::DELETE, &key, (), silo.terms()))
}

/// The reminders and subscriptions go first, since one of them would bring the grain back.
pub(super) fn of_resident<G: Resident>(silo: &Silo, key: G::Key) -> Deletion {
    #[cfg(feature = "cluster")]
    if let Some(via) = silo.via() {
        let (grain, key) = (GrainType::of::<G>(), super::bytes_of(&key));
        return Box::pin(async move { via.delete(grain, key).await });
    }
    let silo = silo.clone();
    Box::pin(async move {
        silo.reminders().forget::<G>(&silo, &key).await.map_err(|error| {
            CallError::new(CallErrorKind::NotStored(error.to_string()), Outcome::DidNotRun, G::NAME)
        })?;
        silo.outbox().end_subscriptions_of(GrainType::of::<G>(), &super::bytes_of(&key)).await;
        silo.checkpoints().runtime(G::NAME)?.delete::<G>(key).await.map(drop)
    })
}
