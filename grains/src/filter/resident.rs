//! Takes messages for resident grains through the filters.
//!
//! A filter may wait, and a sender's messages must keep their order. So each call is a task, which
//! starts once every message of its sender's call before has been sent or refused.

use std::any::TypeId;
use std::mem::take;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{Either, select};
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout_at;
use tower_service::Service;
use warpgrain_bridge::resident::Sender;
use warpgrain_bridge::{CallError, CallErrorKind, DeviceData, Method, Outcome, Overload, Resident};

use super::{IncomingCall, Next};
use crate::envelope::Kind;
use crate::host::{self, Payload, RequestContext, Site, message_of, rejection, unpack};
use crate::limits::FILTERED_AT_ONCE;
use crate::silo::Silo;

/// A grain's key, or the tuple of a transaction's.
pub(crate) trait Key: Clone + std::fmt::Debug + Send + Sync + 'static {}

impl<K: Clone + std::fmt::Debug + Send + Sync + 'static> Key for K {}

/// Where one sender's calls line up. It holds what ends when the last of them is through.
#[derive(Clone, Default)]
pub(crate) struct Door(Arc<Mutex<Option<oneshot::Receiver<()>>>>);

/// The way of one call, with all its messages.
pub(crate) struct Passage {
    silo: Silo,
    next: Next,
    grain: &'static str,
    method: &'static str,
    request: RequestContext,
    deadline: Instant,
    timeout: Duration,
    /// What is known of a turn once `send`'s future has ended well.
    pub afterwards: Outcome,
}

/// Outcomes on their way to a caller. If it has gone, or goes, `settle` reports the failures.
struct Unheard<T>(Vec<Result<T, CallError>>, Arc<Site>);

impl<T> Drop for Unheard<T> {
    fn drop(&mut self) {
        self.0.drain(..).filter_map(Result::err).for_each(|error| self.1.report(error));
    }
}

impl Passage {
    /// None if this sender's calls to the method pass no filter.
    pub fn to<G: Resident, A: DeviceData, R: DeviceData>(
        silo: &Silo,
        method: Method<G, A, R>,
    ) -> Option<Self> {
        let chain = silo.hosts().site.filters.as_ref()?;
        let (_, methods) = chain.residents.iter().find(|(grain, _)| *grain == TypeId::of::<G>())?;
        Self::new(silo, (G::NAME, methods.get(usize::from(method.index()))?))
    }

    /// The same for a transaction over these types, which passes them unless all are exempt. It goes by its first
    /// grain's type and its own name.
    pub fn to_all(
        silo: &Silo,
        names: (&'static str, &'static str),
        mut grains: impl Iterator<Item = (Kind, TypeId)>,
    ) -> Option<Self> {
        let chain = silo.hosts().site.filters.as_ref()?;
        let is_filtered = |(kind, id)| {
            kind == Kind::Host || chain.residents.iter().any(|(grain, _)| *grain == id)
        };
        grains.any(is_filtered).then(|| Self::new(silo, names))?
    }

    fn new(silo: &Silo, (grain, method): (&'static str, &'static str)) -> Option<Self> {
        let (terms, site) = (silo.terms(), &silo.hosts().site);
        let chain = site.filters.as_ref().filter(|_| terms.door.is_some())?;
        let own = host::after(terms.timeout);
        Some(Self {
            silo: silo.same_sender(),
            next: chain.next.clone(),
            grain,
            method,
            request: terms.whole_request(),
            deadline: host::deadline_of_turn().map_or(own, |inherited| inherited.min(own)),
            timeout: terms.timeout,
            afterwards: Outcome::Ran,
        })
    }

    /// Has `send` send each message that the filters let pass, with its place among them. Gives an outcome for each.
    pub fn start<K: Key, A: Send + 'static, T: Send + 'static, F>(
        self,
        messages: Vec<(K, A)>,
        send: impl Fn(&Sender, usize, K, A) -> F + Send + Sync + 'static,
    ) -> impl Future<Output = Vec<Result<T, CallError>>> + Send + 'static
    where
        F: Future<Output = Result<T, CallError>> + Send + Unpin,
    {
        let (site, count) = (self.silo.hosts().site.clone(), messages.len());
        let target = (self.grain, self.method);
        let all = move |kind, outcome| {
            let error = CallError::new(kind, outcome, format!("{}::{}", target.0, target.1));
            Vec::from_iter((0..count).map(|_| Err(error.clone())))
        };
        let ((done, outcomes), own) = (oneshot::channel(), site.clone());
        let tell = move |outcomes| drop(done.send(Unheard(outcomes, own)));
        let room = site.filters.as_ref().and_then(|it| it.room.clone().try_acquire_owned().ok());
        let room = room.ok_or(CallErrorKind::Overloaded(Overload::Waiting));
        match self.request.check().and(room) {
            Err(refusal) => tell(all(refusal, Outcome::DidNotRun)),
            Ok(room) => {
                let cause = site.cause_of_turn().unwrap_or_else(|| site.runtime.cause());
                let sender = self.silo.sender().into_owned().with_cause(&cause);
                let (through, later) = oneshot::channel::<()>();
                let door = self.silo.terms().door.as_ref();
                let earlier = door.and_then(|door| door.0.lock().replace(later));
                site.clock.runtime().spawn(async move {
                    let _held = (room, cause);
                    let mut earlier = pin!(async move { earlier?.await.ok() });
                    if timeout_at(self.deadline.into(), &mut earlier).await.is_ok() {
                        tell(self.run::<K, A, T, F>(messages, &sender, &send, through).await);
                    } else {
                        tell(all(CallErrorKind::Timeout(self.timeout), Outcome::DidNotRun));
                        // Later calls must not pass the earlier one either.
                        earlier.await;
                        drop(through);
                    }
                });
            }
        }
        outcomes.map(move |told| match told {
            Ok(mut outcomes) => take(&mut outcomes.0),
            Err(_) => all(CallErrorKind::ShutDown, Outcome::MayHaveRun),
        })
    }

