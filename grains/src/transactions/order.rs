//! Keeps a sender's later messages behind its transactions, which may let their grains go and try again.

use std::any::TypeId;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::fast::FixedState;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::time::timeout_at;
use warpgrain_bridge::resident::Sender;
use warpgrain_bridge::{CallError, CallErrorKind, Outcome};

use super::queue::{Place, Tokens};
use super::request::Key;
use crate::durable::outbox::Grain;
use crate::host::outgoing::{holds_sends, holds_sends_for};
use crate::host::{CallingTurn, Site, Terms, unpack};
use crate::time::Deadline;
use crate::value::Payload;

/// How many places a handle has in the queue.
#[derive(Clone, Default)]
pub struct Unfinished(pub(super) Arc<AtomicUsize>);

impl Unfinished {
    #[inline]
    pub fn is_none(&self) -> bool {
        self.0.load(Ordering::Acquire) == 0
    }

    /// Who sends now. The grains of one thread share a handle.
    pub(super) fn sender(&self) -> (usize, usize) {
        (Arc::as_ptr(&self.0).addr(), CallingTurn::now().map_or(0, |turn| turn.grain_id()))
    }
}

/// Stands for what one sender sends to one grain. If two are equal by chance, one only waits for the other.
pub(super) fn token(sender: (usize, usize), grain: TypeId, key: &[u8]) -> u64 {
    FixedState::default().hash_one((sender, grain, key))
}

/// Finds the error in an outcome that nobody waits for.
pub type Failure<T> = fn(T) -> Option<CallError>;

type Refuse = dyn Fn(CallErrorKind, Outcome) -> Payload + Send + Sync;
type FindFailure = dyn FnOnce(Payload) -> Option<CallError> + Send;

/// A message that has to wait.
pub struct Behind {
    site: Arc<Site>,
    turn: Option<CallingTurn>,
    deadline: Deadline,
    is_due: oneshot::Receiver<Place>,
}

/// Whether a message of the running code may have to wait for a transaction.
#[inline]
pub fn may_be_behind(site: &Site, terms: &Terms) -> bool {
    !terms.unfinished.is_none() || holds_sends() && site.transactions.definitions.has_any()
}

/// Takes a place that lasts as long as the transactions which the running turn's grain has stored for these grains.
pub(super) fn stand_in_for_stored(site: &Site, terms: &Terms, grains: &[Grain], tokens: &Tokens) {
    let (outbox, Some(turn)) =
        (&site.outbox, CallingTurn::now().filter(|_| holds_sends_for(&site.outbox)))
    else {
        return;
    };
    let is_calling = |(grain, key): &Grain| turn.path_from(*grain, key).is_some();
    if let Some(sender) = turn.lasting_sender()
        && let Some(ended) = outbox.before_call(sender, grains, &is_calling)
    {
        let place = site.transactions.queue.reserve(tokens.clone(), Some(&terms.unfinished));
        outbox.spawn(ended.map(|()| drop(place)));
    }
}

/// Lines a message up, if a transaction that its sender has sent for one of these grains has not ended.
#[cold]
pub fn behind_transactions(
    site: &Arc<Site>,
    terms: &Terms,
    grains: impl Iterator<Item = (TypeId, Vec<u8>)>,
) -> Option<Behind> {
    let (sender, grains) = (
        terms.unfinished.sender(),
        Vec::from_iter(grains.map(|(grain, key)| (grain, Key::from_vec(key)))),
    );
    let tokens: Tokens = grains.iter().map(|(grain, key)| token(sender, *grain, key)).collect();
    stand_in_for_stored(site, terms, &grains, &tokens);
    let is_due = site.transactions.queue.line_up(tokens, &terms.unfinished)?;
    Some(Behind {
        site: site.clone(),
        turn: CallingTurn::now(),
        deadline: terms.deadline(),
        is_due,
    })
}

impl Behind {
    /// Has `send` send the message when it is due, with the time that is left, as if in the turn that made it. One for
    /// resident grains keeps its place until the device has read it from the sender's `lane`.
    pub fn then<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        self,
        lane: Option<Sender>,
        send: impl FnOnce(std::time::Duration) -> F + Send + 'static,
        (refuse, failure): (
            impl Fn(CallErrorKind, Outcome) -> T + Send + Sync + 'static,
            Failure<T>,
        ),
    ) -> BoxFuture<'static, T> {
        let send = Box::new(move |left| send(left).map(|it| Box::new(it) as Payload).boxed());
        let refuse = Arc::new(move |kind, outcome| Box::new(refuse(kind, outcome)) as Payload);
        let failure = Box::new(move |outcome| failure(unpack(outcome)));
        self.then_untyped(lane, send, (refuse, failure)).map(unpack).boxed()
    }

    fn then_untyped(
        self,
        lane: Option<Sender>,
        send: Box<dyn FnOnce(std::time::Duration) -> BoxFuture<'static, Payload> + Send>,
        (refuse, failure): (Arc<Refuse>, Box<FindFailure>),
    ) -> BoxFuture<'static, Payload> {
        let (Self { site, turn, deadline, is_due }, (done, outcome)) = (self, oneshot::channel());
        let cause = site.cause_of_turn().unwrap_or_else(|| site.runtime.cause());
        let own = refuse.clone();
        site.clock.runtime().clone().spawn(async move {
            let (outcome, place) = match timeout_at(deadline.at.into(), is_due).await {
                Ok(Ok(place)) => {
                    let send =
                        || send(deadline.at.saturating_duration_since(std::time::Instant::now()));
                    let sent = match &turn {
                        Some(turn) => turn.within(send),
                        None => send(),
                    };
                    let place = Some(place).filter(|_| lane.is_some());
                    (sent.await, place)
                }
                Ok(Err(_)) => (own(CallErrorKind::ShutDown, Outcome::DidNotRun), None),
                Err(_) => (own(CallErrorKind::Timeout(deadline.allowed), Outcome::DidNotRun), None),
            };
            if let Some(unheard) = done.send(outcome).err().and_then(failure) {
                site.report(unheard);
            }
            if let Some(lane) = lane.filter(|_| place.is_some()) {
                _ = lane.all_read().await;
            }
            drop((place, cause));
        });
        Box::pin(async move {
            outcome.await.unwrap_or_else(|_| refuse(CallErrorKind::ShutDown, Outcome::MayHaveRun))
        })
    }
}
