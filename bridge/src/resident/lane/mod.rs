//! A lane: a ring of requests that the host writes, and a ring of replies that the device writes.
//!
//! The host's side is behind one lock, which is seldom contended since each thread has a lane of
//! its own as long as there are enough. Whoever holds it takes the replies that have come and fills
//! the room that they leave, so no operation depends on its own future being polled.
//!
//! `tests/loom` checks these rules, and those of the [`slots`]:
//!
//! 1. Only the holder of the lock touches the lane's [`State`], writes requests or takes replies.
//! 2. Only the executor writes replies, in the cells of requests that it has read.
//! 3. A writer stores a unit's words, and then releases its tag with the mark of the lap. A reader
//!    uses a message only once it has acquired that mark from every unit of it.
//! 4. A request's cells are written again only after its reply is taken.
//! 5. The executor goes to sleep only if it finds nothing due under the lock, and clears `awake`
//!    there. A writer that makes something due and finds `awake` clear sets it, and wakes the executor.
//!
//! On the CPU, a call that joins other open ones leaves the executor asleep: the first of them to be
//! polled runs them all on its own thread. They fall due for the executor as soon as anything waits
//! behind them, or if a whole check of the deadlines passes without a poll. On a GPU, a stream of
//! calls is shown to the device a few at a time, since the device's polls make each write of the
//! tail slow. Whoever takes the lock for anything else shows the rest, at the latest the pump.

mod backlog;
mod op;
mod reaping;
mod single;
pub(crate) mod slots;
pub(crate) mod ticket;
mod traffic;
mod writing;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::task::Waker;
use std::time::Instant;

use warpgrain_kernels::runtime::launch::{LANE_BYTES, LANE_REPLIES, LANE_REQUESTS};
use warpgrain_kernels::runtime::limits::{FIRST_POSITION, LANE_CELLS};

use self::op::Watcher;
pub(crate) use self::op::{End, Exception, Outcomes, Request, Until};
use self::slots::Slots;
use self::traffic::Traffic;
use super::generations::Counts;
use super::memory::Shared;
use super::memory::cache::Padded;
use super::memory::cells::Cells;
use super::memory::spin::{SpinGuard, SpinLock};
use super::part::Part;
use crate::{CallError, CallErrorKind};

/// A sender streams once it has sent so many messages in a row without waiting for the last.
pub(crate) const STREAK: usize = 16;

/// What serves a runtime's lanes.
pub(crate) trait Server {
    /// A version of the routing that every request will see from now on, if not a later one.
    fn routing(&self) -> u64;

    /// A sleeping lane has requests. With `inline`, the calling thread may serve them.
    fn wake(&self, lane: usize, inline: bool);

    /// Takes a failure that no caller waits for.
    fn record(&self, error: CallError);
}

/// The memory that a lane shares with its device, and with the futures of its singles.
pub(crate) struct Rings {
    tail: Shared,
    pub requests: Cells<LANE_CELLS>,
    pub replies: Cells<LANE_CELLS>,
    pub slots: Slots,
}

impl Rings {
    /// The rings of the lane at `index` in the memory of all lanes.
    fn new(memory: &Shared, index: usize, tail: u32, slots: Slots) -> Self {
        let memory = memory.part(index * LANE_BYTES..(index + 1) * LANE_BYTES);
        memory[0].store(tail.into(), Ordering::Relaxed);
        Self {
            requests: Cells::new(memory.part(LANE_REQUESTS..LANE_REPLIES)),
            replies: Cells::new(memory.part(LANE_REPLIES..LANE_BYTES)),
            tail: memory,
            slots,
        }
    }

    /// The position before which the device may read requests.
    #[inline]
    pub(crate) fn tail(&self) -> u32 {
        self.tail[0].load(Ordering::Acquire) as u32
    }
}

