//! The host grains that a node has in memory, as the handoff of their shards sees them.

use std::any::TypeId;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use warpgrain_bridge::{CallError, CallErrorKind};

use super::call::HostCall;
use super::grain::HostGrain;
use super::hosts::Hosts;
use super::mailbox::{Awaited, Mailbox, Message, Sent};
use super::ticket::{Stage, Ticket, Wants};
use super::tickets::push_shedding;
use super::{Cluster, Routed};
use crate::durable::outbox::{HostType, MethodInfo, Passage};
use crate::envelope::{Kind, RequestContext};
use crate::host::{Holds, Term};
use crate::key::Key;
use crate::time::Deadline;
use crate::value::Payload;

/// The mailboxes of each host shard, with their grains' types. Some may have been abandoned.
pub(crate) struct Roster(Vec<Mutex<Vec<Listed>>>);

type Listed = (Weak<Mailbox>, TypeId);

impl Default for Roster {
    fn default() -> Self {
        Self(Kind::Host.shards().map(|_| Mutex::default()).collect())
    }
}

impl Roster {
    fn of(&self, shard: usize) -> &Mutex<Vec<Listed>> {
        &self.0[shard - Kind::Host.shards().start]
    }

    pub fn guests(&self, shard: usize) -> Vec<Guest> {
        let guest =
            |(mailbox, grain): &Listed| Some(Guest { mailbox: mailbox.upgrade()?, grain: *grain });
        self.of(shard).lock().iter().filter_map(guest).collect()
    }
}

/// A grain in memory.
pub(crate) struct Guest {
    mailbox: Arc<Mailbox>,
    pub grain: TypeId,
}

impl Guest {
    /// For a shard that has paused. Lets the grain run what `host` cannot carry, and what its
    /// running turns wait for.
    pub fn pause(&self, node: &dyn Cluster, term: &Term, host: &HostType) {
        let is_bound = |ticket: &Ticket, argument: &Payload| match ticket.passage {
            Some(passage) => node.check_carriage(host, ticket.method, passage, argument).is_err(),
            // What the store has stays there for the next owner.
            None => ticket.with_rider(|rider| rider.is_none()),
        };
        self.mailbox.rouse(Some(&term.busy));
        if let Some(last) = self.mailbox.last_waiting(is_bound) {
            self.mailbox.urge(last, Some(term));
        }
        urge(self.mailbox.take_sent());
    }

    /// Has the grain look at its shard's phase, and keep `busy` until it has acted on that.
    pub fn rouse(&self, busy: Option<&Holds>) {
        self.mailbox.rouse(busy);
    }

    pub fn key(&self, host: &HostType) -> Vec<u8> {
        host.key_of(&self.mailbox)
    }

    /// Takes the messages that wait, in order. Timers end with the activation, and so do their ticks.
    /// Stored messages and reminders are left to the store.
    pub fn take_waiting(&self) -> Vec<Waiting> {
        let mut messages = self.mailbox.take_waiting();
        for tick in messages.extract_if(.., |message| message.ticket.wants == Wants::End) {
            tick.ticket.cancel();
        }
        messages.retain(|message| message.ticket.with_rider(|rider| rider.is_none()));
        messages.into_iter().map(Waiting).collect()
    }

    /// Fails its messages, and has it dropped as it is.
    pub fn expel(&self, why: &CallErrorKind) {
        self.mailbox.fail_all(why);
    }
}

/// A message that was taken out of its mailbox. Dropping it before its end fails it.
pub(crate) struct Waiting(Message);

impl Waiting {
    pub fn method(&self) -> MethodInfo {
        self.0.ticket.method
    }

    pub fn passage(&self) -> Option<Passage> {
        self.0.ticket.passage
    }

    pub fn argument(&self) -> &Payload {
        self.0.argument().expect("a message that waits has its argument")
    }

    /// None for a one-way message.
    pub fn deadline(&self) -> Option<Deadline> {
        self.0.ticket.deadline()
    }

    pub fn request(&self) -> RequestContext {
        self.0.ticket.request()
    }

    pub fn is_recovered(&self) -> bool {
        self.0.ticket.recovered
    }

