//! The turn that this thread is polling.
//!
//! A call finds its place in the chain here, not in the reference that sends it, so deadlines
//! travel and cycles are found through references that a grain keeps in its state, too.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

use super::ticket::Ticket;

thread_local! {
    static TURN: RefCell<Option<Arc<Ticket>>> = const { RefCell::new(None) };
}

/// The ticket of the turn whose code is running now, if any.
#[inline]
pub(super) fn turn() -> Option<Arc<Ticket>> {
    TURN.try_with(|turn| turn.borrow().clone()).ok().flatten()
}

#[inline]
pub(crate) fn in_turn() -> bool {
    TURN.try_with(|turn| turn.borrow().is_some()).unwrap_or(false)
}

/// Whether a stored message or a tick has caused the running turn.
#[inline]
pub(crate) fn in_recovered_turn() -> bool {
    look(|turn| turn.recovered)
}

/// Whether a turn is running, and `holds` of its ticket.
#[inline]
pub(super) fn look(holds: impl FnOnce(&Ticket) -> bool) -> bool {
    TURN.try_with(|turn| turn.borrow().as_deref().is_some_and(holds)).unwrap_or(false)
}

/// When the caller of the running turn stops waiting.
pub(crate) fn deadline_of_turn() -> Option<Instant> {
    Some(turn()?.deadline()?.at)
}

/// Runs `poll`, which must not unwind, as part of the turn of `ticket`.
pub(super) fn within<T>(ticket: &Arc<Ticket>, poll: impl FnOnce() -> T) -> T {
    let outer = TURN.replace(Some(ticket.clone()));
    let result = ticket.span.in_scope(poll);
    TURN.set(outer);
    result
}
