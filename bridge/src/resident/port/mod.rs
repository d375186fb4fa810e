//! Sending into a lane.

mod door;
mod pending;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use warpgrain_kernels::runtime::cell::{self, Cell, Header, words_for};

pub(crate) use self::door::{Door, PendingSingle};
pub(crate) use self::pending::Pending;
use crate::CallErrorKind;
use crate::resident::hub::{Hub, Owner};
use crate::resident::lane::slots::{Phase, Slots};
use crate::resident::lane::ticket::Ticket;
use crate::resident::lane::{Lane, Request, STREAK, State, Until};
use crate::resident::memory::words;
use crate::resident::{Batch, To};

/// How many of a stream's calls a GPU is shown at a time.
const SHOWN_TOGETHER: u64 = 32;

/// A way into one lane. Each lane has its own, so threads do not share a reference count.
#[repr(align(128))]
pub(crate) struct Port {
    pub hub: Arc<Hub>,
    pub index: usize,
    /// The lane's, one step nearer.
    pub(super) slots: Slots,
    /// Keeps the runtime running for a user's handle.
    _owner: Option<Arc<Owner>>,
}

/// What a single needs of a [`Request`], and its words.
pub(crate) struct OneCell {
    /// Their generation is 0 unless it is inherited.
    pub tags: [u32; 2],
    pub inherits_generation: bool,
    pub awaited: bool,
    pub sender: u64,
    pub routing: u64,
    pub timeout: Duration,
    pub words: Cell,
}

impl Port {
    pub(crate) fn new(hub: Arc<Hub>, index: usize, owner: Option<Arc<Owner>>) -> Arc<Self> {
        Arc::new(Self { slots: hub.lanes[index].rings.slots.clone(), hub, index, _owner: owner })
    }

    #[inline]
    pub(crate) fn lane(&self) -> &Lane {
        &self.hub.lanes[self.index]
    }

    /// Puts a batch for a method into a lane.
    pub(crate) fn submit_batch(
        self: &Arc<Self>,
        sender: u64,
        (generation, flags): (usize, u32),
        batch: &Batch,
    ) -> Pending {
        let To::Method(method) = batch.to else {
            unreachable!("only a batch for a method enters a lane")
        };
        let key_words = words_for(batch.key_size);
        let request =
            Request::new(cell::CALL, method as u32, key_words + words_for(batch.argument_size), 0);
        let request = Request { sender, ..request.in_generation(generation, flags) };
        self.submit(request, batch.count, |at, room| words::join(batch.get(at), key_words, room))
    }

    /// Sends `total` messages, each of which `encode` writes into zeroed bytes.
    #[inline]
    pub(crate) fn submit(
        self: &Arc<Self>,
        request: Request,
        total: usize,
        encode: impl Fn(usize, &mut [u8]),
    ) -> Pending {
        if let (1, 1, Some(timeout), Until::Answered | Until::Written) =
            (total, request.header.cells, request.timeout, request.until)
        {
            let mut words = Cell::default();
            encode(0, bytemuck::cast_slice_mut(&mut words));
            let Request { header, sender, inherits_generation, routing, .. } = request;
            let (tags, awaited) = (header.tags(), request.until == Until::Answered);
            let message =
                OneCell { tags, inherits_generation, awaited, sender, routing, timeout, words };
            match self.submit_single(&message) {
                Some(at) if awaited => {
                    return Pending::sent(self.clone(), Ticket::Single(at), at + 1);
                }
                Some(_) => return Pending::written(self.clone()),
                None => {}
            }
        }
        self.submit_op(request, total, encode)
    }