    pub fn is_filtered(&self) -> bool {
        self.0.ticket.filtered
    }

    /// Settles that the message goes to another node, unless its sender has given it up.
    pub fn depart(&mut self) -> bool {
        self.0.open_elsewhere().is_some()
    }

    /// Fails a message that has not departed. Returns whether no sender is there to hear of it.
    pub fn refuse(self, why: CallErrorKind) -> bool {
        let ticket = &self.0.ticket;
        let is_unheard = ticket.stage() == Stage::Queued && !ticket.holds_sender();
        ticket.refuse(why);
        is_unheard
    }

    /// Ends a message that has departed.
    pub fn end(self, outcome: Result<Payload, CallError>) {
        let reply = outcome.unwrap_or_else(|error| {
            self.0.ticket.reject(error.kind().clone(), error.outcome());
            Box::new(())
        });
        self.0.ticket.finish(Ok(reply));
    }
}

/// The grain whose turn sends a message.
pub(crate) struct Caller(pub(super) Arc<Mailbox>);

impl Caller {
    /// Keeps the grain's shard from closing, unless it has.
    pub fn hold_shard(&self) -> Option<Holds> {
        self.0.term.get()?.hold()
    }

    /// Notes a batch that the turn has sent. The places must not be locked.
    pub fn has_routed(&self, op: Weak<dyn Routed>) {
        self.has_sent(Awaited(Sent::Routed(op)));
    }

    pub(super) fn has_sent(&self, message: Awaited) {
        urge(Vec::from_iter(self.0.note_sent(message)));
    }
}

/// Makes these messages urgent, and all that they wait for. The places must not be locked.
pub(crate) fn urge(mut messages: Vec<Awaited>) {
    while let Some(Awaited(message)) = messages.pop() {
        match message {
            Sent::Here(ticket) => {
                if let Some(ticket) = ticket.upgrade().filter(|ticket| ticket.holds_sender()) {
                    ticket.mailbox.urge(ticket.clone(), None);
                    messages.extend(ticket.mailbox.take_sent());
                }
            }
            Sent::Routed(op) => {
                if let Some(op) = op.upgrade() {
                    op.urge();
                }
            }
        }
    }
}

impl<R> HostCall<R> {
    /// The message, if it is in one of this silo's mailboxes.
    pub(crate) fn awaited(&self) -> Option<Awaited> {
        self.ticket().map(|ticket| Awaited(Sent::Here(Arc::downgrade(ticket))))
    }
}

impl Hosts {
    /// The grain whose turn is running now, if that is this silo's.
    pub fn caller(&self) -> Option<Caller> {
        let turn = super::current::turn().filter(|it| Arc::ptr_eq(&it.mailbox.site, &self.site))?;
        Some(Caller(turn.mailbox.clone()))
    }

    /// Makes urgent what a turn has sent to one grain as `call`.
    pub fn urge_call(&self, host: &HostType, key: &[u8], call: u64) {
        if let Some(mailbox) = (self.operations(host).mailbox)(self, key) {
            let here = |ticket| Awaited(Sent::Here(Arc::downgrade(ticket)));
            urge(mailbox.of_call(call).iter().map(here).collect());
        }
    }

    /// Notes that the caller has dropped what it has sent to one grain as `call`.
    pub fn note_caller_gone(&self, host: &HostType, key: &[u8], call: u64) {
        if let Some(mailbox) = (self.operations(host).mailbox)(self, key) {
            mailbox.of_call(call).iter().for_each(|ticket| ticket.note_caller_gone());
        }
    }

    /// Lists a new mailbox under its shard, if the silo is a node.
    pub(super) fn enrol<G: HostGrain>(&self, key: &G::Key, mailbox: &Arc<Mailbox>) {
        if self.node.get().is_none() || G::options().stateless {
            return;
        }
        let mut listed = self.roster.of(Kind::Host.shard_of(&key.encode())).lock();
        let entry = (Arc::downgrade(mailbox), TypeId::of::<G>());
        push_shedding(&mut listed, entry, |(mailbox, _)| mailbox.strong_count() > 0);
    }
}