#[repr(align(128))]
pub(crate) struct Lane {
    index: usize,
    pub rings: Rings,
    /// Those that the CPU uses after a GPU has failed, which may still write to the first.
    spare_rings: OnceLock<Rings>,
    /// The sender that streams through the lane, or 0. New senders that must share a lane keep
    /// away from it.
    streamer: Padded<AtomicU64>,
    pub state: SpinLock<State>,
    /// Copies of the tail and of how far replies are taken, to look at without the lock.
    pub tail: AtomicU64,
    reaped: AtomicU64,
    /// Whether futures sleep on replies that none of them polls for.
    pub unattended: AtomicBool,
}

pub(crate) struct State {
    pub traffic: Traffic,
    /// The tail that the device has been shown.
    shown: u64,
    /// The version of the routing that the device must have before it is shown more.
    pub routing: u64,
    /// Whether the executor will look at the lane without being woken.
    pub awake: bool,
    /// Whether the deadlines are being checked.
    pub watched: bool,
    /// How far replies were taken at the last check.
    checked: u64,
    /// The last sender, and how many messages it has sent in a row without waiting for the last.
    pub streak: (u64, usize),
    refuses_users: bool,
    pub closed: Option<CallErrorKind>,
}

impl State {
    #[inline]
    pub(crate) fn admits(&self, from_user: bool) -> bool {
        self.closed.is_none() && !(self.refuses_users && from_user)
    }

    /// Whether the executor must be woken, which the caller then does.
    #[inline]
    pub(crate) fn wakes(&mut self) -> bool {
        let wakes = !self.awake && self.traffic.due > self.traffic.reaped;
        self.awake |= wakes;
        wakes
    }
}

impl Lane {
    pub(crate) fn new(memory: &Shared, index: usize) -> Self {
        Self {
            index,
            rings: Rings::new(memory, index, FIRST_POSITION, Slots::new()),
            spare_rings: OnceLock::new(),
            streamer: Padded::default(),
            state: SpinLock::new(State {
                traffic: Traffic::new(),
                shown: FIRST_POSITION.into(),
                routing: 0,
                awake: false,
                watched: false,
                checked: FIRST_POSITION.into(),
                streak: (0, 0),
                refuses_users: false,
                closed: None,
            }),
            tail: AtomicU64::new(FIRST_POSITION.into()),
            reaped: AtomicU64::new(FIRST_POSITION.into()),
            unattended: AtomicBool::new(false),
        }
    }

    #[inline]
    pub(crate) fn rings(&self) -> &Rings {
        self.spare_rings.get().unwrap_or(&self.rings)
    }

    /// Opens a closed lane again, on other memory, for an executor that starts at its tail.
    pub(crate) fn reopen(&self, memory: &Shared) {
        let mut state = self.state.lock();
        let tail = state.traffic.tail;
        self.spare_rings
            .get_or_init(|| Rings::new(memory, self.index, tail as u32, self.rings.slots.clone()));
        self.tail.store(tail, Ordering::Release);
        (state.shown, state.routing, state.awake, state.closed) = (tail, 0, false, None);
    }

    /// The position of the next message.
    pub(crate) fn next_position(&self) -> u32 {
        self.state.lock().traffic.tail as u32
    }

    /// Whether some sender streams through the lane.
    #[inline]
    pub(crate) fn is_streaming(&self) -> bool {
        self.streamer.0.load(Ordering::Relaxed) != 0
    }

    /// Notes that a sender may have gone.
    #[inline]
    pub(crate) fn leave(&self, sender: u64) {
        if self.streamer.0.load(Ordering::Relaxed) == sender {
            self.streamer.0.store(0, Ordering::Relaxed);
        }
    }

    /// Notes that a user is about to send so many messages.
    #[inline(always)]
    pub(crate) fn note_sender(
        &self,
        state: &mut State,
        sender: u64,
        messages: usize,
        in_company: bool,
    ) {
        let goes_on = state.streak.0 == sender && in_company;
        let before = if goes_on { state.streak.1.min(STREAK) } else { 0 };
        state.streak = (sender, before.saturating_add(messages));
        if state.streak.1 >= STREAK && !self.is_streaming() {
            self.streamer.0.store(sender, Ordering::Relaxed);
        }
    }