    /// Gives the single's position, unless it cannot be written at once.
    pub(super) fn submit_single(&self, message: &OneCell) -> Option<u64> {
        let (hub, lane) = (&self.hub, self.lane());
        hub.tell_time();
        let mut guard = lane.state.lock();
        let (state, rings) = (&mut *guard, lane.rings());
        let (position, traffic) = (state.traffic.tail, &state.traffic);
        let (slot, end) = (rings.slots.at(position), position + 1);
        let has_room = traffic.free_cells() > 0 && traffic.backlog.lets_pass(message.sender);
        if !(state.admits(true) && has_room && slot.is(Phase::Free)) {
            return None;
        }
        let mut tags = message.tags;
        if !message.inherits_generation {
            tags[0] |=
                Header { generation: hub.generations.current(), ..Header::default() }.tags()[0];
        }
        let Header { kind, generation, .. } = Header::from_tags(tags);
        rings.requests.view().write(position as u32, tags, &message.words);
        state.routing = state.routing.max(message.routing);

        let in_company = state.traffic.is_in_company(rings, position, 0);
        let will_be_polled = in_company && kind == cell::CALL && message.awaited;
        let streams =
            will_be_polled && state.streak.0 == message.sender && state.streak.1 >= STREAK;
        if hub.callers_poll && streams && state.awake && !end.is_multiple_of(SHOWN_TOGETHER) {
            lane.tail.store(end, Ordering::Release);
        } else {
            lane.show(hub, state, end);
            lane.note_sender(state, message.sender, 1, in_company);
        }
        if hub.callers_poll || !will_be_polled {
            state.traffic.due = end;
        }
        slot.set(if message.awaited { Phase::Awaited } else { Phase::Unheard });
        state.traffic.add_single(generation, message.timeout);
        self.watch_deadlines(state);
        if state.wakes() {
            lane.wake(hub, guard, Some(kind == cell::CALL));
        }
        Some(position)
    }

    #[inline(never)]
    fn submit_op(
        self: &Arc<Self>,
        mut request: Request,
        total: usize,
        encode: impl Fn(usize, &mut [u8]),
    ) -> Pending {
        let (hub, lane) = (&self.hub, self.lane());
        hub.tell_time();
        let mut state = lane.state.lock();
        if !state.admits(request.is_from_user()) {
            return self.refuse(state.closed.clone().unwrap_or(CallErrorKind::ShutDown));
        }
        if !request.inherits_generation {
            request.header.generation = hub.generations.current();
        }
        if total > 1 && request.is_packable() {
            request.header.flags |= cell::PACKABLE;
        }
        self.watch_deadlines(&mut state);
        state.routing = state.routing.max(request.routing);
        if request.is_from_user() {
            let in_company = state.traffic.is_in_company(lane.rings(), state.traffic.tail, 0);
            lane.note_sender(&mut state, request.sender, total, in_company);
        }
        if total.saturating_mul(request.header.cells) > state.traffic.free_cells() {
            state.traffic.reap(lane.rings());
            state.traffic.refill(lane.rings());
        }
        let submitted = state.traffic.submit(lane.rings(), request, total, encode);
        let end = state.traffic.tail;
        let inline = total == 1 && request.header.kind == cell::CALL && request.is_from_user();
        lane.release(hub, state, inline);
        match submitted {
            Ok(op) => Pending::sent(self.clone(), Ticket::Op(op), end),
            Err(kind) => self.refuse(kind),
        }
    }

    #[inline(always)]
    fn watch_deadlines(&self, state: &mut State) {
        if !state.watched {
            state.watched = true;
            self.hub.deadlines.notify_one();
        }
    }

    /// Sends messages of the runtime's own, which are in words already.
    pub(crate) fn submit_each<'a>(
        self: &Arc<Self>,
        request: Request,
        total: usize,
        message: impl Fn(usize) -> &'a [u32],
    ) -> Pending {
        self.submit(request, total, |index, room| {
            let bytes: &[u8] = bytemuck::cast_slice(message(index));
            room[..bytes.len()].copy_from_slice(bytes);
        })
    }

    pub(crate) fn submit_words(self: &Arc<Self>, request: Request, words: &[u32]) -> Pending {
        self.submit_each(request, 1, |_| words)
    }

    /// Waits until the device has run or handed over all that a sender has submitted here.
    pub(crate) async fn all_read(self: &Arc<Self>, sender: u64) -> Result<(), CallErrorKind> {
        // A lane's replies are taken in order.
        let probe = Request { sender, ..Request::new(cell::PROBE, 0, 0, cell::CELL_WORDS) };
        self.submit_words(probe, &[]).await.end.map_or(Ok(()), |end| Err(end.kind))
    }

    /// An operation that ends at once, with nothing sent.
    pub(crate) fn refuse(self: &Arc<Self>, kind: CallErrorKind) -> Pending {
        Pending::refused(self.clone(), kind)
    }
}
