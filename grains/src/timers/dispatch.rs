//! The one task that waits for the book's next date, and starts what is due.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use super::Reminders;
use super::book::{Book, Work};
use crate::silo::Silo;
use crate::time::{Alarm, Ringing, Time, from_nanos, to_nanos};

/// The book, and the alarm for its next date.
#[derive(Default)]
pub(super) struct Desk {
    pub book: Book,
    /// With the date that it is for. Whoever changes the book sets it, so that virtual time cannot pass
    /// a date before the task has seen it.
    alarm: Option<(u64, Alarm)>,
    /// The silo's time, while the task runs.
    time: Option<Time>,
    task: Option<Waker>,
    /// Until all reminders are loaded, and a silo that started paused has resumed.
    pub is_postponed: bool,
}

impl Desk {
    fn set_alarm(&mut self) -> Option<Waker> {
        let time = self.time.as_ref().filter(|_| !self.is_postponed)?;
        let date = self.book.next_date()?;
        if self
            .alarm
            .as_ref()
            .is_some_and(|(set, it)| *set <= date && !time.is_behind(it, from_nanos(date)))
        {
            return None;
        }
        self.alarm = Some((date, time.alarm_by(from_nanos(date))));
        self.task.take()
    }

    /// Gives one piece of work at a time. Virtual time stands still while its `Ringing` lives.
    fn poll(&mut self, time: &Time, cx: &mut Context<'_>) -> Poll<(Work, Option<Ringing>)> {
        self.task = Some(cx.waker().clone());
        loop {
            let Some((date, alarm)) = &mut self.alarm else { return Poll::Pending };
            // A real alarm rings only once in a millisecond.
            let is_late = matches!(time, Time::Real { .. }) && *date <= to_nanos(time.now());
            let ringing = if is_late { None } else { Some(ready!(Pin::new(alarm).poll(cx))) };
            let work = self.book.take_due(to_nanos(time.now()));
            self.alarm = None;
            self.task = self.set_alarm().or(self.task.take());
            if let Some(work) = work {
                return Poll::Ready((work, ringing));
            }
        }
    }
}

impl Reminders {
    pub(super) fn read<T>(&self, read: impl FnOnce(&Book) -> T) -> T {
        read(&self.desk.lock().book)
    }

    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Desk) -> T) -> T {
        let mut desk = self.desk.lock();
        let changed = change(&mut desk);
        self.has_any.store(desk.book.may_have_any(), std::sync::atomic::Ordering::SeqCst);
        let task = desk.set_alarm();
        drop(desk);
        if let Some(task) = task {
            task.wake();
        }
        changed
    }

    /// Starts the task, unless that has been done.
    pub(super) fn dispatch(self: &Arc<Self>, silo: &Silo) {
        /// Takes the alarm away, which virtual time would otherwise wait for.
        struct Running(Arc<Reminders>);

        impl Drop for Running {
            fn drop(&mut self) {
                self.0.update(|desk| (desk.time, desk.alarm, desk.task) = (None, None, None));
            }
        }

        self.dispatching.call_once(|| {
            let (running, own) = (Running(self.clone()), silo.own());
            self.update(|desk| desk.time = Some(silo.hosts().site.time.clone()));
            silo.hosts().spawn(async move {
                let (Running(this), hosts) = (&running, own.hosts());
                loop {
                    let (work, ringing) =
                        poll_fn(|cx| this.desk.lock().poll(&hosts.site.time, cx)).await;
                    let (this, silo) = (this.clone(), own.same_sender());
                    match work {
                        Work::Tick(kept) => hosts.spawn(this.run(silo, kept, ringing)),
                        Work::Read(shards) => hosts.spawn(this.read_again(silo, shards, ringing)),
                    };
                    tokio::task::coop::consume_budget().await;
                }
            });
        });
    }
}
