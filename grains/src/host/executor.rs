//! Polls all the activations of one arbiter, as one task.
//!
//! An activation's waker is its mailbox, which a sender has just written anyway. A tokio task for each
//! would take more memory, and a cache miss on both sides of each message.

use std::cell::RefCell;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::task::{Context, Poll, Wake, Waker, ready};

use futures::future::LocalBoxFuture;
use parking_lot::Mutex;
use tokio::task::coop;

use super::mailbox::Mailbox;

/// The slot of an activation that has not reached its thread, or has ended.
const NO_SLOT: u32 = u32::MAX;

/// The activations of one arbiter that have been woken, in order.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct RunQueue(Mutex<Woken>);

#[derive(Default)]
struct Woken {
    mailboxes: Vec<Arc<Mailbox>>,
    /// While the executor waits.
    executor: Option<Waker>,
    has_stopped: bool,
}

/// A mailbox's place in its executor.
pub(super) struct Task {
    queue: Arc<RunQueue>,
    /// Only the executor's thread uses it.
    slot: AtomicU32,
    is_queued: AtomicBool,
}

impl Task {
    /// It counts as queued until its activation is [spawned](Executor::spawn).
    pub fn new(queue: Arc<RunQueue>) -> Self {
        Self { queue, slot: AtomicU32::new(NO_SLOT), is_queued: AtomicBool::new(true) }
    }
}

impl Wake for Mailbox {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.task.is_queued.swap(true, AcqRel) {
            self.task.queue.push(self.clone());
        }
    }
}

impl RunQueue {
    fn push(&self, mailbox: Arc<Mailbox>) {
        let mut woken = self.0.lock();
        if woken.has_stopped {
            return;
        }
        woken.mailboxes.push(mailbox);
        let executor = woken.executor.take();
        drop(woken);
        if let Some(executor) = executor {
            executor.wake();
        }
    }
}

pub(super) struct Executor {
    queue: Arc<RunQueue>,
    slots: Vec<Option<LocalBoxFuture<'static, ()>>>,
    free: Vec<u32>,
    /// What is left of those that were last taken from the queue, in reverse.
    due: Vec<Arc<Mailbox>>,
}

impl Executor {
    /// Runs on this thread, until its runtime is dropped.
    pub fn start(queue: Arc<RunQueue>) -> Rc<RefCell<Self>> {
        let executor = Self { queue, slots: Vec::new(), free: Vec::new(), due: Vec::new() };
        let executor = Rc::new(RefCell::new(executor));
        let own = executor.clone();
        actix::spawn(poll_fn(move |cx| own.borrow_mut().poll(cx)));
        executor
    }

    pub fn spawn(&mut self, mailbox: Arc<Mailbox>, activation: LocalBoxFuture<'static, ()>) {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            u32::try_from(self.slots.len() - 1).expect("the builder limits the activations")
        });
        self.slots[slot as usize] = Some(activation);
        mailbox.task.slot.store(slot, Relaxed);
        self.queue.push(mailbox);
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            // The thread's timers, I/O and other tasks get their turn.
            ready!(coop::poll_proceed(cx)).made_progress();
            match self.due.pop() {
                Some(mailbox) => {
                    self.look_ahead();
                    self.poll_one(mailbox);
                }
                None => ready!(self.poll_woken(cx)),
            }
        }
    }

    /// Among many grains, each is out of the cache. So the next ones are fetched in three steps, of which
    /// each gives the address for the next.
    fn look_ahead(&self) {
        let ahead = |count: usize| self.due.get(self.due.len().checked_sub(count)?);
        let slot =
            |mailbox: &Arc<Mailbox>| self.slots.get(mailbox.task.slot.load(Relaxed) as usize);
        if let Some(mailbox) = ahead(6) {
            prefetch(&**mailbox);
        }
        if let Some(slot) = ahead(4).and_then(slot) {
            prefetch(slot);
        }
        if let Some(Some(activation)) = ahead(2).and_then(slot) {
            prefetch(&**activation);
        }
    }

    fn poll_woken(&mut self, cx: &Context<'_>) -> Poll<()> {
        let mut woken = self.queue.0.lock();
        if woken.mailboxes.is_empty() {
            woken.executor = Some(cx.waker().clone());
            return Poll::Pending;
        }
        std::mem::swap(&mut woken.mailboxes, &mut self.due);
        drop(woken);
        self.due.reverse();
        Poll::Ready(())
    }

    fn poll_one(&mut self, mailbox: Arc<Mailbox>) {
        mailbox.task.is_queued.swap(false, AcqRel);
        let slot = mailbox.task.slot.load(Relaxed);
        let Some(Some(activation)) = self.slots.get_mut(slot as usize) else { return };
        let waker = Waker::from(mailbox.clone());
        let poll = || activation.as_mut().poll(&mut Context::from_waker(&waker));
        if !matches!(catch_unwind(AssertUnwindSafe(poll)), Ok(Poll::Pending)) {
            mailbox.task.slot.store(NO_SLOT, Relaxed);
            self.free.push(slot);
            drop_alone(self.slots[slot as usize].take());
        }
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        let stopped = Woken { has_stopped: true, ..Woken::default() };
        let _woken = std::mem::replace(&mut *self.queue.0.lock(), stopped);
        self.slots.drain(..).for_each(drop_alone);
    }
}

/// A grain's `Drop` may panic.
fn drop_alone<T>(activation: T) {
    _ = catch_unwind(AssertUnwindSafe(|| drop(activation)));
}

/// Starts to fetch a value's first few cache lines, and the one with the counts of an `Arc` around it.
#[inline]
pub(super) fn prefetch<T: ?Sized>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..size_of_val(value).min(256) + 64).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

        let at = std::ptr::from_ref(value).cast::<i8>().wrapping_sub(16).wrapping_add(offset);
        // SAFETY: a prefetch changes nothing that a program can see, at any address, and every x86-64 has it.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(at) }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}
