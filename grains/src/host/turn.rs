//! Runs the user's code so that a panic or an endless wait costs one turn.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use warpgrain_bridge::CallErrorKind;

use super::failed::{self, Failed, Spare};
use super::mailbox::Message;
use super::ticket::Ticket;
use super::{current, filtered};
use crate::durable::outbox::MethodInfo;
use crate::time;
use crate::time::Timeout;
use crate::value::{Payload, message_of};

/// A turn panicked, was abandoned or was not stored, so the grain's state cannot be trusted.
pub(super) struct Broken;

/// Runs the turn of a message that is still wanted, and ends its ticket.
pub(super) async fn take(
    mut message: Message,
    limit: Duration,
    turn: impl AsyncFnOnce(MethodInfo, Payload) -> Result<Payload, CallErrorKind>,
) -> Result<(), Broken> {
    let Some(argument) = message.open() else { return Ok(()) };
    let ticket = &message.ticket;
    let spare = Spare::of(ticket, &argument);
    let turn = async |argument| turn(ticket.method, argument).await;
    let result = match &ticket.mailbox.site.filters {
        Some(filters) if ticket.filtered => {
            let turn = Box::new(|argument| turn(argument).boxed_local());
            let passed = filtered::run(filters.next.clone(), ticket, limit, argument, turn);
            // Without a reply, the sender has had its error already.
            passed.await.map(|reply| reply.unwrap_or_else(|| Box::new(())))
        }
        _ => run(ticket, limit, turn(argument)).await,
    };
    match result {
        Ok(reply) => {
            ticket.finish(Ok(reply));
            Ok(())
        }
        Err(failure) => {
            failed::end_all(vec![Failed { message, spare, failure }]).await;
            Err(Broken)
        }
    }
}

/// Polls `turn` as the turn of `ticket`. It is abandoned once it has taken `limit` and its
/// caller's deadline has passed.
pub(super) async fn run<T>(
    ticket: &Arc<Ticket>,
    limit: Duration,
    turn: impl Future<Output = Result<T, CallErrorKind>>,
) -> Result<T, CallErrorKind> {
    let mut turn = pin!(turn);
    let mut watchdog = None;
    poll_fn(|cx| {
        // The grain is dropped after a panic, so nobody sees what the panic left half done.
        let poll = || catch_unwind(AssertUnwindSafe(|| turn.as_mut().poll(cx)));
        match current::within(ticket, poll) {
            Ok(Poll::Ready(reply)) => Poll::Ready(reply),
            Err(panic) => Poll::Ready(Err(CallErrorKind::Panicked(message_of(panic)))),
            Ok(Poll::Pending) => {
                let (end, watchdog) = watchdog.get_or_insert_with(|| {
                    let end = time::after(limit);
                    (
                        ticket.deadline().map_or(end, |deadline| deadline.at.max(end)),
                        Timeout::default(),
                    )
                });
                watchdog
                    .poll(&ticket.mailbox.site.clock, *end, cx)
                    .map(|()| Err(CallErrorKind::Abandoned(limit)))
            }
        }
    })
    .await
}
