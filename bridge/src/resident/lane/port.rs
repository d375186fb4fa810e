//! Sending into a lane.

use std::sync::Arc;

use warpgrain_kernels::runtime::cell::{self, Cell};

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
        if total == 1 && request.header.cells == 1 {
            let mut words = Cell::default();
            encode(0, bytemuck::cast_slice_mut(&mut words));
            self.submit_cell(request, &words)
        } else {
            self.submit_op(request, total, encode)
        }
    }

    #[inline]
    fn submit_cell(self: &Arc<Self>, mut request: Request, words: &Cell) -> Pending {
        let (hub, lane, port) = (&self.hub, self.lane(), self.clone());
        hub.tell_time();
        let mut state = lane.state.lock();
        let (Some(timeout), Until::Answered | Until::Written, true) = (
            request.timeout,
            request.until,
            state.admits(&request) && state.traffic.takes_single(request.sender),
        ) else {
            drop(state);
            return self.submit_cell_as_op(request, words);
        };
        self.prepare(&mut state, &mut request, 1);
        let (traffic, is_call) = (&mut state.traffic, request.header.kind == cell::CALL);
        let awaited = request.until == Until::Answered;
        let left_to_poll = !hub.callers_poll && is_call && awaited && !traffic.singles.is_empty();
        let id = traffic.submit_single(lane.rings(), (request.header, timeout, awaited), words);
        let end = traffic.tail;
        if !left_to_poll {
            traffic.due = end;
        }
        lane.release(hub, state, is_call);
        if awaited { Pending::sent(port, Ticket::Single(id), end) } else { Pending::written(port) }
    }

    #[inline(never)]
    fn submit_cell_as_op(self: &Arc<Self>, request: Request, words: &Cell) -> Pending {
        self.submit_op(request, 1, |_, room| room.copy_from_slice(bytemuck::cast_slice(words)))
    }

    #[inline]
    fn submit_op(
        self: &Arc<Self>,
        mut request: Request,
        total: usize,
        encode: impl Fn(usize, &mut [u8]),
    ) -> Pending {
        let (hub, lane) = (&self.hub, self.lane());
        hub.tell_time();
        let mut state = lane.state.lock();
        if !state.admits(&request) {
            return self.refuse(state.closed.clone().unwrap_or(CallErrorKind::ShutDown));
        }
        self.prepare(&mut state, &mut request, total);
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
    fn prepare(&self, state: &mut State, request: &mut Request, total: usize) {
        if !request.inherits_epoch {
            request.header.epoch = self.hub.epochs.current();
        }
        if !std::mem::replace(&mut state.watched, true) {
            self.hub.deadlines.notify_one();
        }
        state.routing = state.routing.max(request.routing);
        if request.is_from_user() {
            self.lane().note_sender(state, request.sender, total);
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
    fn admits(&self, request: &Request) -> bool {
        self.closed.is_none() && !(self.refuses_users && request.is_from_user())
    }
}
