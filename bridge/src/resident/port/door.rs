//! The users' way into a lane, and calls that count no reference to it.
//!
//! Counting a reference up and down would be a quarter of a call's cost. So a [`PendingSingle`]
//! holds a bare pointer to its port, and its slot stands in for the count: the slot is taken from
//! before the call leaves its [`Door`] until the call's last use of the pointer, which frees it
//! with a release. A door that is dropped can start no more calls. It keeps the port alive, on a
//! thread if need be, until it has seen each slot without a future. A call that does anything but
//! take its reply counts a reference first.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use tokio::task::coop;
use warpgrain_kernels::runtime::cell::Cell;

use super::{OneCell, Pending, Port};
use crate::resident::hub::Hub;
use crate::resident::lane::slots::Phase;
use crate::resident::lane::ticket::Ticket;

/// So many replies that are there already count as one unit of a task's budget in tokio.
const TAKEN_AS_ONE: u8 = 8;
/// How often a dropped door looks for the calls that have outlived it, at first and at the least.
const FIRST_LOOK: Duration = Duration::from_millis(1);
const RAREST_LOOK: Duration = Duration::from_millis(256);

/// Shared by the runtime and the senders of one lane.
#[repr(align(128))]
pub(crate) struct Door(Arc<Port>);

impl Door {
    pub(crate) fn new(port: Arc<Port>) -> Arc<Self> {
        Arc::new(Self(port))
    }

    /// Sends a single that is awaited, unless it cannot be written at once.
    #[inline(always)]
    pub(crate) fn call(&self, message: &OneCell) -> Option<PendingSingle> {
        assert!(message.awaited);
        let position = self.0.submit_single(message)?;
        Some(PendingSingle { port: NonNull::new(Arc::as_ptr(&self.0).cast_mut()), position })
    }
}

impl Deref for Door {
    type Target = Arc<Port>;

    #[inline]
    fn deref(&self) -> &Arc<Port> {
        &self.0
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        if !self.0.slots.have_futures() {
            return;
        }
        // Without a thread, the port stays for good.
        let port = ManuallyDrop::new(self.0.clone());
        let linger = move || {
            let (port, mut pause) = (ManuallyDrop::into_inner(port), FIRST_LOOK);
            while port.slots.have_futures() {
                std::thread::sleep(pause);
                pause = RAREST_LOOK.min(2 * pause);
            }
        };
        std::thread::Builder::new().name("warpgrain-linger".to_owned()).spawn(linger).ok();
    }
}

/// A single in flight whose future has not had to wait yet. It is quicker to make, move and end
/// than a [`Pending`].
pub(crate) struct PendingSingle {
    /// From `Arc::as_ptr`, and `None` once the call has ended.
    port: Option<NonNull<Port>>,
    position: u64,
}

// SAFETY: it is used as an `Arc<Port>` would be, and a port is `Send` and `Sync`.
unsafe impl Send for PendingSingle {}
// SAFETY: as above.
unsafe impl Sync for PendingSingle {}

impl PendingSingle {
    /// Ends the wait if the reply has been taken from the lane already, `is_final` agrees, and the
    /// task need not yield first.
    #[inline(always)]
    pub(crate) fn take_reply(
        &mut self,
        cx: &mut Context<'_>,
        is_final: impl FnOnce(&Hub) -> bool,
    ) -> Option<Cell> {
        thread_local! {
            static TAKEN: std::cell::Cell<u8> = const { std::cell::Cell::new(0) };
        }
        // SAFETY: the slot keeps the port alive, and nothing of it is used once the slot is free.
        let port = unsafe { self.port?.as_ref() };
        let slot = port.slots.at(self.position);
        if !slot.is(Phase::Answered) || !is_final(&port.hub) {
            return None;
        }
        if TAKEN.replace(TAKEN.get().wrapping_add(1)).is_multiple_of(TAKEN_AS_ONE) && !may_go_on(cx)
        {
            return None;
        }
        self.port = None;
        slot.take_reply().map(|(reply, _)| reply)
    }

    /// Hands the wait over, unless it has ended.
    #[inline(never)]
    pub(crate) fn wait(&mut self) -> Option<Pending> {
        let port = self.port.take()?.as_ptr().cast_const();
        // SAFETY: the pointer is an `Arc`'s, and the slot, which is still taken, keeps that alive.
        let port = unsafe {
            Arc::increment_strong_count(port);
            Arc::from_raw(port)
        };
        Some(Pending::sent(port, Ticket::Single(self.position), self.position + 1))
    }
}

impl Drop for PendingSingle {
    #[inline]
    fn drop(&mut self) {
        if self.port.is_some() {
            drop(self.wait());
        }
    }
}

/// Takes a unit of the task's budget, if it has one left.
#[inline(never)]
fn may_go_on(cx: &mut Context<'_>) -> bool {
    coop::poll_proceed(cx).map(|budget| budget.made_progress()).is_ready()
}
