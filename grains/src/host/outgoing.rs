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

use super::mailbox::{Mailbox, Owner};
use super::method::{Access, MethodInfo};
use super::site::Site;
use super::ticket::{Origin, Ticket, Wants};
use super::{current, cycle};
use crate::durable::host_state::StateError;
use crate::durable::outbox::{Outbox, Packing, Rider, Sending};
use crate::envelope::Envelope;
use crate::store::{Commit, Etag, StoreError, Timed};
use crate::topics::{Lasting, Topics, Wish};
use futures::future::BoxFuture;
use std::sync::Arc;
use warpgrain_bridge::resident::{Cause, Durability};

/// The messages on one of these keep their order.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Route {
    Grain(TypeId, Vec<u8>),
    Topic(Arc<str>),
}

/// A turn's part of this. Only the turn's own thread changes it.
#[derive(Default)]
pub(super) struct Outgoing {
    is_holding: AtomicBool,
    /// Whether it has changed its grain's subscriptions.
    has_wishes: AtomicBool,
    /// Whether a commit has stored some of the turn, so that its message must not run again.
    has_committed: AtomicBool,
    /// Whether the turn has failed only because of the store, and certainly left nothing there.
    can_be_retried: AtomicBool,
    held: Mutex<Option<Box<Held>>>,
}

