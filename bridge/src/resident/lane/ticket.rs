//! What a future does with its messages, whether they are an operation or a single.

use std::task::Waker;

use smallvec::SmallVec;

use super::Rings;
use super::op::Outcomes;
use super::slots::Phase;
use super::traffic::{Run, Traffic};

/// What a future knows its messages by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ticket {
    Op(usize),
    /// By its position.
    Single(u64),
}

impl Traffic {
    /// Whether a future can end. It learns here if its single has become an operation.
    #[inline]
    pub(crate) fn is_ready(&self, rings: &Rings, ticket: &mut Ticket) -> bool {
        if let Ticket::Single(position) = *ticket {
            *ticket = rings.slots.at(position).take_op().map_or(*ticket, Ticket::Op);
        }
        match *ticket {
            Ticket::Op(id) => self.ops[id].is_ready(),
            Ticket::Single(position) => rings.slots.at(position).is(Phase::Answered),
        }
    }

    /// Leaves the waker of a future that cannot end yet.
    pub(crate) fn set_waker(&mut self, rings: &Rings, ticket: Ticket, new: &Waker) {
        let waker = match ticket {
            Ticket::Op(id) => &mut self.ops[id].waker,
            Ticket::Single(position) => {
                rings.slots.at(position).set(Phase::Watched);
                self.single_waker(position)
            }
        };
        match waker {
            Some(waker) => waker.clone_from(new),
            none => *none = Some(new.clone()),
        }
    }

    /// Takes the waker that a future has left, if it has.
    #[inline]
    pub(crate) fn take_waker(&mut self, rings: &Rings, ticket: Ticket) -> Option<Waker> {
        match ticket {
            Ticket::Op(id) => self.ops[id].waker.take(),
            Ticket::Single(position) if rings.slots.at(position).is(Phase::Watched) => {
                self.single_waker(position).take()
            }
            Ticket::Single(_) => None,
        }
    }

    /// Ends a future's wait, and gives up what is not in the lane yet.
    pub(crate) fn take(&mut self, rings: &Rings, mut ticket: Ticket) -> Outcomes {
        self.is_ready(rings, &mut ticket);
        self.poller.take_if(|poller| *poller == ticket);
        let id = match ticket {
            Ticket::Op(id) => id,
            Ticket::Single(position) => {
                if let Some((reply, after_snapshot)) = rings.slots.at(position).take_reply() {
                    let (words, stride) = (SmallVec::from_buf(reply), reply.len());
                    return Outcomes {
                        words,
                        stride,
                        answered: 1,
                        after_snapshot,
                        ..Outcomes::default()
                    };
                }
                self.take_waker(rings, ticket);
                rings.slots.at(position).set(Phase::Unheard);
                self.due = self.tail;
                return Outcomes::default();
            }
        };
        let op = &mut self.ops[id];
        if op.written < op.total {
            op.give_up_rest();
            self.backlog.remove(op.request.sender, id);
        }
        (op.awaited, op.waker) = (false, None);
        let outcomes = std::mem::take(&mut op.outcomes);
        self.update(id);
        outcomes
    }

    /// Wakes the future whose reply will come last, so that it does the polling until then.
    #[inline]
    pub(crate) fn appoint_poller(&mut self, rings: &Rings) {
        let ticket = match (self.poller, self.runs.back()) {
            (None, Some(&Run::Op { id, .. })) => Ticket::Op(id),
            (None, Some(Run::Singles(_))) => Ticket::Single(self.tail - 1),
            _ => return,
        };
        if let Some(waker) = self.take_waker(rings, ticket) {
            self.poller = Some(ticket);
            self.effects.wakers.push(waker);
        }
    }

    /// Whether some future had not ended yet when the message at `position` was sent, as far as
    /// that is quickly seen. `own` is how many operations that message accounts for.
    #[inline(always)]
    pub(crate) fn is_in_company(&self, rings: &Rings, position: u64, own: usize) -> bool {
        !rings.slots.at(position - 1).is(Phase::Free) || self.ops.len() > own
    }
}
