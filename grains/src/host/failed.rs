//! What becomes of a one-way message whose turn fails: it runs again if the store was to blame, and
//! else is a dead letter.

use std::sync::Arc;

use futures::future::BoxFuture;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::mailbox::Message;
use super::ticket::Ticket;
use crate::durable::outbox::{Method, Place, RETRY_PAUSE, Rider};
use crate::envelope::Envelope;
use crate::value::Payload;

/// A one-way message's argument, taken before its turn consumes it.
pub(super) struct Spare {
    method: Arc<Method>,
    /// None if it has no bytes.
    argument: Option<Vec<u8>>,
}

/// A message whose turn has failed.
pub(super) struct Failed {
    pub message: Message,
    pub spare: Option<Box<Spare>>,
    pub failure: CallErrorKind,
}

/// Ends the tickets of one grain's turns, which are in order. Those that run again stay so.
pub(super) fn end_all(mut failed: Vec<Failed>) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        for call in failed.extract_if(.., |it| it.spare.is_none()) {
            call.message.ticket.finish(Err(call.failure));
        }
        let (mut again, mut has_paused) = (Vec::new(), false);
        for Failed { message, spare, failure } in failed {
            let spare = spare.expect("the others have ended");
            again.extend(spare.after_turn(&message.ticket, failure, &mut has_paused).await);
        }
        for message in again.into_iter().rev() {
            message.ticket.mailbox.clone().put_first(message);
        }
    })
}

impl Spare {
    /// None for a message that somebody waits for.
    #[inline]
    pub fn of(ticket: &Ticket, argument: &Payload) -> Option<Box<Self>> {
        if !ticket.is_one_way() {
            return None;
        }
        let mailbox = &ticket.mailbox;
        let method =
            mailbox.site.outbox.receivers.method(mailbox.grain, ticket.method.index)?.clone();
        Some(Box::new(Self { argument: method.encode_unchecked(&**argument).ok(), method }))
    }

    /// Deals with a turn that has failed, and ends its ticket. Gives the message if it is to run again.
    async fn after_turn(
        &self,
        ticket: &Arc<Ticket>,
        failure: CallErrorKind,
        has_paused: &mut bool,
    ) -> Option<Message> {
        let mailbox = &ticket.mailbox;
        if ticket.outgoing.has_committed() {
            ticket.finish(Err(failure));
            return None;
        }
        let argument = self.argument.as_deref().filter(|_| ticket.outgoing.can_be_retried());
        let Some(argument) = argument.and_then(|bytes| self.method.decode(bytes)) else {
            self.bury(ticket, &failure).await;
            ticket.finish(Err(failure));
            return None;
        };
        // The commit may have been applied after all, or by another silo.
        let rider = ticket.take_rider();
        let is_through = loop {
            if !std::mem::replace(has_paused, true) {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            if mailbox.is_closed() {
                break None;
            }
            let is_there = match &rider {
                Some(Rider::Record(receipt)) => mailbox.site.outbox.has_record(receipt.key).await,
                _ => Ok(true),
            };
            match is_there {
                _ if mailbox.is_closed() => break None,
                Ok(is_there) => break Some(!is_there),
                Err(error) => tracing::debug!("{ticket} has to wait: {error}"),
            }
            *has_paused = false;
        };
        if is_through == Some(true) {
            rider.into_iter().for_each(Rider::stored);
            ticket.finish(Ok(Box::new(())));
            return None;
        }
        ticket.set_rider(rider);
        if is_through.is_none() {
            ticket.finish(Err(failure));
            return None;
        }
        let again = Ticket::new(mailbox.clone(), ticket.method, ticket.wants, ticket.hand_back());
        again.outgoing.note_retry(&ticket.outgoing);
        Some(Message::new(again, argument))
    }

    /// Makes the message a dead letter.
    pub async fn bury(&self, ticket: &Ticket, failure: &CallErrorKind) {
        let (outbox, Place::Host { grain, .. }) = (&ticket.mailbox.site.outbox, &self.method.place)
        else {
            unreachable!("a ticket is for a host method")
        };
        let (key, argument) = (grain.key_of(&ticket.mailbox), self.argument.as_deref());
        let envelope =
            Envelope::one(self.method.address.clone(), Some(&key), argument.unwrap_or_default());
        let envelope = Envelope { request: ticket.stored_request(), ..envelope };
        let mut dead =
            outbox.dead_letter(envelope, &CallError::new(failure.clone(), Outcome::Ran, ""));
        dead.is_whole = argument.is_some();
        match ticket.take_rider() {
            // The grain waits, or a crash could run this message after later ones.
            Some(Rider::Record(receipt)) => _ = outbox.replace_with_dead(receipt, dead).await,
            _ => outbox.keep_dead(dead),
        }
    }
}
