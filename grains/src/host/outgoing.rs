//! What a durable grain's turn has sent, until it is stored with the turn's change.
//!
//! A turn borrows its grain, so the state cannot be saved behind its back. A message that needs no
//! answer waits here for the commit. A call cannot wait, since the turn needs its reply to get there,
//! so it leaves at once, unless it would pass a message on its own route.

use std::any::TypeId;
use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use tokio::task::JoinHandle;
use warpgrain_bridge::{CallErrorKind, Overload};

use super::ticket::Ticket;
use super::{current, cycle};
use crate::envelope::Envelope;
use crate::outbox::{Outbox, Packing, Rider};
use crate::state::StateError;
use crate::store::{Commit, Etag, StoreError, Timed};
use futures::future::BoxFuture;
use warpgrain_bridge::resident::Durability;

/// The messages on one of these keep their order.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Route {
    Grain(TypeId, Vec<u8>),
    Topic(String),
}

/// A turn's part of this. Only the turn's own thread changes it.
#[derive(Default)]
pub(super) struct Outgoing {
    is_holding: AtomicBool,
    /// Whether a commit has stored some of the turn, so that its message must not run again.
    has_committed: AtomicBool,
    /// Whether the turn has failed only because of the store, and certainly left nothing there.
    can_be_retried: AtomicBool,
    held: Mutex<Option<Box<Held>>>,
}

struct Held {
    packing: Packing,
    routes: HashSet<Route>,
    /// Whether a message has been refused for want of room, which fails the turn.
    has_overflowed: bool,
    /// Messages for resident grains that are in the silo's filters. Each gives itself if it passes.
    filtered: Vec<Filtered>,
}

type Filtered = BoxFuture<'static, Option<(Envelope, Durability)>>;

impl Outgoing {
    /// Makes the turn's sends wait from now on.
    pub fn begin(&self) {
        self.is_holding.store(true, Relaxed);
    }

    /// Drops what was not committed, and holds nothing more.
    #[inline]
    pub fn end(&self) {
        if self.is_holding.load(Relaxed) {
            self.is_holding.store(false, Relaxed);
            let held = self.held.lock().take();
            drop(held);
        }
    }

    pub fn has_committed(&self) -> bool {
        self.has_committed.load(Relaxed)
    }

    pub fn can_be_retried(&self) -> bool {
        self.can_be_retried.load(Relaxed)
    }
}

/// Whether the running turn's sends wait for its commit.
#[inline]
pub(crate) fn holds_sends() -> bool {
    current::look(|turn| turn.outgoing.is_holding.load(Relaxed))
}

/// Whether the running turn is one of this outbox's silo, and its sends wait for its commit.
#[inline]
pub(crate) fn holds_sends_for(outbox: &Outbox) -> bool {
    holds_sends() && current::look(|turn| std::ptr::eq(&*turn.mailbox.site.outbox, outbox))
}

/// Has `add` add messages on `route` to those of a turn that [holds](holds_sends) them.
pub(crate) fn hold(route: Route, add: impl FnOnce(&mut Packing)) -> Result<(), CallErrorKind> {
    hold_as(route, |held| add(&mut held.packing))
}

/// The same for a message that the commit has only if the filters pass it.
pub(crate) fn hold_filtered(
    route: Route,
    start: impl FnOnce() -> Filtered,
) -> Result<(), CallErrorKind> {
    hold_as(route, |held| held.filtered.push(start()))
}

fn hold_as(route: Route, add: impl FnOnce(&mut Held)) -> Result<(), CallErrorKind> {
    let turn = current::turn().expect("only a turn holds its sends");
    let (site, cause) = (&turn.mailbox.site, turn.cause());
    let mut held = turn.outgoing.held.lock();
    let held = held.get_or_insert_with(|| {
        let packing =
            site.outbox.packing(cause.unwrap_or_else(|| site.runtime.cause()), turn.recovered);
        Box::new(Held {
            packing,
            routes: HashSet::new(),
            has_overflowed: false,
            filtered: Vec::new(),
        })
    });
    if held.packing.weight() > site.outbox.backlog.limit() {
        held.has_overflowed = true;
        return Err(CallErrorKind::Overloaded(Overload::Unstored));
    }
    held.routes.insert(route);
    add(held);
    Ok(())
}

