//! A host grain's bounded queue of messages.
//!
//! A message that finds the mailbox full waits in a line behind it, in the order of sending. The
//! sender of one in line waits, and takes it away if it gives up. A topic's publisher waits only
//! while its message is far back.

#[cfg(feature = "cluster")]
mod handoff;
mod queue;

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, VecDeque};
use std::fmt::{self, Debug};
use std::sync::Arc;
use std::task::{Poll, Wake};

#[cfg(feature = "cluster")]
pub(crate) use handoff::Awaited;
#[cfg(feature = "cluster")]
pub(super) use handoff::Sent;
use parking_lot::{Mutex, MutexGuard};
use queue::Queue;
use warpgrain_bridge::CallErrorKind;

use super::executor::{RunQueue, Task};
use super::site::Site;
use super::ticket::{Stage, Ticket};
use super::tickets::Tickets;
use crate::durable::outbox::Access;
use crate::limits::PUBLISHED_IN_LINE;
use crate::value::Payload;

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

    /// Ends a one-way message without a word, and gives what it takes to post it again, unless it has been refused.
    pub fn hand_back(mut self) -> Option<(Payload, crate::durable::outbox::Origin)> {
        let argument = self.argument.take().expect("its turn has not started");
        self.ticket.claim().then(|| (argument, self.ticket.hand_back()))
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

pub(crate) trait AnyKey: Any + Debug + Send + Sync {}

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

/// What each message needs comes first, and so lies in few cache lines.
#[repr(C)]
pub(super) struct Mailbox {
    queues: Mutex<Queues>,
    pub task: Task,
    capacity: usize,
    pub site: Arc<Site>,
    /// The hold on the grain's shard under which it was activated.
    #[cfg(feature = "cluster")]
    pub term: std::sync::OnceLock<Arc<crate::host::Term>>,
    pub owner: Owner,
    pub grain: TypeId,
}

#[derive(Default)]
struct Queues {
    queue: Queue,
    running: Tickets,
    beside: Option<Box<Beside>>,
    /// Whether the grain is to be woken by the next change.
    is_waiting: bool,
    closed: bool,
    /// Whether the activation has ended.
    #[cfg_attr(not(feature = "cluster"), expect(dead_code))]
    is_abandoned: bool,
    #[cfg(feature = "cluster")]
    handoff: Option<Box<handoff::Handoff>>,
}

/// The queues that most grains never need.
#[derive(Default)]
struct Beside {
    line: BTreeMap<Place, Message>,
    next_place: Place,
    /// Reentrant timers that are due: at most one message for each timer.
    ticks: VecDeque<Message>,
}

impl Queues {
    fn in_line(&self) -> usize {
        self.beside.as_ref().map_or(0, |beside| beside.line.len())
    }

    /// Those in the queue and in the line, in order.
    fn messages(&self) -> impl DoubleEndedIterator<Item = &Message> {
        self.queue.iter().chain(self.beside.iter().flat_map(|beside| beside.line.values()))
    }

    fn ticks(&self) -> impl Iterator<Item = &Message> {
        self.beside.iter().flat_map(|beside| &beside.ticks)
    }

    fn is_spent(&self) -> bool {
        self.messages().chain(self.ticks()).all(|message| message.ticket.stage() == Stage::Over)
    }

    fn note_running(&mut self, ticket: Arc<Ticket>) {
        self.running.push(ticket, |ticket| ticket.stage() != Stage::Over);
    }
}

impl Mailbox {
    pub fn new(
        owner: Owner,
        grain: TypeId,
        capacity: usize,
        site: Arc<Site>,
        executor: Arc<RunQueue>,
    ) -> Arc<Self> {
        Arc::new(Self {
            owner,
            grain,
            site,
            capacity,
            #[cfg(feature = "cluster")]
            term: Default::default(),
            task: Task::new(executor),
            queues: Mutex::default(),
        })
    }

    /// Queues a message, or puts it in line and gives its place. A closed mailbox gives it back.
    pub fn post(self: &Arc<Self>, message: Message) -> Result<Option<Place>, Message> {
        let mut queues = self.queues.lock();
        if queues.closed {
            return Err(message);
        }
        if queues.queue.len() >= self.capacity || queues.in_line() > 0 {
            let Beside { line, next_place, .. } = &mut **queues.beside.get_or_insert_default();
            let place = *next_place;
            next_place.0 += 1;
            let ticket = (line.len() < PUBLISHED_IN_LINE).then(|| message.ticket.clone());
            line.insert(place, message);
            drop(queues);
            if let Some(ticket) = ticket {
                ticket.release_publisher();
            }
            return Ok(Some(place));
        }
        // Its sender has not polled yet, so there is nobody to wake.
        message.ticket.admit();
        queues.queue.push_back(message);
        self.wake_grain(queues);
        Ok(None)
    }

    /// Queues a timer's message, full or not: a timer has one at a time.
    pub fn post_tick(self: &Arc<Self>, message: Message) {
        let mut queues = self.queues.lock();
        message.ticket.admit();
        match message.ticket.method.is_reentrant() {
            true => queues.beside.get_or_insert_default().ticks.push_back(message),
            false => queues.queue.push_back(message),
        }
        self.wake_grain(queues);
    }

    fn wake_grain(self: &Arc<Self>, mut queues: MutexGuard<'_, Queues>) {
        let is_waiting = std::mem::take(&mut queues.is_waiting);
        drop(queues);
        if is_waiting {
            self.wake_by_ref();
        }
    }

    /// Queues a message that is to run again, ahead of all others.
    pub fn put_first(&self, message: Message) {
        message.ticket.admit();
        self.queues.lock().queue.push_front(message);
    }

    /// Takes the last messages out, as long as they are `chosen`, and gives them in order.
    pub fn take_last(&self, chosen: impl Fn(&Message) -> bool) -> Vec<Message> {
        let (queues, mut taken) = (&mut *self.queues.lock(), Vec::new());
        while let Some(last) = queues.beside.as_mut().and_then(|it| it.line.last_entry())
            && chosen(last.get())
        {
            taken.push(last.remove());
        }
        if queues.in_line() == 0 {
            taken.extend(std::iter::from_fn(|| queues.queue.pop_back_if(&chosen)));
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
        self.queues.lock().beside.as_mut()?.line.remove(&place)
    }

    /// The next message, or none if the mailbox is closed and empty. Only the mailbox's own activation
    /// polls this, and is woken by the mailbox.
    pub fn poll_next(&self, accepts: Accepts) -> Poll<Option<Message>> {
        let mut queues = self.queues.lock();
        #[cfg(feature = "cluster")]
        if let Some(paused) = self.poll_paused(&mut queues, accepts) {
            return paused;
        }
        let message = queues.beside.as_mut().and_then(|it| it.ticks.pop_front()).or_else(|| {
            queues.queue.pop_front_if(|message| match accepts {
                _ if message.ticket.stage() == Stage::Over => true,
                Accepts::Any => true,
                Accepts::Replacement => message.ticket.method.access == Access::Replace,
                Accepts::Reentrant => message.ticket.method.is_reentrant(),
                Accepts::Ticks => false,
            })
        });
        if let Some(message) = message {
            return Poll::Ready(Some(self.hand_over(queues, message)));
        }
        if accepts == Accepts::Any && queues.closed {
            return Poll::Ready(None);
        }
        queues.is_waiting = true;
        if accepts == Accepts::Any {
            // No turn runs, so the grain keeps nothing of its messages. They are dropped outside the lock.
            let _spent = (std::mem::take(&mut queues.queue), std::mem::take(&mut queues.running));
            drop(queues);
        }
        Poll::Pending
    }

    /// For a grain whose turns have all ended but for their commit: the next message, if that `follows`,
    /// which is also told how many wait.
    pub fn next_if(&self, follows: impl Fn(&Ticket, usize) -> bool) -> Option<Message> {
        let mut queues = self.queues.lock();
        let waiting = queues.queue.len() + queues.in_line();
        if !self.is_steady(&queues) {
            return None;
        }
        let message = queues.queue.pop_front_if(|Message { ticket, .. }| {
            ticket.stage() == Stage::Over || follows(ticket, waiting)
        })?;
        // They wait for no message, so the search for a cycle need not visit them.
        let _ended = std::mem::take(&mut queues.running);
        Some(self.hand_over(queues, message))
    }

    /// Takes up to `most` reentrant messages under one lock, for a grain that is about to start them.
    pub fn take_reentrant(&self, most: usize, taken: &mut VecDeque<Message>) {
        let mut queues = self.queues.lock();
        if queues.in_line() > 0 || !self.is_steady(&queues) {
            return;
        }
        while taken.len() < most
            && let Some(message) = queues.queue.pop_front_if(|it| it.ticket.method.is_reentrant())
        {
            queues.note_running(message.ticket.clone());
            taken.push_back(message);
        }
    }

    /// Whether nothing comes before the queue: no tick, no move of the shard, and no wait for a lease.
    fn is_steady(&self, queues: &Queues) -> bool {
        #[cfg(feature = "cluster")]
        if self.term.get().is_some_and(|term| term.is_paused() || !term.has_lease()) {
            return false;
        }
        queues.ticks().next().is_none()
    }

    /// Gives the grain a message that has left its queue, and the first in line that place.
    fn hand_over(&self, mut locked: MutexGuard<'_, Queues>, message: Message) -> Message {
        let queues = &mut *locked;
        queues.note_running(message.ticket.clone());
        let (mut sender, mut publisher) = (None, None);
        if let Some(Beside { line, .. }) = queues.beside.as_deref_mut()
            && queues.queue.len() < self.capacity
            && let Some((place, next)) = line.pop_first()
        {
            sender = next.ticket.admit();
            queues.queue.push_back(next);
            let mut behind = line.range(Place(place.0 + PUBLISHED_IN_LINE as u64)..);
            publisher = behind.next().map(|(_, message)| message.ticket.clone());
        }
        drop(locked);
        if let Some(ticket) = publisher {
            ticket.release_publisher();
        }
        if let Some(sender) = sender {
            sender.wake();
        }
        message
    }

    /// The first message that could still run, if it is here and of the right kind.
    pub fn try_next(&self, accepts: Accepts) -> Option<Message> {
        loop {
            match self.poll_next(accepts) {
                Poll::Ready(Some(message)) if message.ticket.stage() == Stage::Over => {}
                Poll::Ready(message) => return message,
                Poll::Pending => return None,
            }
        }
    }

    /// Fails the turns that are running, which the grain is about to drop.
    pub fn fail_running(&self, failure: CallErrorKind) {
        let running =
            self.queues.lock().running.newest(usize::MAX, |it| it.stage() == Stage::Running);
        running.iter().for_each(|ticket| ticket.finish(Err(failure.clone())));
    }

    /// What a hook shares with the message that the grain is being activated for.
    pub fn origin_of_first(&self) -> crate::durable::outbox::Origin {
        let queues = self.queues.lock();
        let first =
            queues.queue.iter().find_map(|it| Some((it.ticket.cause()?, it.ticket.recovered)));
        let (cause, recovered) = first.unzip();
        crate::durable::outbox::Origin {
            cause,
            recovered: recovered.unwrap_or(false),
            ..Default::default()
        }
    }

    /// Notes a turn that did not come through the queue: a hook.
    pub fn note_running(&self, ticket: Arc<Ticket>) {
        self.queues.lock().note_running(ticket);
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
        queues.queue.len() + queues.in_line() + running.len()
    }

    /// Whether no message here can still run.
    pub fn is_spent(&self) -> bool {
        self.queues.lock().is_spent()
    }

    /// Refuses new messages. Those that are here still run.
    pub fn close(self: &Arc<Self>) {
        let mut queues = self.queues.lock();
        queues.closed = true;
        self.wake_grain(queues);
    }

    /// Refuses new messages, and fails those that have not started with `why`.
    #[cfg(feature = "cluster")]
    pub fn fail_all(self: &Arc<Self>, why: &CallErrorKind) {
        self.close();
        let queues = self.queues.lock();
        let messages = queues.messages().chain(queues.ticks());
        let mut tickets = queues.running.newest(usize::MAX, |_| true);
        tickets.extend(messages.map(|message| message.ticket.clone()));
        drop(queues);
        tickets.iter().for_each(|ticket| ticket.refuse(why.clone()));
    }

    /// Refuses new messages, and fails those that are here.
    pub fn abandon(&self) {
        let closed = Queues { closed: true, is_abandoned: true, ..Queues::default() };
        let left = std::mem::replace(&mut *self.queues.lock(), closed);
        drop(left);
    }
}