struct Held {
    packing: Packing,
    routes: HashSet<Route>,
    /// Why the turn is to fail for want of room, if it is.
    overload: Option<Overload>,
    wishes: Vec<Wish>,
    /// Records beside the grain's own.
    writes: Commit,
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
        if self.is_holding.load(Relaxed) || self.has_wishes.load(Relaxed) {
            self.is_holding.store(false, Relaxed);
            self.has_wishes.store(false, Relaxed);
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
    hold_all([route], add)
}

/// The same for messages on any number of routes.
pub(crate) fn hold_all(
    routes: impl IntoIterator<Item = Route>,
    add: impl FnOnce(&mut Packing),
) -> Result<(), CallErrorKind> {
    hold_as(routes, |held| add(&mut held.packing))
}

/// Runs `function` as a turn of no grain, which can only send. Gives what it has sent, for another commit.
pub(crate) fn collect<T>(
    site: &Arc<Site>,
    name: &'static str,
    (cause, recovered): (Cause, bool),
    function: impl FnOnce() -> Result<T, CallErrorKind>,
) -> Result<(T, Option<Packing>), CallErrorKind> {
    let mailbox = Mailbox::new(
        Owner { grain: "transaction", key: Box::new(name) },
        TypeId::of::<()>(),
        1,
        site.clone(),
    );
    let origin = Origin { cause: Some(cause), recovered, ..Origin::default() };
    let turn = Ticket::new(mailbox, MethodInfo::own(name, Access::Lend), Wants::End, origin);
    turn.start();
    turn.outgoing.begin();
    let result = current::within(&turn, function);
    let held = turn.outgoing.held.lock().take();
    turn.finish(Ok(Box::new(())));
    match held.as_ref().and_then(|held| held.overload) {
        Some(overload) => Err(CallErrorKind::Overloaded(overload)),
        None => Ok((result?, held.map(|held| held.packing))),
    }
}

/// The same for a message that the commit has only if the filters pass it.
pub(crate) fn hold_filtered(
    routes: impl IntoIterator<Item = Route>,
    start: impl FnOnce() -> Filtered,
) -> Result<(), CallErrorKind> {
    hold_as(routes, |held| held.filtered.push(start()))
}

fn hold_as(
    routes: impl IntoIterator<Item = Route>,
    add: impl FnOnce(&mut Held),
) -> Result<(), CallErrorKind> {
    with_held(|held, turn| {
        if held.packing.weight() > turn.mailbox.site.outbox.backlog.limit() {
            return Err(CallErrorKind::Overloaded(*held.overload.insert(Overload::Unstored)));
        }
        held.routes.extend(routes);
        add(held);
        Ok(())
    })
}

/// Adds a change of its grain's subscriptions to the running turn, durable or not.
pub(crate) fn wish(wish: Wish) {
    with_held(|held, turn| {
        held.wishes.push(wish);
        turn.outgoing.has_wishes.store(true, Relaxed);
    });
}

/// Turns all of the running turn's wishes into wishes that those subscriptions end.
pub(super) fn reverse_wishes() {
    if has_wishes() {
        with_held(|held, _| held.wishes.iter_mut().for_each(|wish| wish.1 = false));
    }
}

#[inline]
pub(super) fn has_wishes() -> bool {
    current::look(|turn| turn.outgoing.has_wishes.load(Relaxed))
}

/// Adds records to the commit of the running turn, which is a durable grain's.
pub(crate) fn write(mut more: Commit) {
    with_held(|held, _| held.writes.writes.append(&mut more.writes));
}

/// Fails that turn at its end.
pub(crate) fn refuse(overload: Overload) {
    with_held(|held, _| held.overload = Some(overload));
}

fn with_held<T>(change: impl FnOnce(&mut Held, &Ticket) -> T) -> T {
    let turn = current::turn().expect("only a turn has anything to commit");
    let (site, cause) = (&turn.mailbox.site, turn.cause());
    let mut held = turn.outgoing.held.lock();
    let held = held.get_or_insert_with(|| {
        let packing =
            site.outbox.packing(cause.unwrap_or_else(|| site.runtime.cause()), turn.recovered);
        let (routes, overload, wishes, writes, filtered) = Default::default();
        Box::new(Held { packing, routes, overload, wishes, writes, filtered })
    });
    change(held, &turn)
}

/// The running turn's wishes, for a volatile grain.
pub(super) fn take_wishes() -> Vec<Wish> {
    with_held(|held, _| std::mem::take(&mut held.wishes))
}

/// What depends on a commit that is under way. If it is dropped so, nobody knows whether that was applied.
struct Underway<F: FnOnce(Option<JoinHandle<Option<()>>>)> {
    sending: Option<Sending>,
    lasting: Option<Lasting>,
    unsure: Option<F>,
}

impl<F: FnOnce(Option<JoinHandle<Option<()>>>)> Drop for Underway<F> {
    fn drop(&mut self) {
        let Some((sending, unsure)) = self.sending.take().zip(self.unsure.take()) else { return };
        unsure(match self.lasting.take() {
            Some(lasting) => Some(lasting.unsure(sending.unsure())),
            None => sending.unsure(),
        });
    }
}

/// Whether a call of the running turn on `route` would pass a message that waits. That of a transaction always would.
#[inline]
pub(crate) fn would_pass(route: impl FnOnce() -> Route) -> bool {
    let is_on_it = |held: &Held| held.routes.contains(&route());
    holds_sends()
        && current::look(|turn| {
            turn.method.access == Access::Lend
                || turn.outgoing.held.lock().as_deref().is_some_and(is_on_it)
        })
}

/// Stores `change` together with the running turn's messages, and with the removal of the message that
/// caused it. Gives no tag if there was nothing to store. After a commit of unknown outcome, the
/// grain must wait for what `unsure` is given before it takes another turn.
pub(super) async fn commit(
    (store, topics): (&Timed, &Arc<Topics>),
    change: Commit,
    unsure: impl FnOnce(Option<JoinHandle<Option<()>>>),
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
    let mut underway = Underway { sending: None, lasting: None, unsure: Some(unsure) };
    if let Some(mut held) = held {
        for filtered in std::mem::take(&mut held.filtered) {
            if let Some((envelope, to)) = filtered.await {
                held.packing.add(&envelope, to);
            }
        }
        check_room(&turn, &held, taken_in.unwrap_or(0))?;
        outbox.store_memory().await.inspect_err(|error| note_failure(&turn, error, false))?;
        commit.writes.append(&mut held.writes.writes);
        if let Some((lasting, is_known)) = topics.prepare(held.wishes).await {
            if !is_known {
                let error = StoreError::Unavailable(
                    "not every node has confirmed a subscription in time".to_owned(),
                );
                note_failure(&turn, &error, false);
                return Err(error.into());
            }
            commit = underway.lasting.insert(lasting).add_to(commit);
            held.packing.ensure_record(turn.mailbox.shard());
        }
        held.packing.sender = super::CallingTurn::now().and_then(|turn| turn.lasting_sender());
        let (with_messages, messages) = outbox.send(held.packing, commit);
        (commit, underway.sending) = (with_messages, Some(messages));
    }
    let written = match commit.writes.is_empty() {
        true => Ok(None),
        false => store.commit(commit).await.map(Some),
    };
    match &written {
        Ok(etag) => {
            turn.outgoing.has_committed.store(true, Relaxed);
            turn.take_rider().into_iter().for_each(Rider::stored);
            let handed = underway.sending.take().map(|sending| sending.stored(*etag));
            if let Some(lasting) = underway.lasting.take() {
                lasting.stored().await;
            }
            if let Some(mut handed) = handed {
                handed.until_taken().await;
                if outbox.backlog.is_congested() {
                    handed.rooms.push(Box::pin(outbox.backlog.room()));
                }
                if !handed.rooms.is_empty() {
                    cycle::entrance_of(&turn).owe(handed.rooms);
                }
            }
        }
        Err(error) => {
            note_failure(&turn, error, taken_in.is_some());
            if !matches!(error, StoreError::Uncertain(_)) {
                underway.sending.take().into_iter().for_each(Sending::not_stored);
            }
        }
    }
    Ok(written?)
}

/// A turn may always send as much as it has `taken_in`, so that a full outbox can drain.
fn check_room(turn: &Ticket, held: &Held, taken_in: usize) -> Result<(), StateError> {
    let (backlog, weight) = (&turn.mailbox.site.outbox.backlog, held.packing.weight());
    if let Some(overload) = held.overload {
        return Err(StateError::Messages(overload));
    }
    if weight > taken_in && backlog.bytes() + weight > backlog.limit() {
        return Err(StateError::Messages(Overload::Unstored));
    }
    if backlog.has_too_many_dead() && !turn.is_one_way() && !held.routes.is_empty() {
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
