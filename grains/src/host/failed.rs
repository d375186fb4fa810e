//! What becomes of a one-way message whose turn fails: it runs again if the store was to blame, and
//! else is a dead letter.

use std::sync::Arc;

use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::grain::Payload;
use super::mailbox::Message;
use super::ticket::Ticket;
use crate::durable::outbox::{Method, Place, RETRY_PAUSE, Rider};
use crate::envelope::Envelope;

/// A one-way message's argument, taken before its turn consumes it.
pub(super) struct Spare {
    method: Arc<Method>,
    /// None if it has no bytes.
    argument: Option<Vec<u8>>,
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

    /// Deals with a turn that has failed, and ends its ticket.
    pub async fn after_turn(&self, ticket: &Arc<Ticket>, failure: CallErrorKind) {
        let mailbox = &ticket.mailbox;
        if ticket.outgoing.has_committed() {
            return ticket.finish(Err(failure));
        }
        let argument = self.argument.as_deref().filter(|_| ticket.outgoing.can_be_retried());
        let Some(argument) = argument.and_then(|bytes| self.method.decode(bytes)) else {
            self.bury(ticket, &failure).await;
            return ticket.finish(Err(failure));
        };
        // The commit may have been applied after all, or by another silo.
        let rider = ticket.take_rider();
        let is_through = loop {
            tokio::time::sleep(RETRY_PAUSE).await;
            let is_there = match &rider {
                Some(Rider::Record(receipt)) => mailbox.site.outbox.has_record(receipt.key).await,
                _ => Ok(true),
            };
            match is_there {
                _ if mailbox.is_closed() => break None,
                Ok(is_there) => break Some(!is_there),
                Err(error) => tracing::debug!("{ticket} has to wait: {error}"),
            }
        };
        if is_through == Some(true) {
            rider.into_iter().for_each(Rider::stored);
            return ticket.finish(Ok(Box::new(())));
        }
        ticket.set_rider(rider);
        match is_through {
            Some(_) => {
                let again =
                    Ticket::new(mailbox.clone(), ticket.method, ticket.wants, ticket.hand_back());
                mailbox.put_first(Message::new(again, argument));
            }
            None => ticket.finish(Err(failure)),
        }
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