/// Whether a call of the running turn on `route` would pass a message that waits.
#[inline]
pub(crate) fn would_pass(route: impl FnOnce() -> Route) -> bool {
    let is_on_it = |held: &Held| held.routes.contains(&route());
    holds_sends()
        && current::look(|turn| turn.outgoing.held.lock().as_deref().is_some_and(is_on_it))
}

/// Stores `change` together with the running turn's messages, and with the removal of the message that
/// caused it. Gives no tag if there was nothing to store. After a commit of unknown outcome, the
/// grain must wait for what `unsure` is given before it takes another turn.
pub(super) async fn commit(
    store: &Timed,
    change: Commit,
    unsure: impl FnOnce(Option<JoinHandle<()>>),
) -> Result<Option<Etag>, StateError> {
    let Some(turn) = current::turn() else {
        let why = "a grain is saved by its own turn, and not by a task that the turn has spawned";
        return Err(StoreError::Misconfigured(why.to_owned()).into());
    };
    let (outbox, held) = (&turn.mailbox.site.outbox, turn.outgoing.held.lock().take());
    let (mut commit, taken_in) = turn.with_rider(|rider| match rider {
        Some(rider @ Rider::Record(receipt)) => {
            (rider.add_to(change, false), Some(receipt.weight()))
        }
        Some(rider) => (rider.add_to(change, false), None),
        None => (change, None),
    });
    let mut sending = None;
    if let Some(mut held) = held {
        for filtered in std::mem::take(&mut held.filtered) {
            if let Some((envelope, to)) = filtered.await {
                held.packing.add(&envelope, to);
            }
        }
        check_room(&turn, &held, taken_in.unwrap_or(0))?;
        outbox.store_memory().await.inspect_err(|error| note_failure(&turn, error, false))?;
        let (with_messages, messages) = outbox.send(held.packing, commit);
        (commit, sending) = (with_messages, Some(messages));
    }
    let written = match commit.writes.is_empty() {
        true => Ok(None),
        false => store.commit(commit).await.map(Some),
    };
    match (&written, sending) {
        (Ok(etag), sending) => {
            turn.outgoing.has_committed.store(true, Relaxed);
            turn.take_rider().into_iter().for_each(Rider::stored);
            if let Some(mut handed) = sending.map(|sending| sending.stored(*etag)) {
                handed.until_taken().await;
                if outbox.backlog.is_congested() {
                    handed.rooms.push(Box::pin(outbox.backlog.room()));
                }
                if !handed.rooms.is_empty() {
                    cycle::entrance_of(&turn).owe(handed.rooms);
                }
            }
        }
        (Err(error), sending) => {
            note_failure(&turn, error, taken_in.is_some());
            match error {
                StoreError::Uncertain(_) => unsure(sending.and_then(|sending| sending.unsure())),
                _ => sending.into_iter().for_each(|sending| sending.not_stored()),
            }
        }
    }
    Ok(written?)
}

/// A turn may always send as much as it has `taken_in`, so that a full outbox can drain.
fn check_room(turn: &Ticket, held: &Held, taken_in: usize) -> Result<(), StateError> {
    let (backlog, weight) = (&turn.mailbox.site.outbox.backlog, held.packing.weight());
    if held.has_overflowed || (weight > taken_in && backlog.bytes() + weight > backlog.limit()) {
        return Err(StateError::Messages(Overload::Unstored));
    }
    if backlog.has_too_many_dead() && !turn.is_one_way() {
        return Err(StateError::Messages(Overload::DeadLetters));
    }
    Ok(())
}

/// If the commit `removes_record`, the store will say whether it was applied.
fn note_failure(turn: &Ticket, error: &StoreError, removes_record: bool) {
    let is_passing = match error {
        StoreError::Uncertain(_) => removes_record,
        other => other.may_pass(),
    };
    turn.outgoing.can_be_retried.store(is_passing, Relaxed);
}
