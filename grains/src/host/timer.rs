//! Timers that belong to one activation.

use std::cell::RefCell;
use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::grain::Payload;
use super::hosts::Hosts;
use super::mailbox::{Letter, Mailbox};
use super::method::MethodInfo;
use super::ticket::{Origin, Ticket, Wants};
use crate::time::Ticks;

/// A timer from `after` or `every`, of a [`Context`](super::Context) or a [`Silo`](crate::Silo).
/// Dropping this handle leaves the timer running.
#[derive(Clone)]
pub struct Timer {
    task: AbortHandle,
    due: Arc<Mutex<Due>>,
}

#[derive(Default)]
struct Due {
    tick: Option<Arc<Ticket>>,
    cancelled: bool,
}

impl Timer {
    /// A timer whose task `spawn` starts. An aborted task may be polled once more, so it is given
    /// a way to ask whether it has been cancelled.
    pub(crate) fn of(spawn: impl FnOnce(Box<dyn Fn() -> bool + Send>) -> AbortHandle) -> Self {
        let due = Arc::<Mutex<Due>>::default();
        let own = due.clone();
        Self { task: spawn(Box::new(move || own.lock().cancelled)), due }
    }

    /// Stops the timer. No turn of a grain's own timer starts after this, even if one is due
    /// already; a call that a silo's timer is making still runs.
    pub fn cancel(&self) {
        let due = std::mem::replace(&mut *self.due.lock(), Due { tick: None, cancelled: true });
        self.task.abort();
        if let Some(ticket) = due.tick {
            ticket.cancel();
        }
    }
}

impl fmt::Debug for Timer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timer").finish_non_exhaustive()
    }
}

/// The timers of one activation.
pub(super) struct Timers {
    hosts: Arc<Hosts>,
    mailbox: Arc<Mailbox>,
    started: RefCell<Vec<Timer>>,
}

impl Timers {
    pub fn new(hosts: Arc<Hosts>, mailbox: Arc<Mailbox>) -> Self {
        Self { hosts, mailbox, started: RefCell::default() }
    }

    /// Sends `method` each of `arguments`, one every `period`, skipping the times that pass while
    /// its turn waits or runs.
    pub fn start(
        &self,
        period: Duration,
        method: MethodInfo,
        arguments: impl Iterator<Item = Payload> + 'static,
    ) -> Timer {
        let (hosts, mailbox) = (self.hosts.clone(), self.mailbox.clone());
        let due = Arc::<Mutex<Due>>::default();
        let own = due.clone();
        let mut ticks = Ticks::new(&hosts.site.time, period, period);
        let task = actix::spawn(async move {
            for argument in arguments {
                ticks.next().await;
                let ticket = Ticket::new(mailbox.clone(), method, Wants::End, Origin::default());
                match &mut *own.lock() {
                    Due { tick, cancelled: false } if hosts.is_serving() => {
                        *tick = Some(ticket.clone())
                    }
                    _ => return,
                }
                mailbox.post_tick(Letter::new(ticket.clone(), argument));
                poll_fn(|cx| ticket.poll_end(cx.waker())).await;
            }
        });
        let timer = Timer { task: task.abort_handle(), due };
        let mut started = self.started.borrow_mut();
        if started.len() == started.capacity() {
            started.retain(|timer| !timer.task.is_finished());
            let live = started.len();
            started.reserve(live);
        }
        started.push(timer.clone());
        timer
    }

    pub fn cancel_all(&self) {
        self.started.take().iter().for_each(Timer::cancel);
    }
}

impl Drop for Timers {
    fn drop(&mut self) {
        self.cancel_all();
    }
}
