//! Writing operations into a lane: at once as far as there is room, and the rest as room comes.

use std::ops::Range;

use smallvec::SmallVec;
use warpgrain_kernels::runtime::cell::{self, Cell, Header};
use warpgrain_kernels::runtime::limits::LANE_CELLS;

use super::Rings;
use super::op::{Op, Request};
use super::traffic::{Run, Traffic};
use crate::resident::limits::{LATE_WINDOW, MAX_WAITING};
use crate::{CallErrorKind, Overload};

/// The cells that are encoded before they are written, if a message has several.
const SCRATCH_CELLS: usize = 32;

/// How many buffers for unsent messages a busy lane keeps, and of which sizes.
const SPARES: usize = 4;
const SPARE_CELLS: Range<usize> = 1 << 12..1 << 19;

/// Shows the cells of some messages, a group at a time and with the number of its first. A load right behind stores of
/// other widths would wait for them.
#[inline(always)]
fn encode_in_groups(
    messages: Range<usize>,
    filled: usize,
    encode: &impl Fn(usize, &mut [u8]),
    mut show: impl FnMut(usize, &[Cell]),
) {
    if messages.is_empty() {
        return;
    }
    let group = messages.len().min((SCRATCH_CELLS / filled).max(1));
    let mut scratch = SmallVec::<[Cell; SCRATCH_CELLS]>::from_elem(Cell::default(), group * filled);
    for first in messages.clone().step_by(group) {
        let cells = &mut scratch[..group.min(messages.end - first) * filled];
        for (message, room) in (first..).zip(cells.chunks_exact_mut(filled)) {
            encode(message, bytemuck::cast_slice_mut(room));
        }
        show(first, cells);
    }
}

impl Traffic {
    /// Writes what fits, and keeps the rest in the sender's place in line. `encode` writes a
    /// message into zeroed bytes.
    #[inline]
    pub(crate) fn submit(
        &mut self,
        rings: &Rings,
        request: Request,
        total: usize,
        encode: impl Fn(usize, &mut [u8]),
    ) -> Result<usize, CallErrorKind> {
        let (header, filled) = (request.header, request.filled_cells());
        let may_write = self.backlog.lets_pass(request.sender);
        let now = if may_write { self.room(header).min(total) } else { 0 };
        if now < total && request.is_from_user() && self.ops.len() >= MAX_WAITING {
            return Err(CallErrorKind::Overloaded(Overload::Waiting));
        }

        let (ring, tags, tail) =
            (rings.requests.view(), self.tags_of_run(header, now), self.tail as u32);
        if header.cells == 1 {
            ring.write_each(tail, tags, now, |message| {
                let mut cell = Cell::default();
                encode(message, bytemuck::cast_slice_mut(&mut cell));
                cell
            });
        } else {
            encode_in_groups(0..now, filled, &encode, |first, cells| {
                ring.write_messages(
                    tail.wrapping_add((first * header.cells) as u32),
                    tags,
                    (header.cells, filled),
                    cells,
                );
            });
        }

        let mut unsent =
            self.spare.pop_if(|_| (total - now) * filled >= SPARE_CELLS.start).unwrap_or_default();
        unsent.reserve_exact((total - now) * filled);
        encode_in_groups(now..total, filled, &encode, |_, cells| unsent.extend_from_slice(cells));
        Ok(self.begin(request, now, total, unsent))
    }

    /// The tags of so many messages that are about to be written in a row.
    #[inline]
    fn tags_of_run(&mut self, mut header: Header, count: usize) -> [u32; 2] {
        if header.flags & cell::PACKABLE != 0 && count > 0 {
            self.was_odd = !self.was_odd;
            header.flags |= if self.was_odd { cell::ODD_RUN } else { 0 };
        }
        header.tags()
    }

    fn begin(
        &mut self,
        request: Request,
        written: usize,
        total: usize,
        unsent: Vec<Cell>,
    ) -> usize {
        self.counts.started[request.header.generation] += u64::from(request.counts());
        let id = self.ops.insert(Op { unsent, ..Op::new(request, total) });
        self.advance(id, written);
        if written < total {
            self.due = self.tail;
            self.backlog.push(request.sender, id);
        }
        id
    }

    #[inline]
    pub(crate) fn free_cells(&self) -> usize {
        LANE_CELLS - (self.tail - self.reaped) as usize
    }

    #[inline]
    fn room(&self, header: Header) -> usize {
        self.free_cells() / header.cells
    }

    fn advance(&mut self, id: usize, count: usize) {
        if count > 0 {
            let op = &mut self.ops[id];
            op.written += count;
            self.tail += (count * op.request.header.cells) as u64;
            self.due = self.tail;
            self.runs.push_back(Run::Op { id, count });
        }
    }

    /// Gives the lane's free room to the senders that wait, in turn.
    pub(crate) fn refill(&mut self, rings: &Rings) {
        while let Some(id) = self.backlog.next() {
            let op = &self.ops[id];
            // What grains have sent is accepted already, and has the budget for its limit.
            if op.late.len() >= LATE_WINDOW && op.request.header.flags & cell::FROM == 0 {
                self.backlog.pause();
                continue;
            }
            let (header, filled, left) =
                (op.request.header, op.request.filled_cells(), op.total - op.written);
            let share = left.min(LANE_CELLS / 8 / header.cells);
            if self.room(header) < share {
                self.due = self.tail;
                return;
            }
            let (ring, tags, tail) =
                (rings.requests.view(), self.tags_of_run(header, share), self.tail as u32);
            let op = &self.ops[id];
            let unsent = &op.unsent[op.unsent.len() - left * filled..][..share * filled];
            ring.write_messages(tail, tags, (header.cells, filled), unsent);
            self.advance(id, share);
            self.backlog.served(share == left);
            if share == left {
                let mut unsent = std::mem::take(&mut self.ops[id].unsent);
                if self.spare.len() < SPARES && SPARE_CELLS.contains(&unsent.capacity()) {
                    unsent.clear();
                    self.spare.push(unsent);
                }
                self.update(id);
            }
        }
    }
}
