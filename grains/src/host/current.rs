//! The turn that this thread is polling.
//!
//! A call finds its place in the chain here, not in the reference that sends it, so deadlines
//! travel and cycles are found through references that a grain keeps in its state, too.

use std::cell::RefCell;
use std::sync::Arc;

use super::ticket::Ticket;

thread_local! {
    static TURN: RefCell<Option<Arc<Ticket>>> = const { RefCell::new(None) };
}

/// The ticket of the turn whose code is running now, if any.
#[inline]
pub(crate) fn turn() -> Option<Arc<Ticket>> {
    TURN.try_with(|turn| turn.borrow().clone()).ok().flatten()
}

/// Runs `poll`, which must not unwind, as part of the turn of `ticket`.
pub(super) fn within<T>(ticket: &Arc<Ticket>, poll: impl FnOnce() -> T) -> T {
    let outer = TURN.replace(Some(ticket.clone()));
    let result = ticket.span.in_scope(poll);
    TURN.set(outer);
    result
}
