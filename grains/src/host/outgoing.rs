//! What a durable grain's turn has sent, until it is stored with the turn's change.
//!
//! A turn borrows its grain, so the state cannot be saved behind its back. A message that needs no
//! answer waits here for the commit. A call cannot wait, since the turn needs its reply to get there,
//! so it leaves at once, unless it would pass a message on its own route.

use std::any::TypeId;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use warpgrain_bridge::resident::{Cause, Durability};
use warpgrain_bridge::{CallErrorKind, Overload};

use super::mailbox::{Mailbox, Owner};
use super::site::Site;
use super::ticket::{Ticket, Wants};
use super::{current, sharing};
use crate::durable::outbox::{Access, MethodInfo, Origin, Outbox, Packing};
use crate::envelope::Envelope;
use crate::store::Commit;
use crate::topics::Wish;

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
    /// Whether its message has had such a turn before.
    is_retry: AtomicBool,
    /// Whether a commit that it has shared was refused for good.
    runs_alone: AtomicBool,
    held: Mutex<Option<Box<Held>>>,
}

pub(super) struct Held {
    pub packing: Packing,
    pub routes: HashSet<Route>,
    /// Why the turn is to fail for want of room, if it is.
    pub overload: Option<Overload>,
    pub wishes: Vec<Wish>,
    /// Records beside the grain's own.
    pub writes: Commit,
    /// The first message that is in the silo's filters, and all that follow it.
    later: Vec<Later>,
    /// The weight of those that are ready.
    later_weight: usize,
}

enum Later {
    Filtered(Filtered),
    Ready(Box<Packing>),
}

/// A message in the silo's filters. It gives itself if it passes.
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

    pub fn is_retry(&self) -> bool {
        self.is_retry.load(Relaxed)
    }

    pub fn note_committed(&self) {
        self.has_committed.store(true, Relaxed);
    }

    pub fn note_failure(&self, can_be_retried: bool) {
        self.can_be_retried.store(can_be_retried, Relaxed);
    }

    pub fn note_refusal_of_group(&self) {
        self.note_failure(true);
        self.runs_alone.store(true, Relaxed);
    }

    pub fn runs_alone(&self) -> bool {
        self.runs_alone.load(Relaxed)
    }

    /// This turn runs the message of one that has `failed`.
    pub fn note_retry(&self, failed: &Self) {
        self.is_retry.store(true, Relaxed);
        self.runs_alone.store(failed.runs_alone(), Relaxed);
    }

    /// Takes what the turn has left for its commit.
    pub fn take(&self) -> Option<Box<Held>> {
        self.held.lock().take()
    }

    /// Whether that can wait for later turns: it needs no filter's word, and changes no subscription.
    pub fn can_wait(&self) -> bool {
        self.held.lock().as_ref().is_none_or(|held| held.later.is_empty() && held.wishes.is_empty())
    }
}

impl Held {
    /// Waits for the messages that are in the silo's filters, and keeps those that pass.
    pub async fn pass_filters(&mut self) {
        for later in std::mem::take(&mut self.later) {
            match later {
                Later::Ready(packing) => self.packing.append(*packing),
                Later::Filtered(filtered) => {
                    if let Some((envelope, to)) = filtered.await {
                        self.packing.add(&envelope, to);
                    }
                }
            }
        }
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
    hold_as(routes, |held| {
        if held.later.is_empty() {
            return add(&mut held.packing);
        }
        let mut packing = Box::new(held.packing.sibling());
        add(&mut packing);
        held.later_weight += packing.weight();
        held.later.push(Later::Ready(packing));
    })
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
        Arc::default(),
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

/// As [`hold_all`], for a message that the commit has only if the filters pass it.
pub(crate) fn hold_filtered(
    routes: impl IntoIterator<Item = Route>,
    start: impl FnOnce() -> Filtered,
) -> Result<(), CallErrorKind> {
    hold_as(routes, |held| held.later.push(Later::Filtered(start())))
}

fn hold_as(
    routes: impl IntoIterator<Item = Route>,
    add: impl FnOnce(&mut Held),
) -> Result<(), CallErrorKind> {
    with_held(|held, turn| {
        if held.packing.weight() + held.later_weight > turn.mailbox.site.outbox.backlog.limit() {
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

/// Fails the running turn at its end.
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
        let (routes, overload, wishes, writes, later) = Default::default();
        Box::new(Held { packing, routes, overload, wishes, writes, later, later_weight: 0 })
    });
    change(held, &turn)
}

/// The running turn's wishes, for a volatile grain.
pub(super) fn take_wishes() -> Vec<Wish> {
    with_held(|held, _| std::mem::take(&mut held.wishes))
}

/// Whether a call of the running turn on `route` would pass a message that waits. That of a transaction always would.
/// Earlier turns that share its commit are stored first.
#[inline]
pub(crate) fn would_pass(route: impl FnOnce() -> Route) -> bool {
    let is_on_it = |held: &Held| held.routes.contains(&route());
    holds_sends()
        && (!sharing::store_earlier_turns()
            || current::look(|turn| {
                turn.method.access == Access::Lend
                    || turn.outgoing.held.lock().as_deref().is_some_and(is_on_it)
            }))
}
