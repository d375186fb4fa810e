//! A host grain's bounded queue of messages.
//!
//! A message that finds the mailbox full waits in a line behind it, in the order of sending. The
//! sender of one in line waits, and takes it away if it gives up. A topic's publisher waits only
//! while its message is far back.

#[cfg(feature = "cluster")]
mod handoff;

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, VecDeque};
use std::fmt::{self, Debug};
use std::sync::Arc;
use std::task::{Poll, Waker};

#[cfg(feature = "cluster")]
pub(crate) use handoff::Awaited;
#[cfg(feature = "cluster")]
pub(super) use handoff::Sent;
use parking_lot::Mutex;
use warpgrain_bridge::CallErrorKind;

use super::grain::Payload;
use super::method::Access;
use super::site::Site;
use super::ticket::{Stage, Ticket};
use super::tickets::Tickets;
use crate::limits::PUBLISHED_IN_LINE;

/// A message. Dropping it before its turn has ended fails it, so none vanishes.
pub(super) struct Message {
    pub ticket: Arc<Ticket>,
    argument: Option<Payload>,
}

impl Message {
    pub fn new(ticket: Arc<Ticket>, argument: Payload) -> Self {
        Self { ticket, argument: Some(argument) }
    }

    /// Its argument, until its turn starts.
    pub fn argument(&self) -> Option<&Payload> {
        self.argument.as_ref()
    }

    /// Ends a one-way message without a word, and gives what it takes to post it again.
    pub fn hand_back(mut self) -> (Payload, super::Origin) {
        (self.argument.take().expect("its turn has not started"), self.ticket.hand_back())
    }

    /// Starts the turn and gives its argument, unless the message was refused or is too late.
    pub fn open(&mut self) -> Option<Payload> {
        if let Some(timeout) = self.ticket.overdue() {
            self.ticket.refuse(timeout);
        }
        self.argument.take().filter(|_| self.ticket.start())
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        if self.ticket.stage() != Stage::Over {
            self.ticket.finish(Err(CallErrorKind::ShutDown));
        }
    }
}

/// Whose mailbox it is.
pub(super) struct Owner {
    pub grain: &'static str,
    pub key: Box<dyn AnyKey>,
}

pub(super) trait AnyKey: Any + Debug + Send + Sync {}

impl<K: Any + Debug + Send + Sync> AnyKey for K {}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({:?})", self.grain, self.key)
    }
}

/// Which messages the grain can start now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Accepts {
    Any,
    /// Only a deletion or a load, which needs no activation.
    Replacement,
    Reentrant,
    /// Only reentrant timers, which the running turns may be waiting for.
    Ticks,
}

/// A message's number in the line of those that wait for room.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place(u64);

pub(super) struct Mailbox {
    pub owner: Owner,
    pub grain: TypeId,
    pub site: Arc<Site>,
    /// The hold on the grain's shard under which it was activated.
    #[cfg(feature = "cluster")]
    pub term: std::sync::OnceLock<Arc<crate::cluster::Term>>,
    capacity: usize,
    queues: Mutex<Queues>,
}

#[derive(Default)]
struct Queues {
    queue: VecDeque<Message>,
    line: BTreeMap<Place, Message>,
    next_place: Place,
    /// Reentrant timers that are due: at most one message for each timer.
    ticks: VecDeque<Message>,
    running: Tickets,
    grain: Option<Waker>,
    closed: bool,
    #[cfg(feature = "cluster")]
    handoff: handoff::Handoff,
}

impl Mailbox {
    pub fn new(owner: Owner, grain: TypeId, capacity: usize, site: Arc<Site>) -> Arc<Self> {
        Arc::new(Self {
            owner,
            grain,
            site,
            capacity,
            #[cfg(feature = "cluster")]
            term: Default::default(),
            queues: Mutex::default(),
        })
    }

