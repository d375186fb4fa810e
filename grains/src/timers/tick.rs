//! A reminder's task: it sleeps until its date, calls its grain, and stores the next date.

use std::sync::Arc;

use futures::future::{Either, select};
use tokio::sync::oneshot::{self, error::TryRecvError};
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::Reminders;
use super::book::{Entered, write};
use super::mark::Mark;
use super::record::{Entry, Id};
use super::schedule::Due;
use super::target::Called;
use crate::limits::{REMINDER_PATIENCE, REMINDER_RETRY};
use crate::silo::Silo;
use crate::store::StoreError;
use crate::time::Alarm;
use warpgrain_bridge::resident::Durability;

/// What follows a tick.
enum Tick {
    Next(Due),
    Again,
    /// Its shard takes no ticks now.
    Closed,
    Last,
}

impl Reminders {
    pub(super) fn spawn(self: &Arc<Self>, silo: &Silo, (id, entry, replaced): Entered) {
        let alarm = silo.hosts().site.time.alarm_by(entry.due.date());
        silo.hosts().spawn(self.clone().run(silo.own(), id, entry, alarm, replaced));
    }

    async fn run(
        self: Arc<Self>,
        silo: Silo,
        id: Id,
        mut entry: Entry,
        mut alarm: Alarm,
        mut replaced: oneshot::Receiver<()>,
    ) {
        let (time, mut has_failed) = (&silo.hosts().site.time, false);
        while let Either::Right((_ringing, _)) = select(&mut replaced, alarm).await {
            if time.now() < entry.due.date() {
                alarm = time.alarm_by(entry.due.date());
                continue;
            }
            // Boxed, because a million of these tasks may be asleep.
            let tick = Box::pin(self.tick(&silo, &id, &entry, has_failed, &mut replaced)).await;
            has_failed = matches!(tick, Tick::Again);
            match tick {
                Tick::Next(next) => (entry.due, alarm) = (next, time.alarm_by(next.date())),
                Tick::Again => alarm = time.alarm(time.after(REMINDER_RETRY)),
                Tick::Closed => {
                    let opened = Box::pin(silo.outbox().until_open(id.shard()));
                    if let Either::Left(_) = select(&mut replaced, opened).await {
                        return;
                    }
                    alarm = time.alarm_by(entry.due.date());
                }
                Tick::Last => return,
            }
        }
    }

    async fn tick(
        &self,
        silo: &Silo,
        id: &Id,
        entry: &Entry,
        has_failed: bool,
        replaced: &mut oneshot::Receiver<()>,
    ) -> Tick {
        let (hosts, (grain, key)) = (silo.hosts(), id.parts());
        let report = |kind, outcome| {
            let grain = String::from_utf8_lossy(grain);
            let name = format!("the reminder `{}` of {grain}::{}", id.name, entry.method);
            hosts.site.report(CallError::new(kind, outcome, name));
        };
        let mut is_current = || replaced.try_recv() == Err(TryRecvError::Empty);
        let (room, _cause) = (self.room(id).await, hosts.site.runtime.cause());
        // It was set while its shard left.
        #[cfg(feature = "cluster")]
        if silo.node().is_some_and(|node| node.term(id.shard()).is_none()) {
            self.remove(id);
            return Tick::Last;
        }
        if !hosts.is_serving() || !is_current() {
            return Tick::Last;
        }
        let method = self.targets.of(id).zip(self.targets.method(id, entry));
        let (Some((target, method)), Some(store)) = (method, hosts.store()) else {
            report(CallErrorKind::StaleReminder, Outcome::DidNotRun);
            return Tick::Last;
        };
        if self.is_ousted(&store, id, entry, has_failed).await {
            warpgrain_bridge::throttled!(warn, "{}", super::ReminderError::TakenOver);
            return Tick::Last;
        }
        let (outbox, mut mark) = (silo.outbox(), None);
        if outbox
            .receivers
            .method(target.grain, method.number)
            .is_some_and(|it| it.durability > Durability::Volatile)
        {
            match Mark::of(&store, id, entry).await {
                Ok(found) => mark = Some(found),
                Err(error) => {
                    report(CallErrorKind::Activation(error.to_string()), Outcome::DidNotRun);
                    return Tick::Again;
                }
            }
        }
        // Its shard may have left and come back meanwhile.
        if !is_current() {
            return Tick::Last;
        }
        outbox.note_tick();
        let call = || match &mark {
            Some(mark) if mark.is_stored => Some(Box::pin(async { Ok(()) }) as Called),
            _ => (method.call)(
                silo,
                key,
                &entry.argument,
                mark.as_ref().map(|it| self.tie(it.write())),
            ),
        };
        let Some(call) = outbox.while_open(id.shard(), call) else { return Tick::Closed };
        let Some(mut call) = call else {
            report(CallErrorKind::StaleReminder, Outcome::DidNotRun);
            return Tick::Last;
        };
        let (outcome, _room) = match tokio::time::timeout(REMINDER_PATIENCE, &mut call).await {
            Ok(outcome) => (outcome, Some(room)),
            Err(_) => {
                drop(room);
                (call.await, None)
            }
        };
        let failure = outcome.err();
        let done = failure.as_ref().is_none_or(|error| {
            matches!(error.kind(), CallErrorKind::Panicked(_) | CallErrorKind::Failed(_))
        });
        failure.into_iter().for_each(|error| hosts.site.report_unless_stopping(error));

        let _lock = self.lock(id).await;
        if !is_current() {
            if let Some(mark) = mark {
                _ = mark.remove(&store).await;
            }
            return Tick::Last;
        } else if !done {
            return Tick::Again;
        }
        let next = entry.due.next(hosts.site.time.now());

        let left = next.map(|due| Entry { due, ..entry.clone() });
        let written = write(silo, &store, id, left.as_ref()).await;
        match &written {
            // Its shard has just moved, and the next silo goes on from the record.
            Err(StoreError::Fenced { .. }) => return Tick::Last,
            Err(error) => report(CallErrorKind::MaybeStored(error.to_string()), Outcome::Ran),
            Ok(()) => {}
        }
        // A record that may still be there must go with its grain.
        if next.is_none() && written.is_ok() {
            self.remove(id);
        }
        next.map_or(Tick::Last, Tick::Next)
    }
}