    async fn run<K: Key, A: Send + 'static, T: Send, F>(
        &self,
        messages: Vec<(K, A)>,
        sender: &Sender,
        send: &(impl Fn(&Sender, usize, K, A) -> F + Sync),
        through: oneshot::Sender<()>,
    ) -> Vec<Result<T, CallError>>
    where
        F: Future<Output = Result<T, CallError>> + Send + Unpin,
    {
        let (mut running, mut outcomes) = (FuturesOrdered::new(), Vec::new());
        for (index, (key, argument)) in messages.into_iter().enumerate() {
            let (decided, mut decision) = oneshot::channel();
            let own = key.clone();
            let send = move |argument: Payload| {
                let left = self.deadline.saturating_duration_since(Instant::now());
                send(&sender.clone().with_timeout(left), index, own, unpack(argument))
            };
            running.push_back(self.pass::<K, T, F>(key, Box::new(argument), send, decided));
            // A filter may be waiting for earlier messages to end.
            while let Either::Right((Some(outcome), _)) =
                select(&mut decision, running.next()).await
            {
                outcomes.push(outcome);
            }
            while running.len() >= FILTERED_AT_ONCE {
                outcomes.extend(running.next().await);
            }
        }
        drop(through);
        while let Some(outcome) = running.next().await {
            outcomes.push(outcome);
        }
        outcomes
    }

    /// Drops `decided` once the message is sent or refused.
    async fn pass<K: Key, T, F: Future<Output = Result<T, CallError>> + Unpin>(
        &self,
        key: K,
        argument: Payload,
        send: impl FnOnce(Payload) -> F,
        decided: oneshot::Sender<()>,
    ) -> Result<T, CallError> {
        let late = || CallErrorKind::Timeout(self.timeout);
        let own = key.clone();
        let fail = move |verdict, outcome| {
            let kind = match verdict {
                Err(kind @ CallErrorKind::Timeout(_)) => kind,
                verdict => rejection(verdict),
            };
            Err(CallError::new(kind, outcome, format!("{}({own:?}).{}", self.grain, self.method)))
        };
        if self.deadline <= Instant::now() {
            return fail(Err(late()), Outcome::DidNotRun);
        }
        let (call, passed) = IncomingCall::to_resident(
            (self.grain, key),
            self.method,
            argument,
            self.request.clone(),
        );
        let mut next = self.next.clone();
        let filters = AssertUnwindSafe(async move { next.call(call).await }).catch_unwind();
        let filters = pin!(timeout_at(self.deadline.into(), filters).map(|ended| match ended {
            Ok(Ok(verdict)) => verdict.map_err(|error| CallErrorKind::Rejected(error.to_string())),
            Ok(Err(panic)) => Err(CallErrorKind::Rejected(message_of(panic))),
            Err(_) => Err(late()),
        }));

        let ((_, argument, ends), filters) = match select(filters, passed).await {
            Either::Right((Ok(passed), filters)) => (passed, filters),
            Either::Right((Err(_), filters)) => return fail(filters.await, Outcome::DidNotRun),
            Either::Left((verdict, _)) => return fail(verdict, Outcome::DidNotRun),
        };
        let sent = send(argument);
        drop(decided);
        match select(sent, filters).await {
            Either::Left((result, filters)) => {
                _ = ends.send(result.as_ref().map(drop).map_err(|error| error.kind().clone()));
                let (verdict, reply) = (filters.await, result?);
                if verdict.is_ok() { Ok(reply) } else { fail(verdict, self.afterwards) }
            }
            Either::Right((verdict, _)) => fail(verdict, Outcome::MayHaveRun),
        }
    }
}