    /// Runs `change` under the lock, and then does all that follows from it.
    #[inline]
    pub(crate) fn with<R>(&self, server: &dyn Server, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        let result = change(&mut state);
        self.release(server, state, false);
        result
    }

    /// Does all that follows from a change. With `inline`, the executor may serve a sleeping lane
    /// on this thread.
    pub(crate) fn release(
        &self,
        server: &dyn Server,
        mut guard: SpinGuard<'_, State>,
        inline: bool,
    ) {
        let state = &mut *guard;
        if state.traffic.backlog.has_turns() {
            state.traffic.refill(self.rings());
        }
        let Traffic { tail, reaped, .. } = state.traffic;
        if tail != state.shown && state.closed.is_none() {
            self.show(server, state, tail);
        }
        let wakes = state.wakes();
        self.reaped.store(reaped, Ordering::Relaxed);
        if state.traffic.poller.is_some() || reaped == tail {
            self.unattended.store(false, Ordering::Relaxed);
        }
        let effects = &state.traffic.effects;
        if wakes || !effects.wakers.is_empty() || !effects.failures.is_empty() {
            self.wake(server, guard, wakes.then_some(inline));
        }
    }

    /// Lets the device read up to `tail`, unless it still lacks a routing.
    #[inline(always)]
    pub(crate) fn show(&self, server: &dyn Server, state: &mut State, tail: u64) {
        self.tail.store(tail, Ordering::Release);
        if state.routing == 0 || server.routing() >= state.routing {
            self.rings().tail[0].store(tail & 0xFFFF_FFFF, Ordering::Release);
            (state.shown, state.routing) = (tail, 0);
        }
    }

