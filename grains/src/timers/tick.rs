//! One tick of a reminder: it calls the grain, and stores the next date.

use std::pin::pin;
use std::sync::Arc;

use futures::future::{Either, select};
use warpgrain_bridge::resident::Durability;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::Reminders;
use super::book::Kept;
use super::changes::write;
use super::mark::Mark;
use super::record::Entry;
use super::target::Called;
use crate::format::reminder::Id;
use crate::limits::{REMINDER_PATIENCE, REMINDER_RETRY};
use crate::silo::Silo;
use crate::store::StoreError;
use crate::time::{Ringing, Time, to_nanos};

/// What follows a tick.
enum Tick {
    /// The book has its next one, if there is to be any.
    Over,
    Again,
    /// Its shard takes no ticks now.
    Closed,
}

/// A tick's place among those that are starting.
struct Room<'a>(&'a Reminders, &'a Id, &'a Time);

impl Drop for Room<'_> {
    fn drop(&mut self) {
        self.0.update(|desk| desk.book.has_started(&self.1.grain, to_nanos(self.2.now())));
    }
}

impl Reminders {
    pub(super) async fn run(
        self: Arc<Self>,
        silo: Silo,
        kept: Arc<Kept>,
        _ringing: Option<Ringing>,
    ) {
        let (id, entry) = (kept.id(), kept.entry());
        let (date, has_failed) = match self.tick(&silo, (&id, &entry), &kept).await {
            Tick::Over => return,
            Tick::Again => (to_nanos(silo.hosts().site.time.now() + REMINDER_RETRY), true),
            Tick::Closed => loop {
                let released = pin!(self.released.notified());
                if !self.read(|book| book.is_current(&kept)) {
                    return;
                }
                let opened = pin!(silo.outbox().until_open(id.shard()));
                if let Either::Left(_) = select(opened, released).await {
                    break (entry.due.at, false);
                }
            },
        };
        self.update(|desk| {
            if desk.book.is_current(&kept) {
                desk.book.keep(&id, &entry, date, has_failed);
            }
        });
    }

    async fn tick(&self, silo: &Silo, (id, entry): (&Id, &Entry), kept: &Arc<Kept>) -> Tick {
        let (hosts, (grain, key)) = (silo.hosts(), id.parts());
        let report = |kind, outcome| {
            let grain = String::from_utf8_lossy(grain);
            let name = format!("the reminder `{}` of {grain}::{}", id.name, entry.method);
            hosts.site.report(CallError::new(kind, outcome, name));
        };
        let is_current = || self.read(|book| book.is_current(kept));
        let (room, _cause) = (Room(self, id, &hosts.site.time), hosts.site.runtime.cause());
        // It was set while its shard left.
        #[cfg(feature = "cluster")]
        if silo.node().is_some_and(|node| node.term(id.shard()).is_none()) {
            self.update(|desk| {
                if desk.book.is_current(kept) {
                    desk.book.remove(kept.key());
                }
            });
            return Tick::Over;
        }
        if !hosts.is_serving() || !is_current() {
            return Tick::Over;
        }
        let method = self.targets.of(id).zip(self.targets.method(id, entry));
        let (Some((target, method)), Some(store)) = (method, hosts.store()) else {
            report(CallErrorKind::StaleReminder, Outcome::DidNotRun);
            return Tick::Over;
        };
        if self.is_ousted(&store, id, entry, kept.has_failed).await {
            warpgrain_bridge::throttled!(warn, "{}", super::ReminderError::TakenOver);
            return Tick::Over;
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
            return Tick::Over;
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
            return Tick::Over;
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
        let _not_read = self.shards[id.shard()].read().await;
        if !is_current() {
            if let Some(mark) = mark {
                _ = mark.remove(&store).await;
            }
            return Tick::Over;
        } else if !done {
            return Tick::Again;
        }
        let next = entry.due.next(hosts.site.time.now());

        let left = next.map(|due| Entry { due, ..entry.clone() });
        let written = write(silo, &store, id, left.as_ref()).await;
        match &written {
            // Its shard has just moved, and the next silo goes on from the record.
            Err(StoreError::Fenced { .. }) => return Tick::Over,
            Err(error) => report(CallErrorKind::MaybeStored(error.to_string()), Outcome::Ran),
            Ok(()) => {}
        }
        let now = to_nanos(hosts.site.time.now());
        self.update(|desk| match (&written, &left) {
            _ if !desk.book.is_current(kept) => {}
            (Ok(()), left) => desk.book.set(id, left.as_ref(), now),
            // The store may have the old date, so only this silo knows the next.
            (Err(_), Some(left)) => desk.book.keep(id, left, left.due.at, false),
            // A record that may still be there must go with its grain.
            (Err(_), None) => {}
        });
        Tick::Over
    }
}
