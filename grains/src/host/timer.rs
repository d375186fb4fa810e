//! Timers, which last as long as an activation or the silo.

use std::cell::{OnceCell, RefCell};
use std::fmt;
use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::hosts::Hosts;
use super::mailbox::{Mailbox, Message};
use super::ticket::{Ticket, Wants};
use super::tickets::push_shedding;
use crate::durable::outbox::{MethodInfo, Origin};
use crate::time::Ticks;
use crate::value::Payload;

/// A timer from `after` or `every`, of a [`Context`](super::Context) or a [`Silo`](crate::Silo).
/// Dropping this handle leaves the timer running.
///
/// An activation, and the silo, may each have [`max_timers`](crate::SiloBuilder::max_timers). One
/// more is [refused](Self::refusal).
#[derive(Clone)]
pub struct Timer {
    task: Result<AbortHandle, CallError>,
    due: Arc<Mutex<Due>>,
}

#[derive(Default)]
struct Due {
    tick: Option<Arc<Ticket>>,
    cancelled: bool,
    /// Until it is cancelled, or has had its last tick.
    place: Option<Arc<()>>,
}

/// Counts the timers of one owner, each of which holds a clone.
#[derive(Default)]
pub(crate) struct TimerCount(OnceLock<Arc<()>>);

impl TimerCount {
    /// The state of a new timer, or a timer that was refused, which `settle` reports.
    fn admit(&self, hosts: &Hosts, target: impl Fn() -> String) -> Result<Arc<Mutex<Due>>, Timer> {
        let (place, limit) = (self.0.get_or_init(Arc::default).clone(), hosts.settings.timers);
        if Arc::strong_count(&place) - 1 <= limit {
            return Ok(Arc::new(Mutex::new(Due { place: Some(place), ..Due::default() })));
        }
        let refusal = CallErrorKind::TooManyTimers { limit };
        let refusal = CallError::new(refusal, Outcome::DidNotRun, target());
        hosts.site.report(refusal.clone());
        Err(Timer { task: Err(refusal), due: Arc::default() })
    }
}

impl Timer {
    /// A timer of the silo, which awaits each of `calls`, one every `period`.
    pub(crate) fn of_silo(
        hosts: &Arc<Hosts>,
        period: Duration,
        calls: impl Iterator<Item = BoxFuture<'static, Result<(), CallError>>> + Send + 'static,
    ) -> Self {
        // It may tell of the state that the running turn has found.
        if !super::sharing::store_earlier_turns() {
            let refusal = CallError::new(
                CallErrorKind::BehindUnsaved,
                Outcome::DidNotRun,
                "a timer of the silo",
            );
            return Self { task: Err(refusal), due: Arc::default() };
        }
        let due = match hosts.timers.admit(hosts, || "a timer of the silo".to_owned()) {
            Ok(due) => due,
            Err(refused) => return refused,
        };
        let (own, mut ticks) = (due.clone(), Ticks::new(&hosts.site.time, period, period));
        let task = hosts.spawn({
            let hosts = hosts.clone();
            async move {
                for call in calls {
                    ticks.next().await;
                    let _cause = hosts.site.runtime.cause();
                    // An aborted task may be polled once more.
                    if own.lock().cancelled || !hosts.is_serving() {
                        break;
                    }
                    if let Err(error) = call.await {
                        hosts.site.report_unless_stopping(error);
                    }
                }
                own.lock().place = None;
            }
        });
        Self { task: Ok(task), due }
    }

    /// Why the timer was not started, if it was not. [`settle`](crate::Silo::settle) reports that
    /// too.
    pub fn refusal(&self) -> Option<&CallError> {
        self.task.as_ref().err()
    }

    /// Stops the timer. No turn of a grain's own timer starts after this, even if one is due
    /// already; a call that a silo's timer is making still runs.
    pub fn cancel(&self) {
        let due =
            std::mem::replace(&mut *self.due.lock(), Due { cancelled: true, ..Due::default() });
        self.task.iter().for_each(AbortHandle::abort);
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
    mailbox: Arc<Mailbox>,
    /// From the first on, since most grains have none.
    started: OnceCell<Box<Started>>,
}

#[derive(Default)]
struct Started {
    count: TimerCount,
    timers: RefCell<Vec<Timer>>,
}

impl Timers {
    pub fn new(mailbox: Arc<Mailbox>) -> Self {
        Self { mailbox, started: OnceCell::new() }
    }

    /// Sends `method` each of `arguments`, one every `period`, skipping the times that pass while
    /// its turn waits or runs.
    pub fn start(
        &self,
        hosts: &Arc<Hosts>,
        period: Duration,
        method: MethodInfo,
        arguments: impl Iterator<Item = Payload> + 'static,
    ) -> Timer {
        let (hosts, mailbox) = (hosts.clone(), self.mailbox.clone());
        let Started { count, timers } = &**self.started.get_or_init(Box::default);
        let due = match count.admit(&hosts, || format!("{}.{}", mailbox.owner, method.name)) {
            Ok(due) => due,
            Err(refused) => return refused,
        };
        let own = due.clone();
        let mut ticks = Ticks::new(&hosts.site.time, period, period);
        let task = actix::spawn(async move {
            for argument in arguments {
                ticks.next().await;
                let ticket = Ticket::new(mailbox.clone(), method, Wants::End, Origin::default());
                match &mut *own.lock() {
                    Due { tick, cancelled: false, .. } if hosts.is_serving() => {
                        *tick = Some(ticket.clone())
                    }
                    _ => return,
                }
                mailbox.post_tick(Message::new(ticket.clone(), argument));
                poll_fn(|cx| ticket.poll_end(cx.waker())).await;
            }
            own.lock().place = None;
        });
        let timer = Timer { task: Ok(task.abort_handle()), due };
        push_shedding(&mut timers.borrow_mut(), timer.clone(), |it| it.due.lock().place.is_some());
        timer
    }

    pub fn cancel_all(&self) {
        if let Some(started) = self.started.get() {
            started.timers.take().iter().for_each(Timer::cancel);
        }
    }
}

impl Drop for Timers {
    fn drop(&mut self) {
        self.cancel_all();
    }
}