    /// Wakes the futures that can end, and the executor if told how.
    #[inline(never)]
    pub(crate) fn wake(
        &self,
        server: &dyn Server,
        mut state: SpinGuard<'_, State>,
        inline: Option<bool>,
    ) {
        let effects = &mut state.traffic.effects;
        // A failure is on record before its operation can be seen to have ended.
        effects.failures.drain(..).for_each(|error| server.record(error));
        let wakers: smallvec::SmallVec<[Waker; 4]> = effects.wakers.drain(..).collect();
        drop(state);

        if let Some(inline) = inline {
            server.wake(self.index, inline);
        }
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Takes the replies that have come. Returns whether there were any.
    #[cfg(feature = "cuda")]
    pub(crate) fn service(&self, server: &dyn Server) -> bool {
        self.with(server, |state| state.traffic.reap(self.rings()))
    }

    /// Has the caller of a bulk take its own replies once they come, if it sleeps on the next. Returns whether it
    /// does.
    #[cfg(feature = "cuda")]
    pub(crate) fn leave_to_caller(&self, server: &dyn Server) -> bool {
        /// Fewer replies are taken sooner than their caller is woken.
        const BULK: usize = 256;
        use warpgrain_kernels::runtime::cell;
        self.with(server, |State { traffic, .. }| {
            let Some(&traffic::Run::Op { id, count: count @ BULK.. }) = traffic.runs.front() else {
                return false;
            };
            if traffic.poller.is_some_and(|poller| poller != ticket::Ticket::Op(id)) {
                return false;
            }
            let op = &mut traffic.ops[id];
            let (sleeps, header) = (op.waker.is_some(), op.request.header);
            // Packed replies leave their last cells as they were.
            let awaited = traffic.reaped
                + if header.flags & cell::PACKABLE == 0 {
                    (count * header.cells) as u64 - 1
                } else {
                    0
                };
            traffic.effects.wakers.extend(
                op.waker.take_if(|_| self.rings().replies.view().read(awaited as u32).is_some()),
            );
            sleeps
        })
    }

    /// Takes the replies that have come. Returns whether the executor may sleep, since it will be
    /// woken for anything later.
    pub(crate) fn service_and_sleep(&self, server: &dyn Server) -> bool {
        self.with(server, |state| {
            state.traffic.reap(self.rings());
            state.traffic.refill(self.rings());
            state.awake = state.traffic.due > state.traffic.reaped;
            !state.awake
        })
    }

    #[cfg(feature = "cuda")]
    pub(crate) fn is_unattended(&self) -> bool {
        self.unattended.load(Ordering::Relaxed)
    }

    /// The tail, and how far replies are taken.
    pub(crate) fn progress(&self) -> (u64, u64) {
        (self.tail.load(Ordering::Acquire), self.reaped.load(Ordering::Relaxed))
    }

    /// The full position of a recent message, from its low 32 bits.
    pub(crate) fn widen(&self, position: u32) -> u64 {
        let tail = self.tail.load(Ordering::Acquire);
        tail - u64::from((tail as u32).wrapping_sub(position))
    }

    /// Notes that one event of the message at `position` has come to its end.
    pub(crate) fn resolve(&self, server: &dyn Server, position: u64, parts: Vec<Part>) {
        self.with(server, |state| {
            if state.closed.is_none() {
                state.traffic.resolve(position, parts);
                state.traffic.reap(self.rings());
            }
        });
    }

    /// Ends the operations that are past their deadline. Returns whether to check again.
    pub(crate) fn expire(&self, server: &dyn Server, now: Instant) -> bool {
        self.with(server, |state| {
            if state.watched {
                let traffic = &mut state.traffic;
                traffic.reap(self.rings());
                traffic.expire(self.rings(), now);
                if std::mem::replace(&mut state.checked, traffic.reaped) == traffic.reaped {
                    traffic.due = traffic.tail;
                    state.watched = traffic.has_deadlines();
                    traffic.spare.clear();
                    self.streamer.0.store(0, Ordering::Relaxed);
                }
            }
            state.watched
        })
    }

    /// Takes the replies of all turns before a snapshot, and marks later ones as after it.
    pub(crate) fn note_snapshot(&self, server: &dyn Server, snapshot: u64) {
        self.with(server, |state| {
            state.traffic.reap(self.rings());
            state.traffic.snapshot = snapshot;
        });
    }

    /// How many operations have started and finished in each generation.
    pub(crate) fn counts(&self, server: &dyn Server) -> Counts {
        self.with(server, |state| {
            state.traffic.reap(self.rings());
            state.traffic.due = state.traffic.tail;
            state.traffic.counts
        })
    }

    /// Keeps a clone of `watcher` until each operation so far that `picks` has its outcome.
    pub(crate) fn watch(
        &self,
        server: &dyn Server,
        picks: impl Fn(&Request) -> bool,
        watcher: &Watcher,
    ) {
        self.with(server, |state| {
            let traffic = &mut state.traffic;
            traffic.reap(self.rings());
            traffic.promote_picked(self.rings(), &picks);
            traffic.due = traffic.tail;
            for (_, op) in &mut traffic.ops {
                if picks(&op.request) && !op.is_drained() {
                    op.watchers.push(watcher.clone());
                }
            }
        });
    }

    /// From now on, takes only the runtime's own requests. Returns whether that is new.
    pub(crate) fn refuse_users(&self) -> bool {
        let mut state = self.state.lock();
        !std::mem::replace(&mut state.refuses_users, true) && state.closed.is_none()
    }

    /// Ends all operations, and refuses any more.
    pub(crate) fn close(&self, server: &dyn Server, kind: &CallErrorKind) {
        self.with(server, |state| {
            if state.closed.is_none() {
                state.traffic.reap(self.rings());
                state.traffic.close(self.rings(), kind);
                state.closed = Some(kind.clone());
            }
        });
    }
}
