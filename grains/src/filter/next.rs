//! The chain of filters, as a tower service.

use std::any::TypeId;
use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use tokio::sync::Semaphore;
use tower_layer::Layer;
use tower_service::Service;
use warpgrain_bridge::Resident;

use super::IncomingCall;
use crate::limits::MOST_FILTERED;

/// A filter's error. The caller gets its text.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

type Ended = BoxFuture<'static, Result<(), BoxError>>;

/// What a filter wraps: the filters that were added after it, and then the turn.
///
/// Its future ends when the turn has, or when a one-way message to a resident grain is sent. If the
/// turn failed, the error is a [`CallErrorKind`](crate::CallErrorKind), and the caller gets that
/// whatever the filter returns.
#[derive(Clone)]
pub struct Next(Arc<dyn Fn(IncomingCall) -> Ended + Send + Sync>);

impl Service<IncomingCall> for Next {
    type Response = ();
    type Error = BoxError;
    type Future = Ended;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: IncomingCall) -> Ended {
        (self.0)(call)
    }
}

impl fmt::Debug for Next {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Next").finish_non_exhaustive()
    }
}

/// The layers of a builder, outermost first.
#[derive(Default)]
pub(crate) struct Filters {
    layers: Vec<Box<dyn FnOnce(Next) -> Next + Send + Sync>>,
    residents: Vec<(TypeId, Vec<&'static str>)>,
    exempt: Vec<TypeId>,
}

/// The filters of a silo that has some.
pub(crate) struct Chain {
    pub next: Next,
    /// The resident types whose calls pass it, and the names of their methods.
    pub(super) residents: Vec<(TypeId, Vec<&'static str>)>,
    /// Each of those calls holds a permit.
    pub(super) room: Arc<Semaphore>,
}

impl Filters {
    pub fn add_resident<G: Resident>(&mut self) {
        self.residents.push((TypeId::of::<G>(), G::handlers().iter().map(|it| it.name).collect()));
    }

    pub fn exempt<G: Resident>(&mut self) {
        self.exempt.push(TypeId::of::<G>());
    }

    pub fn push<L>(&mut self, layer: L)
    where
        L: Layer<Next> + Send + Sync + 'static,
        L::Service: Service<IncomingCall, Response = (), Error: Into<BoxError>, Future: Send>,
        L::Service: Clone + Send + Sync + 'static,
    {
        self.layers.push(Box::new(move |inner| {
            let service = layer.layer(inner);
            Next(Arc::new(move |call| {
                let mut service = service.clone();
                Box::pin(async move {
                    poll_fn(|cx| service.poll_ready(cx).map_err(Into::into)).await?;
                    service.call(call).await.map_err(Into::into)
                })
            }))
        }));
    }

    /// The whole chain, or none if there is no filter.
    pub fn build(mut self) -> Option<Chain> {
        let turn = Next(Arc::new(|call| Box::pin(call.proceed())));
        self.residents.retain(|(grain, _)| !self.exempt.contains(grain));
        (!self.layers.is_empty()).then(|| Chain {
            next: self.layers.into_iter().rev().fold(turn, |inner, wrap| wrap(inner)),
            residents: self.residents,
            room: Arc::new(Semaphore::new(MOST_FILTERED)),
        })
    }
}
