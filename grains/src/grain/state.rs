//! Grains whose state can be read and written from outside their turns.

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use warpgrain_bridge::{CallError, GrainType, Resident};

use super::Grain;
use crate::durable::outbox::Deleted;
use crate::host::HostGrain;
use crate::host::state::refusal;
use crate::silo::Silo;

/// A grain type for [`Silo::peek`], [`Silo::scan`], [`Silo::load`] and [`Silo::clear`]: a resident one, or a
/// durable host one whose state is the whole grain.
#[diagnostic::on_unimplemented(
    message = "the state of `{Self}` cannot be reached from outside its turns",
    label = "this needs a resident type, or a host type that is durable as a whole",
    note = "write `#[grain(durable)]`; for `durable = field`, use `silo.stored::<{Self}>()`"
)]
pub trait Stateful: Grain {
    #[doc(hidden)]
    type Place: Place<Self>;
}

impl<G: Resident> Stateful for G {
    type Place = OnDevice;
}

type Scan<G> = BoxStream<'static, Result<(<G as Grain>::Key, G), CallError>>;

/// Where the states of `G` are. Each function is the method of [`Silo`] that has its name.
#[expect(async_fn_in_trait, reason = "a future is `Send` if the states are")]
pub trait Place<G: Stateful> {
    async fn peek(silo: &Silo, key: G::Key) -> Result<Option<G>, CallError>;
    async fn scan(silo: &Silo) -> Result<Scan<G>, CallError>;
    async fn load(
        silo: &Silo,
        states: impl IntoIterator<Item = (G::Key, G)>,
    ) -> Result<(), CallError>;
    async fn clear(silo: &Silo) -> Result<usize, CallError>;
}

/// The place of resident grains' states.
pub struct OnDevice;

impl<G: Resident> Place<G> for OnDevice {
    async fn peek(silo: &Silo, key: G::Key) -> Result<Option<G>, CallError> {
        #[cfg(feature = "cluster")]
        if let Some(via) = silo.via() {
            return via.peek::<G>(&key).await;
        }
        silo.checkpoints().runtime(G::NAME)?.peek::<G>(key).await
    }

    async fn scan(silo: &Silo) -> Result<Scan<G>, CallError> {
        #[cfg(feature = "cluster")]
        if let Some(via) = silo.via() {
            return Ok(via.scan::<G>().await?.boxed());
        }
        Ok(silo.checkpoints().runtime(G::NAME)?.scan::<G>().await?.boxed())
    }

    async fn load(
        silo: &Silo,
        states: impl IntoIterator<Item = (G::Key, G)>,
    ) -> Result<(), CallError> {
        #[cfg(feature = "cluster")]
        if silo.node().is_some() {
            return crate::cluster::Via::load::<G>(silo, states).await;
        }
        silo.checkpoints().runtime(G::NAME)?.load::<G>(states).await
    }

    async fn clear(silo: &Silo) -> Result<usize, CallError> {
        let grain = GrainType::of::<G>();
        silo.reminders().forget_all::<G>(silo).await?;
        #[cfg(feature = "cluster")]
        if let Some(via) = silo.via() {
            return via.clear(grain).await;
        }
        let runtime = silo.checkpoints().runtime(G::NAME)?;
        let all = Deleted::Chosen(Box::new(|_| true));
        silo.outbox().delete(grain, all, |first| runtime.clear_bytes(grain, first)).await
    }
}

/// The place of durable host grains' states.
pub struct InStore;

impl<G: HostGrain + Stateful> Place<G> for InStore {
    async fn peek(silo: &Silo, key: G::Key) -> Result<Option<G>, CallError> {
        silo.stored::<G>().peek(key).await.map_err(refusal::<G>)
    }

    async fn scan(silo: &Silo) -> Result<Scan<G>, CallError> {
        let stored = silo.stored::<G>();
        let records = stored.snapshot().await.map_err(refusal::<G>)?;
        Ok(stored.entries(records).map_err(refusal::<G>).boxed())
    }

    async fn load(
        silo: &Silo,
        states: impl IntoIterator<Item = (G::Key, G)>,
    ) -> Result<(), CallError> {
        silo.stored::<G>().load(states).await
    }

    async fn clear(silo: &Silo) -> Result<usize, CallError> {
        silo.stored::<G>().clear_and_count().await
    }
}
