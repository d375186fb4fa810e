//! What a durable grain's turn has sent, until its change is stored.
//!
//! A turn borrows its grain, so the state cannot be saved behind its back. A message that needs no
//! answer waits here for the save. A call cannot wait, since the turn needs its reply to get there,
//! so it leaves at once, unless it would pass a message on its own route.

use std::any::TypeId;
use std::collections::HashSet;
use std::mem::take;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use warpgrain_bridge::{CallError, CallErrorKind, Overload};

use super::current;
use crate::limits::{MOST_UNSAVED, RELEASE_PATIENCE};

/// The messages on one of these keep their order.
#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Route {
    Grain(TypeId, Vec<u8>),
    Topic(String),
}

/// Sends, and gives the future of what failed.
type Release = Box<dyn FnOnce() -> BoxFuture<'static, Vec<CallError>> + Send>;

const FREE: u8 = 0;
const HOLDING: u8 = 1;
const RELEASING: u8 = 2;

/// A turn's part of this. Only the turn's own thread changes it.
#[derive(Default)]
pub(super) struct Unsaved {
    mode: AtomicU8,
    held: Mutex<Option<Box<Held>>>,
}

#[derive(Default)]
struct Held {
    sends: Vec<Release>,
    routes: HashSet<Route>,
    messages: usize,
}

impl Unsaved {
    /// Makes the turn's sends wait from now on.
    pub fn begin(&self) {
        self.mode.store(HOLDING, Relaxed);
    }

    /// Whether its messages are leaving now. They do so whether or not the turn's caller still waits.
    pub fn is_releasing(&self) -> bool {
        self.mode.load(Relaxed) == RELEASING
    }

    /// Drops what was not released, and holds nothing more.
    #[inline]
    pub fn end(&self) {
        if self.mode.load(Relaxed) != FREE {
            self.mode.store(FREE, Relaxed);
            let held = self.held.lock().take();
            drop(held);
        }
    }
}

/// Whether the running turn's sends wait for its save.
#[inline]
pub(crate) fn holds_sends() -> bool {
    current::look(|turn| turn.unsaved.mode.load(Relaxed) == HOLDING)
}

/// Keeps `send`, of so many messages, for after the save of a turn that [holds](holds_sends) them.
pub(crate) fn hold<F: Future<Output: IntoIterator<Item = CallError>> + Send + 'static>(
    route: Route,
    messages: usize,
    send: impl FnOnce() -> F + Send + 'static,
) -> Result<(), CallErrorKind> {
    let turn = current::turn().expect("only a turn holds its sends");
    let mut held = turn.unsaved.held.lock();
    let held = held.get_or_insert_default();
    if held.messages + messages.max(1) > MOST_UNSAVED {
        return Err(CallErrorKind::Overloaded(Overload::Unstored));
    }
    held.messages += messages.max(1);
    held.routes.insert(route);
    held.sends.push(Box::new(move || {
        let sent = send();
        Box::pin(async move { Vec::from_iter(sent.await) })
    }));
    Ok(())
}

/// Whether a call of the running turn on `route` would pass a message that waits.
#[inline]
pub(crate) fn would_pass(route: impl FnOnce() -> Route) -> bool {
    let is_on_it = |held: &Held| held.routes.contains(&route());
    holds_sends() && current::look(|turn| turn.unsaved.held.lock().as_deref().is_some_and(is_on_it))
}

/// Sends what the running turn has held, whose change is stored by now.
///
/// The turn waits for room, so that a fast sender is slowed. But the receiver may in turn be waiting
/// for this grain, and it is too late to refuse the messages, so after a while they wait alone.
pub(super) async fn release() {
    let Some(turn) = current::turn() else { return };
    let Some(mut held) = turn.unsaved.held.lock().take() else { return };
    turn.unsaved.mode.store(RELEASING, Relaxed);
    let sent: Vec<_> = take(&mut held.sends).into_iter().map(|send| send()).collect();
    turn.unsaved.mode.store(HOLDING, Relaxed);

    let (site, cause) = (turn.mailbox.site.clone(), turn.cause());
    let waiting = turn.mailbox.site.clock.runtime().spawn(async move {
        let _cause = cause;
        for failures in sent {
            failures.await.into_iter().for_each(|error| site.report(error));
        }
    });
    _ = tokio::time::timeout(RELEASE_PATIENCE, waiting).await;
}