    /// Queues a message, or puts it in line and gives its place. A closed mailbox gives it back.
    pub fn post(&self, message: Message) -> Result<Option<Place>, Message> {
        let mut queues = self.queues.lock();
        if queues.closed {
            return Err(message);
        }
        if queues.queue.len() >= self.capacity || !queues.line.is_empty() {
            let place = queues.next_place;
            queues.next_place.0 += 1;
            let ticket = (queues.line.len() < PUBLISHED_IN_LINE).then(|| message.ticket.clone());
            queues.line.insert(place, message);
            drop(queues);
            if let Some(ticket) = ticket {
                ticket.release_publisher();
            }
            return Ok(Some(place));
        }
        // Its sender has not polled yet, so there is nobody to wake.
        message.ticket.admit();
        queues.queue.push_back(message);
        let grain = queues.grain.take();
        drop(queues);
        grain.into_iter().for_each(Waker::wake);
        Ok(None)
    }

    /// Queues a timer's message, full or not: a timer has one at a time.
    pub fn post_tick(&self, message: Message) {
        let mut queues = self.queues.lock();
        message.ticket.admit();
        match message.ticket.method.is_reentrant() {
            true => queues.ticks.push_back(message),
            false => queues.queue.push_back(message),
        }
        let grain = queues.grain.take();
        drop(queues);
        grain.into_iter().for_each(Waker::wake);
    }

    /// Queues a message that is to run again, ahead of all others.
    pub fn put_first(&self, message: Message) {
        message.ticket.admit();
        self.queues.lock().queue.push_front(message);
    }

    /// Takes the last messages out, as long as they are `chosen`, and gives them in order.
    pub fn take_last(&self, chosen: impl Fn(&Message) -> bool) -> Vec<Message> {
        let (queues, mut taken) = (&mut *self.queues.lock(), Vec::new());
        while let Some(last) = queues.line.last_entry().filter(|last| chosen(last.get())) {
            taken.push(last.remove());
        }
        if queues.line.is_empty() {
            taken.extend(std::iter::from_fn(|| queues.queue.pop_back_if(|last| chosen(last))));
        }
        taken.reverse();
        taken
    }

    /// That of its grain.
    pub fn shard(&self) -> usize {
        let host = self.site.outbox.receivers.host(self.grain).expect("its type is registered");
        crate::envelope::Kind::Host.shard_of(&host.key_of(self))
    }

    pub fn is_closed(&self) -> bool {
        self.queues.lock().closed
    }

    /// Takes a message out of the line, if it is still there.
    pub fn withdraw(&self, place: Place) -> Option<Message> {
        self.queues.lock().line.remove(&place)
    }

    /// The next message, or none if the mailbox is closed and empty.
    pub fn poll_next(&self, accepts: Accepts, waker: &Waker) -> Poll<Option<Message>> {
        let mut queues = self.queues.lock();
        #[cfg(feature = "cluster")]
        if let Some(paused) = self.poll_paused(&mut queues, accepts, waker) {
            return paused;
        }
        let message = queues.ticks.pop_front().or_else(|| {
            queues.queue.pop_front_if(|message| match accepts {
                _ if message.ticket.stage() == Stage::Over => true,
                Accepts::Any => true,
                Accepts::Replacement => message.ticket.method.access == Access::Replace,
                Accepts::Reentrant => message.ticket.method.is_reentrant(),
                Accepts::Ticks => false,
            })
        });
        let Some(message) = message else {
            if accepts == Accepts::Any && queues.closed {
                return Poll::Ready(None);
            }
            queues.grain = Some(waker.clone());
            return Poll::Pending;
        };
        queues.running.push(message.ticket.clone(), |ticket| ticket.stage() != Stage::Over);
        let (mut sender, mut publisher) = (None, None);
        if queues.queue.len() < self.capacity
            && let Some((place, next)) = queues.line.pop_first()
        {
            sender = next.ticket.admit();
            queues.queue.push_back(next);
            let mut behind = queues.line.range(Place(place.0 + PUBLISHED_IN_LINE as u64)..);
            publisher = behind.next().map(|(_, message)| message.ticket.clone());
        }
        drop(queues);
        if let Some(ticket) = publisher {
            ticket.release_publisher();
        }
        sender.into_iter().for_each(Waker::wake);
        Poll::Ready(Some(message))
    }

