//! Sending into a lane.

use std::sync::Arc;
use std::time::Duration;

use warpgrain_kernels::runtime::cell::{self, Cell, Header};

use super::single::Phase;
use super::traffic::Ticket;
use super::{Lane, Pending, Request, State, Until};
use crate::CallErrorKind;
use crate::resident::hub::{Hub, Owner};

/// A way into one lane. Each lane has its own, so threads do not share a reference count.
#[repr(align(128))]
pub(in crate::resident) struct Port {
    pub hub: Arc<Hub>,
    pub index: usize,
    /// Keeps the runtime running for a user's handle.
    pub _owner: Option<Arc<Owner>>,
}

/// What a single needs of a [`Request`], and its words.
struct OneCell {
    /// Their epoch is 0 unless it is inherited.
    tags: [u32; 2],
    inherits_epoch: bool,
    awaited: bool,
    sender: u64,
    routing: u64,
    timeout: Duration,
    words: Cell,
}

impl Port {
    #[inline]
    pub(in crate::resident) fn lane(&self) -> &Lane {
        &self.hub.lanes[self.index]
    }

    /// Sends `total` messages, each of which `encode` writes into zeroed bytes.
    #[inline(always)]
    pub(in crate::resident) fn submit(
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
            let Request { header, sender, inherits_epoch, routing, .. } = request;
            let (tags, awaited) = (header.tags(), request.until == Until::Answered);
            let message =
                OneCell { tags, inherits_epoch, awaited, sender, routing, timeout, words };
            // Counted before the cell is written, since an atomic waits for the stores before it.
            let port = self.clone();
            match self.submit_single(&message) {
                Some((id, end)) if awaited => return Pending::sent(port, Ticket::Single(id), end),
                Some(_) => return Pending::written(port),
                None => {}
            }
        }
        self.submit_op(request, total, encode)
    }

    /// Gives the single's number and the lane's tail, unless it cannot be written at once.
    fn submit_single(&self, message: &OneCell) -> Option<(u32, u64)> {
        let &OneCell { mut tags, awaited, sender, .. } = message;
        let (hub, lane) = (&self.hub, self.lane());
        hub.tell_time();
        let mut guard = lane.state.lock();
        let (state, rings) = (&mut *guard, lane.rings());
        if !state.admits(true) || !state.traffic.takes_single(sender) {
            return None;
        }
        if !message.inherits_epoch {
            tags[0] |= Header { epoch: hub.epochs.current(), ..Header::default() }.tags()[0];
        }
        let end = state.traffic.tail + 1;
        state.routing = state.routing.max(message.routing);
        rings.requests.view().write(state.traffic.tail as u32, tags, &message.words);
        lane.show(hub, state, end);

        self.watch_deadlines(state);
        lane.note_sender(state, sender, 1);
        let (traffic, is_call) = (&mut state.traffic, Header::from_tags(tags).kind == cell::CALL);
        if hub.callers_poll || !is_call || !awaited || traffic.singles.len() == 0 {
            traffic.due = end;
        }
        let phase = if awaited { Phase::Awaited } else { Phase::Unheard };
        let id = traffic.add_single(tags, message.timeout, phase);
        if state.wakes() {
            lane.wake(hub, guard, Some(is_call));
        }
        Some((id, end))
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
        if !request.inherits_epoch {
            request.header.epoch = hub.epochs.current();
        }
        self.watch_deadlines(&mut state);
        state.routing = state.routing.max(request.routing);
        if request.is_from_user() {
            lane.note_sender(&mut state, request.sender, total);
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
    pub(in crate::resident) fn submit_each<'a>(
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

    pub(in crate::resident) fn submit_words(
        self: &Arc<Self>,
        request: Request,
        words: &[u32],
    ) -> Pending {
        self.submit_each(request, 1, |_| words)
    }

    /// An operation that ends at once, with nothing sent.
    pub(in crate::resident) fn refuse(self: &Arc<Self>, kind: CallErrorKind) -> Pending {
        Pending::refused(self.clone(), kind)
    }
}

impl State {
    #[inline]
    fn admits(&self, from_user: bool) -> bool {
        self.closed.is_none() && !(self.refuses_users && from_user)
    }
}
