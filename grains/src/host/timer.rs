//! Timers that belong to one activation.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::AbortHandle;

use super::clock;
use super::grain::Payload;
use super::hosts::Hosts;
use super::mailbox::{Letter, Mailbox};
use super::method::MethodInfo;
use super::ticket::{Origin, Ticket, Wants};
use crate::limits::SHORTEST_PERIOD;

/// A timer from [`Context::after`](super::Context::after) or
/// [`Context::every`](super::Context::every). Dropping this handle leaves the timer running.
#[derive(Clone)]
pub struct Timer {
    task: AbortHandle,
    due: Rc<Cell<Option<Arc<Ticket>>>>,
}

impl Timer {
    /// Stops the timer. No turn of it starts after this, even if one is due already.
    pub fn cancel(&self) {
        self.task.abort();
        if let Some(ticket) = self.due.take() {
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
        let due = Rc::new(Cell::new(None));
        let own = due.clone();
        let mut times =
            tokio::time::interval_at(clock::after(period).into(), period.max(SHORTEST_PERIOD));
        times.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        let task = actix::spawn(async move {
            for argument in arguments {
                times.tick().await;
                if !hosts.is_serving() {
                    return;
                }
                let ticket = Ticket::new(mailbox.clone(), method, Wants::End, Origin::default());
                own.set(Some(ticket.clone()));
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
