//! The turn that sends something, for code that goes on with it elsewhere.

use std::any::TypeId;
use std::sync::Arc;

use super::ticket::{Stage, Ticket};
use super::{current, cycle};
use crate::durable::outbox::sender_named;

#[derive(Clone)]
pub(crate) struct CallingTurn(Arc<Ticket>);

impl CallingTurn {
    pub fn now() -> Option<Self> {
        current::turn().map(Self)
    }

    /// Tells its grain from all others that are in memory.
    pub fn grain_id(&self) -> usize {
        Arc::as_ptr(&self.0.mailbox).addr()
    }

    /// The number by which every node knows its grain as a sender, if the program has transactions.
    pub fn lasting_sender(&self) -> Option<u64> {
        let (mailbox, site) = (&self.0.mailbox, &self.0.mailbox.site);
        let host = site
            .transactions
            .definitions
            .has_any()
            .then(|| site.outbox.receivers.host(mailbox.grain))??;
        Some(sender_named(&[host.name.as_bytes(), &host.key_of(mailbox)]))
    }

    /// Runs `send`, which must not unwind, as part of the turn.
    pub fn within<T>(&self, send: impl FnOnce() -> T) -> T {
        current::within(&self.0, send)
    }

    /// The calls by which a running turn of this grain waits for the turn, or is the turn, if one does.
    pub fn path_from(&self, grain: TypeId, key: &[u8]) -> Option<String> {
        let (site, chain) = (&self.0.mailbox.site, cycle::callers_of(&self.0));
        let is_it = |ticket: &Arc<Ticket>| {
            let mailbox = &ticket.mailbox;
            mailbox.grain == grain
                && Arc::ptr_eq(&mailbox.site, site)
                && site.outbox.receivers.host(grain).is_some_and(|host| host.key_of(mailbox) == key)
        };
        let last =
            chain.iter().take_while(|ticket| ticket.stage() == Stage::Running).position(is_it)?;
        Some(Vec::from_iter(chain[..=last].iter().rev().map(ToString::to_string)).join(" -> "))
    }
}