    /// The first message that could still run, if it is here and of the right kind.
    pub fn try_next(&self, accepts: Accepts) -> Option<Message> {
        loop {
            match self.poll_next(accepts, Waker::noop()) {
                Poll::Ready(Some(message)) if message.ticket.stage() == Stage::Over => {}
                Poll::Ready(message) => return message,
                Poll::Pending => return None,
            }
        }
    }

    /// Fails the turns that are running, which the grain is about to drop.
    pub fn fail_running(&self, failure: CallErrorKind) {
        let running = self.queues.lock().running.newest(usize::MAX, |_| true);
        running.iter().for_each(|ticket| ticket.finish(Err(failure.clone())));
    }

    /// What a hook shares with the message that the grain is being activated for.
    pub fn origin_of_first(&self) -> super::Origin {
        let queues = self.queues.lock();
        let first =
            queues.queue.iter().find_map(|it| Some((it.ticket.cause()?, it.ticket.recovered)));
        let (cause, recovered) = first.unzip();
        super::Origin { cause, recovered: recovered.unwrap_or(false), ..Default::default() }
    }

    /// Notes a turn that did not come through the queue: a hook.
    pub fn note_running(&self, ticket: Arc<Ticket>) {
        self.queues.lock().running.push(ticket, |ticket| ticket.stage() != Stage::Over);
    }

    /// Up to `limit` of the running turns that must end before `message` can start.
    pub fn blockers(&self, message: &Ticket, limit: usize) -> Vec<Arc<Ticket>> {
        let queues = self.queues.lock();
        let alone =
            |ticket: &Ticket| !ticket.method.is_reentrant() && ticket.stage() != Stage::Over;
        let needs_all =
            alone(message) || queues.queue.front().is_some_and(|first| alone(&first.ticket));
        queues.running.newest(limit, |turn| {
            turn.stage() == Stage::Running && (needs_all || !turn.method.is_reentrant())
        })
    }

    /// How many messages a new one would wait for.
    pub fn load(&self) -> usize {
        let queues = self.queues.lock();
        let running = queues.running.newest(1, |turn| turn.stage() != Stage::Over);
        queues.queue.len() + queues.line.len() + running.len()
    }

    /// Whether no message here can still run.
    pub fn is_spent(&self) -> bool {
        let queues = self.queues.lock();
        let mut messages = queues.queue.iter().chain(&queues.ticks).chain(queues.line.values());
        messages.all(|message| message.ticket.stage() == Stage::Over)
    }

    /// Refuses new messages. Those that are here still run.
    pub fn close(&self) {
        let mut queues = self.queues.lock();
        queues.closed = true;
        let grain = queues.grain.take();
        drop(queues);
        grain.into_iter().for_each(Waker::wake);
    }

    /// Refuses new messages, and fails those that have not started with `why`.
    #[cfg(feature = "cluster")]
    pub fn fail_all(&self, why: &CallErrorKind) {
        self.close();
        let queues = self.queues.lock();
        let messages = queues.queue.iter().chain(&queues.ticks).chain(queues.line.values());
        let mut tickets = queues.running.newest(usize::MAX, |_| true);
        tickets.extend(messages.map(|message| message.ticket.clone()));
        drop(queues);
        tickets.iter().for_each(|ticket| ticket.refuse(why.clone()));
    }

    /// Refuses new messages, and fails those that are here.
    pub fn abandon(&self) {
        let closed = Queues { closed: true, ..Queues::default() };
        #[cfg(feature = "cluster")]
        let closed = Queues { handoff: handoff::Handoff::abandoned(), ..closed };
        let left = std::mem::replace(&mut *self.queues.lock(), closed);
        drop(left);
    }
}
