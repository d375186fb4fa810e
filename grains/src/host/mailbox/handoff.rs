//! A mailbox while its shard is handed to another node.
//!
//! The mailbox of a paused shard takes messages, and starts none of them. They go to the next owner.
//! But running turns must end first, so the calls that those turns wait for are *urgent*. A mailbox
//! runs up to its last urgent message, paused or not, and all that its turns wait for meanwhile is
//! urgent too. So urgency follows the waits across shards and nodes, and ends with the turns that were
//! running when the shard paused.

use std::sync::{Arc, Weak};
use std::task::Poll;

use super::{Accepts, Mailbox, Message, Queues};
use crate::host::ticket::{Stage, Ticket, Wants};
use crate::host::tickets::push_shedding;
use crate::host::{Holds, Phase, Routed, Term};
use crate::value::Payload;

/// A message that a turn has sent, and may be waiting for.
pub(crate) struct Awaited(pub(in crate::host) Sent);

pub(in crate::host) enum Sent {
    Here(Weak<Ticket>),
    Routed(Weak<dyn Routed>),
}

impl Awaited {
    fn is_outstanding(&self) -> bool {
        match &self.0 {
            Sent::Here(ticket) => ticket.upgrade().is_some_and(|ticket| ticket.holds_sender()),
            Sent::Routed(op) => op.strong_count() > 0,
        }
    }
}

#[derive(Default)]
pub(super) struct Handoff {
    /// What the grain's turns have sent, and is not urgent.
    sent: Vec<Awaited>,
    urgent: Vec<Urgent>,
    /// Keeps the shard here, until the grain has nothing left that it may do.
    busy: Option<Holds>,
    /// Whether the grain was told to deactivate for the move, and has not activated since.
    is_moving: bool,
}

struct Urgent {
    ticket: Arc<Ticket>,
    /// It is urgent because it cannot be carried, whether or not its sender waits.
    is_bound_here: bool,
}

impl Urgent {
    fn still_is(&self) -> bool {
        self.ticket.holds_sender() || (self.is_bound_here && self.ticket.stage() != Stage::Over)
    }
}

impl Handoff {
    fn has_urgent(&mut self, at_most: Stage) -> bool {
        while self.urgent.pop_if(|last| !last.still_is()).is_some() {}
        self.urgent.iter().rev().any(|it| it.still_is() && it.ticket.stage() <= at_most)
    }

    fn hold(&mut self, term: &Term) -> bool {
        term.hold().map(|busy| self.busy = Some(busy)).is_some()
    }
}

impl Queues {
    fn handoff(&mut self) -> &mut Handoff {
        self.handoff.get_or_insert_default()
    }
}

impl Mailbox {
    /// The shard's phase, if that keeps the grain from starting a turn now.
    fn stopped_by(&self, queues: &mut Queues) -> Option<Phase> {
        let term = self.term.get().filter(|term| term.is_paused())?;
        let is_due = queues.closed || queues.handoff().has_urgent(Stage::Queued);
        if is_due && queues.handoff().hold(term) {
            return None;
        }
        Some(term.phase()).filter(|&phase| phase != Phase::Serving)
    }

    /// What the grain gets in the place of its next message, if its shard is paused.
    pub(super) fn poll_paused(
        &self,
        queues: &mut Queues,
        accepts: Accepts,
    ) -> Option<Poll<Option<Message>>> {
        let phase = self.stopped_by(queues)?;
        if accepts == Accepts::Any {
            if phase >= Phase::Deactivating {
                queues.handoff().is_moving = true;
                return Some(Poll::Ready(None));
            }
            queues.handoff().busy = None;
        }
        queues.is_waiting = true;
        Some(Poll::Pending)
    }

    /// Waits while the shard is paused. False if no message is left to activate the grain for.
    pub fn poll_may_activate(&self) -> Poll<bool> {
        let mut queues = self.queues.lock();
        if let Some(handoff) = &mut queues.handoff {
            handoff.is_moving = false;
        }
        if self.stopped_by(&mut queues).is_none() {
            return Poll::Ready(true);
        }
        if queues.is_spent() {
            return Poll::Ready(false);
        }
        (queues.handoff().busy, queues.is_waiting) = (None, true);
        Poll::Pending
    }

