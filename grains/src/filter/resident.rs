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
use crate::host::{self, Payload, RequestContext, Site, message_of, rejection, unpack};
use crate::limits::FILTERED_AT_ONCE;
use crate::silo::Silo;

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
        let (terms, site) = (silo.terms(), &silo.hosts().site);
        let chain = site.filters.as_ref().filter(|_| terms.door.is_some())?;
        let (_, methods) = chain.residents.iter().find(|(grain, _)| *grain == TypeId::of::<G>())?;
        let own = host::after(terms.timeout);
        Some(Self {
            silo: silo.same_sender(),
            next: chain.next.clone(),
            grain: G::NAME,
            method: methods.get(usize::from(method.index()))?,
            request: terms.whole_request(),
            deadline: host::deadline_of_turn().map_or(own, |inherited| inherited.min(own)),
            timeout: terms.timeout,
            afterwards: Outcome::Ran,
        })
    }

    /// Has `send` send each message that the filters let pass. Gives an outcome for each.
    pub fn start<G: Resident, A: DeviceData, T: Send + 'static, F>(
        self,
        messages: Vec<(G::Key, A)>,
        send: impl Fn(&Sender, G::Key, A) -> F + Send + Sync + 'static,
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
                        tell(self.run::<G, A, T, F>(messages, &sender, &send, through).await);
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

    async fn run<G: Resident, A: DeviceData, T: Send, F>(
        &self,
        messages: Vec<(G::Key, A)>,
        sender: &Sender,
        send: &(impl Fn(&Sender, G::Key, A) -> F + Sync),
        through: oneshot::Sender<()>,
    ) -> Vec<Result<T, CallError>>
    where
        F: Future<Output = Result<T, CallError>> + Send + Unpin,
    {
        let (mut running, mut outcomes) = (FuturesOrdered::new(), Vec::new());
        for (key, argument) in messages {
            let (decided, mut decision) = oneshot::channel();
            let own = key.clone();
            let send = move |argument: Payload| {
                let left = self.deadline.saturating_duration_since(Instant::now());
                send(&sender.clone().with_timeout(left), own, unpack(argument))
            };
            running.push_back(self.pass::<G, T, F>(key, Box::new(argument), send, decided));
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
    async fn pass<G: Resident, T, F: Future<Output = Result<T, CallError>> + Unpin>(
        &self,
        key: G::Key,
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
        let (call, passed) =
            IncomingCall::to_resident::<G>(key, self.method, argument, self.request.clone());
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
