//! Runs a turn inside the silo's filters.
//!
//! A tower service owns its request and its future, and a turn borrows its grain. So the innermost
//! service only hands the message back, and waits; the turn runs here, beside the filters' future.
//! The message cannot be cloned, so no filter can make a turn run twice.

use std::any::Any;
use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{Either, LocalBoxFuture, select};
use tokio::sync::oneshot;
use tower_service::Service;
use warpgrain_bridge::{CallErrorKind, Outcome};

use super::mailbox::{AnyKey, Owner};
use super::ticket::Ticket;
use super::turn;
use crate::envelope::RequestContext;
use crate::filter::{BoxError, Next};
use crate::value::Payload;

/// A message to a host or resident grain, on its way through the filters.
pub struct IncomingCall {
    callee: Callee,
    request: RequestContext,
    argument: Payload,
    back: oneshot::Sender<Passed>,
}

enum Callee {
    Host(Arc<Ticket>),
    /// And the method's name.
    Resident(Owner, &'static str),
}

/// A message that has come through, and the way to tell the filters how its turn ended.
pub(crate) type Passed = (RequestContext, Payload, oneshot::Sender<Result<(), CallErrorKind>>);

impl IncomingCall {
    /// A message to a resident grain, and the way in which it comes back if it passes.
    pub(crate) fn to_resident(
        (grain, key): (&'static str, Box<dyn AnyKey>),
        method: &'static str,
        argument: Payload,
        request: RequestContext,
    ) -> (Self, oneshot::Receiver<Passed>) {
        let callee = Callee::Resident(Owner { grain, key }, method);
        let (back, passed) = oneshot::channel();
        (Self { callee, request, argument, back }, passed)
    }

    fn owner(&self) -> &Owner {
        match &self.callee {
            Callee::Host(ticket) => &ticket.mailbox.owner,
            Callee::Resident(owner, _) => owner,
        }
    }

    /// Whether the grain is a resident one.
    pub fn is_resident(&self) -> bool {
        matches!(self.callee, Callee::Resident(..))
    }

    /// The name of the grain's type.
    pub fn grain(&self) -> &'static str {
        self.owner().grain
    }

    /// The grain's key, if it is a `K`.
    pub fn key<K: Any>(&self) -> Option<&K> {
        (&*self.owner().key as &dyn Any).downcast_ref()
    }

    /// The method's name, or `delete` or `load` for a change of a host grain's state from outside.
    pub fn method(&self) -> &'static str {
        match &self.callee {
            Callee::Host(ticket) => ticket.method.name,
            Callee::Resident(_, method) => method,
        }
    }

    /// The method's argument, or the tuple of several, if that is an `A`.
    pub fn argument<A: Any>(&self) -> Option<&A> {
        self.argument.downcast_ref()
    }

    /// The values that travel with the call.
    pub fn request(&self) -> &RequestContext {
        &self.request
    }

    /// The same, to change what the turn sees.
    pub fn request_mut(&mut self) -> &mut RequestContext {
        &mut self.request
    }

    pub(crate) async fn proceed(self) -> Result<(), BoxError> {
        let (ends, ended) = oneshot::channel();
        _ = self.back.send((self.request, self.argument, ends));
        Ok(ended.await.map_err(|_| "the call has ended already")??)
    }
}

/// Names the grain and the method, as errors do.
impl fmt::Display for IncomingCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.owner(), self.method())
    }
}

impl fmt::Debug for IncomingCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "IncomingCall({self})")
    }
}

/// The turn's reply, or none if a filter has failed the call. An error means a broken grain.
pub(super) fn run<'a>(
    filters: Next,
    ticket: &'a Arc<Ticket>,
    limit: Duration,
    argument: Payload,
    turn: Box<Turn<'a>>,
) -> LocalBoxFuture<'a, Result<Option<Payload>, CallErrorKind>> {
    Box::pin(pass(filters, ticket, limit, argument, turn))
}

type Turn<'a> = dyn FnOnce(Payload) -> LocalBoxFuture<'a, Result<Payload, CallErrorKind>> + 'a;

async fn pass(
    mut filters: Next,
    ticket: &Arc<Ticket>,
    limit: Duration,
    argument: Payload,
    turn: Box<Turn<'_>>,
) -> Result<Option<Payload>, CallErrorKind> {
    let (back, passed) = oneshot::channel();
    let callee = Callee::Host(ticket.clone());
    let call = IncomingCall { callee, request: ticket.request(), argument, back };
    // A filter's panic leaves the grain as it was, so it is only a refusal.
    let filters = pin!(turn::run(ticket, limit, async move {
        filters.call(call).await.map_err(|error| CallErrorKind::Rejected(error.to_string()))
    }));
    let reject = |verdict, outcome| {
        ticket.reject(rejection(verdict), outcome);
        None
    };

    let ((request, argument, ends), filters) = match select(filters, passed).await {
        Either::Right((Ok(passed), filters)) => (passed, filters),
        Either::Right((Err(_), filters)) => return Ok(reject(filters.await, Outcome::DidNotRun)),
        Either::Left((verdict, _)) => return Ok(reject(verdict, Outcome::DidNotRun)),
    };
    // A filter may have held the call back, as a limit on concurrency does.
    if let Some(timeout) = ticket.overdue() {
        ticket.reject(timeout, Outcome::DidNotRun);
        return Ok(None);
    }
    ticket.set_request(request);
    match select(pin!(turn::run(ticket, limit, turn(argument))), filters).await {
        Either::Left((result, filters)) => {
            // What the filters send from now on is theirs, whatever became of the turn.
            ticket.outgoing.end();
            _ = ends.send(result.as_ref().map(drop).map_err(Clone::clone));
            let (verdict, reply) = (filters.await, result?);
            Ok(if verdict.is_ok() { Some(reply) } else { reject(verdict, Outcome::Ran) })
        }
        // A turn is never cancelled half way, but its caller need not wait for it.
        Either::Right((verdict, turn)) => {
            reject(verdict, Outcome::MayHaveRun);
            turn.await.map(|_| None)
        }
    }
}

/// What a caller is told of filters that ended with `verdict`, but without its reply.
pub(crate) fn rejection(verdict: Result<(), CallErrorKind>) -> CallErrorKind {
    match verdict {
        Err(kind @ CallErrorKind::Rejected(_)) => kind,
        Err(other) => CallErrorKind::Rejected(other.to_string()),
        Ok(()) => CallErrorKind::Rejected("it did not wait for the turn".into()),
    }
}
