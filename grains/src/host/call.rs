//! The futures of messages to host grains.

use std::fmt;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use warpgrain_bridge::CallError;

use super::grain::unpack;
use super::mailbox::Place;
use super::ticket::{Ticket, Wants};
use super::{current, cycle};
use crate::time::{Deadline, Timeout};
use crate::value::Payload;

/// A call to a host grain, already sent: the future of its reply.
///
/// Dropping it is safe. A message that has a place in the mailbox still runs; one that is waiting
/// for room is withdrawn, and [`Silo::settle`](crate::Silo::settle) reports that.
#[must_use = "await the reply, or send with `one_way()`"]
pub struct HostCall<R> {
    /// Or what is known without waiting.
    sent: Result<Pending, Option<Result<(), CallError>>>,
    /// Takes the place of that, for a message that the cluster or a coordinator has.
    elsewhere: Option<Box<parking_lot::Mutex<Elsewhere>>>,
    reply: PhantomData<fn() -> R>,
}

type Elsewhere = futures::future::BoxFuture<'static, Result<Payload, CallError>>;

/// A one-way message to a host grain: a future that ends once the message is in the mailbox, or at
/// once if it waits for a durable turn's save.
pub type HostSend = HostCall<()>;

/// A sender's hold on its message.
pub(super) struct Pending {
    timeout: Timeout,
    ticket: Arc<Ticket>,
    place: Option<Place>,
    ended: bool,
}

impl<R> HostCall<R> {
    pub(super) fn new(sent: Result<Pending, CallError>) -> Self {
        Self::of(sent.map_err(|refusal| Some(Err(refusal))))
    }

    fn of(sent: Result<Pending, Option<Result<(), CallError>>>) -> Self {
        Self { sent, elsewhere: None, reply: PhantomData }
    }

    pub(crate) fn elsewhere(reply: Elsewhere) -> Self {
        Self { elsewhere: Some(Box::new(reply.into())), ..Self::of(Err(None)) }
    }

    /// The reply, whatever its type.
    pub(crate) async fn payload(mut self) -> Result<Payload, CallError> {
        poll_fn(move |cx| self.poll_payload(cx)).await
    }

    /// The message, if it is in one of this silo's mailboxes.
    #[cfg(feature = "cluster")]
    pub(super) fn ticket(&self) -> Option<&Arc<Ticket>> {
        self.sent.as_ref().ok().map(|pending| &pending.ticket)
    }

    /// The outcome alone, whatever the reply's type.
    pub(crate) fn without_reply(mut self) -> impl Future<Output = Result<(), CallError>> + use<R> {
        poll_fn(move |cx| self.poll_payload(cx).map_ok(drop))
    }

    fn poll_payload(&mut self, cx: &mut Context<'_>) -> Poll<Result<Payload, CallError>> {
        if let Some(reply) = &mut self.elsewhere {
            return reply.get_mut().as_mut().poll(cx);
        }
        match &mut self.sent {
            Ok(pending) => pending.poll(cx),
            Err(known) => {
                let known = known.take().expect("a call ends only once");
                Poll::Ready(known.map(|()| Box::new(()) as Payload))
            }
        }
    }
}

impl HostSend {
    /// Of a message that waits for a commit, unless it was refused.
    pub(crate) fn held(outcome: Result<(), CallError>) -> Self {
        Self::of(Err(Some(outcome)))
    }
}

impl<R: 'static> Future for HostCall<R> {
    type Output = Result<R, CallError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.get_mut().poll_payload(cx).map_ok(unpack)
    }
}

impl<R> fmt::Debug for HostCall<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.sent {
            Ok(pending) => write!(f, "HostCall({})", pending.ticket),
            Err(known) => f.debug_tuple("HostCall").field(known).finish(),
        }
    }
}

impl Pending {
    pub fn new(ticket: Arc<Ticket>, place: Option<Place>) -> Self {
        Self { timeout: Timeout::default(), ticket, place, ended: false }
    }

    /// Whether the message found its mailbox full.
    pub fn is_in_line(&self) -> bool {
        self.place.is_some()
    }

    /// Makes the sender wait for `room` too.
    pub fn owe(&self, room: futures::future::BoxFuture<'static, ()>) {
        self.ticket.owe(vec![room]);
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Payload, CallError>> {
        if self.ticket.poll_owed(cx).is_pending() && self.poll_deadline(cx).is_pending() {
            return Poll::Pending;
        }
        let result = match self.ticket.poll(cx.waker()) {
            Poll::Ready(result) => result,
            Poll::Pending => {
                if let Some(turn) = current::turn() {
                    cycle::wait(&turn, &self.ticket);
                }
                let deadline = ready!(self.poll_deadline(cx));
                self.ticket.expire(deadline)
            }
        };
        (self.ended, self.timeout) = (true, Timeout::default());
        self.leave_line();
        Poll::Ready(result)
    }

    fn poll_deadline(&mut self, cx: &mut Context<'_>) -> Poll<Deadline> {
        let (Wants::Reply(deadline) | Wants::Room(deadline)) = self.ticket.wants else {
            return Poll::Pending;
        };
        self.timeout.poll(&self.ticket.mailbox.site.clock, deadline.at, cx).map(|()| deadline)
    }

    fn leave_line(&mut self) {
        if let Some(place) = self.place.take()
            && !self.ticket.with_origin(|origin| origin.is_accepted)
        {
            drop(self.ticket.mailbox.withdraw(place));
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if !self.ended {
            self.ticket.forget();
            self.leave_line();
        }
    }
}

/// A message in its mailbox, or why it is not.
pub(crate) type Posted = Result<HostCall<()>, CallError>;