    /// Whether the grain deactivates because its shard moves.
    pub fn is_moving(&self) -> bool {
        self.queues.lock().handoff.as_ref().is_some_and(|handoff| handoff.is_moving)
    }

    /// Has the grain look at its shard's phase, and keep `busy` until it has acted on that.
    pub fn rouse(self: &Arc<Self>, busy: Option<&Holds>) {
        let mut queues = self.queues.lock();
        if !queues.is_abandoned {
            queues.handoff().busy = busy.cloned();
        }
        self.wake_grain(queues);
    }

    /// Notes what one of the grain's turns has sent. Gives it back if it is urgent.
    pub fn note_sent(&self, message: Awaited) -> Option<Awaited> {
        let mut queues = self.queues.lock();
        let handoff = queues.handoff();
        if self.is_urged(handoff) {
            return Some(message);
        }
        push_shedding(&mut handoff.sent, message, Awaited::is_outstanding);
        None
    }

    /// Whether a paused shard waits for the grain's turns.
    pub fn is_waited_for(&self) -> bool {
        self.is_urged(self.queues.lock().handoff())
    }

    fn is_urged(&self, handoff: &mut Handoff) -> bool {
        self.term.get().is_some_and(|term| term.is_paused()) || handoff.has_urgent(Stage::Running)
    }

    /// Gives what the grain's turns wait for, which the caller must make urgent.
    pub fn take_sent(&self) -> Vec<Awaited> {
        std::mem::take(&mut self.queues.lock().handoff().sent)
    }

    /// Makes a message of this mailbox urgent. With a term, it runs before that term's shard moves.
    pub fn urge(self: &Arc<Self>, ticket: Arc<Ticket>, bound_to: Option<&Term>) {
        let mut queues = self.queues.lock();
        if queues.is_abandoned {
            return;
        }
        let handoff = queues.handoff();
        let urgent = Urgent { ticket, is_bound_here: bound_to.is_some() };
        push_shedding(&mut handoff.urgent, urgent, Urgent::still_is);
        if let Some(term) = bound_to {
            handoff.hold(term);
        }
        self.wake_grain(queues);
    }

    /// The messages, waiting or running, of the batch that was sent as `call`.
    pub fn of_call(&self, call: u64) -> Vec<Arc<Ticket>> {
        let is_it = |ticket: &Ticket| ticket.passage.is_some_and(|it| it.call == call);
        let queues = self.queues.lock();
        let mut tickets = queues.running.newest(usize::MAX, is_it);
        tickets.extend(queues.messages().map(|it| &it.ticket).filter(|it| is_it(it)).cloned());
        tickets
    }

    /// The last waiting message that is `chosen`. Timers' ticks are none.
    pub fn last_waiting(&self, chosen: impl Fn(&Ticket, &Payload) -> bool) -> Option<Arc<Ticket>> {
        let is_it = |Message { ticket, argument }: &&Message| {
            ticket.wants != Wants::End
                && ticket.stage() < Stage::Running
                && argument.as_ref().is_some_and(|argument| chosen(ticket, argument))
        };
        self.queues.lock().messages().rev().find(is_it).map(|message| message.ticket.clone())
    }

    /// Takes out all that waits, in order.
    pub fn take_waiting(&self) -> Vec<Message> {
        let mut queues = self.queues.lock();
        let mut waiting =
            Vec::from_iter(std::iter::from_fn(|| queues.queue.pop_front_if(|_| true)));
        waiting.extend(
            queues.beside.iter_mut().flat_map(|it| std::mem::take(&mut it.line).into_values()),
        );
        waiting
    }
}

impl Message {
    /// Gives the argument for a turn on another node, unless the message was refused or is too late.
    pub fn open_elsewhere(&mut self) -> Option<Payload> {
        if let Some(timeout) = self.ticket.overdue() {
            self.ticket.refuse(timeout);
        }
        self.argument.take().filter(|_| self.ticket.start_elsewhere())
    }
}
