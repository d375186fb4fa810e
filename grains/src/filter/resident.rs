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

use futures::future::{BoxFuture, Either, select};
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout_at;
use tower_service::Service;
use warpgrain_bridge::resident::{Durability, Sender};
use warpgrain_bridge::{CallError, CallErrorKind, DeviceData, Method, Outcome, Overload, Resident};

use super::{IncomingCall, Next};
use crate::envelope::{Envelope, Kind, RequestContext};
use crate::host::outgoing::{self, Route};
use crate::host::{AnyKey, Site, rejection, unpack};
use crate::limits::FILTERED_AT_ONCE;
use crate::silo::Silo;
use crate::value::{Payload, message_of};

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

type Answer = Result<Payload, CallError>;
type Arguments = Box<dyn ExactSizeIterator<Item = Payload> + Send>;

/// The grains of a call's messages, without their types, so that the user's crate need not compile the passage.
trait Receivers: Send + Sync {
    fn key(&self, index: usize) -> Box<dyn AnyKey>;
    fn send(&self, by: &Sender, index: usize, argument: Payload) -> BoxFuture<'static, Answer>;
}

struct Typed<K, F> {
    keys: Vec<K>,
    send: F,
}

impl<K: Key, F: Fn(&Sender, usize, K, Payload) -> BoxFuture<'static, Answer> + Send + Sync>
    Receivers for Typed<K, F>
{
    fn key(&self, index: usize) -> Box<dyn AnyKey> {
        Box::new(self.keys[index].clone())
    }

    fn send(&self, by: &Sender, index: usize, argument: Payload) -> BoxFuture<'static, Answer> {
        (self.send)(by, index, self.keys[index].clone(), argument)
    }
}

/// Outcomes on their way to a caller. If it has gone, or goes, `settle` reports the failures.
struct Unheard(Vec<Answer>, Arc<Site>);

impl Drop for Unheard {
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

        Some(Self {
            silo: silo.same_sender(),
            next: chain.next.clone(),
            grain,
            method,
            request: terms.whole_request(),
            deadline: terms.deadline().at,
            timeout: terms.timeout,
            afterwards: Outcome::Ran,
        })
    }

    /// Keeps `sent` for the running turn's commit, if the filters pass `message`.
    pub fn hold<K: Key, A: Send + 'static>(
        mut self,
        routes: impl IntoIterator<Item = Route>,
        message: (K, A),
        sent: (Envelope, Durability),
    ) -> Result<(), CallErrorKind> {
        self.afterwards = Outcome::DidNotRun;
        let site = self.silo.hosts().site.clone();
        outgoing::hold_filtered(routes, || {
            let passed = self.start(vec![message], |_, _, _, _| std::future::ready(Ok(())));
            let verdict =
                passed.map(move |mut one| one.remove(0).map_err(|error| site.report(error)));
            verdict.map(move |verdict| verdict.ok().map(|()| sent)).boxed()
        })
    }

    /// Has `send` send each message that the filters let pass, with its place among them. Gives an outcome for each.
    pub fn start<K: Key, A: Send + 'static, T: Send + 'static, F>(
        self,
        messages: Vec<(K, A)>,
        send: impl Fn(&Sender, usize, K, A) -> F + Send + Sync + 'static,
    ) -> impl Future<Output = Vec<Result<T, CallError>>> + Send + 'static
    where
        F: Future<Output = Result<T, CallError>> + Send + 'static,
    {
        let (keys, arguments): (Vec<K>, Vec<A>) = messages.into_iter().unzip();
        let arguments = arguments.into_iter().map(|it| Box::new(it) as Payload);
        let send = move |by: &Sender, index, key, argument| {
            let sent = send(by, index, key, unpack(argument));
            sent.map(|sent| sent.map(|reply| Box::new(reply) as Payload)).boxed()
        };
        let ended = self.start_untyped(Box::new(Typed { keys, send }), Box::new(arguments));
        ended.map(|all| all.into_iter().map(|it| it.map(unpack)).collect())
    }

    fn start_untyped(
        self,
        receivers: Box<dyn Receivers>,
        arguments: Arguments,
    ) -> BoxFuture<'static, Vec<Answer>> {
        let (site, count) = (self.silo.hosts().site.clone(), arguments.len());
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
                        tell(self.run(&*receivers, arguments, &sender, through).await);
                    } else {
                        tell(all(CallErrorKind::Timeout(self.timeout), Outcome::DidNotRun));
                        // Later calls must not pass the earlier one either.
                        earlier.await;
                        drop(through);
                    }
                });
            }
        }
        Box::pin(outcomes.map(move |told| match told {
            Ok(mut outcomes) => take(&mut outcomes.0),
            Err(_) => all(CallErrorKind::ShutDown, Outcome::MayHaveRun),
        }))
    }

    async fn run(
        &self,
        receivers: &dyn Receivers,
        arguments: Arguments,
        sender: &Sender,
        through: oneshot::Sender<()>,
    ) -> Vec<Answer> {
        let (mut running, mut outcomes) = (FuturesOrdered::new(), Vec::new());
        for (index, argument) in arguments.enumerate() {
            let (decided, mut decision) = oneshot::channel();
            running.push_back(self.pass((receivers, index), argument, sender, decided));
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
    async fn pass(
        &self,
        (receivers, index): (&dyn Receivers, usize),
        argument: Payload,
        sender: &Sender,
        decided: oneshot::Sender<()>,
    ) -> Answer {
        let late = || CallErrorKind::Timeout(self.timeout);
        let fail = move |verdict, outcome| {
            let kind = match verdict {
                Err(kind @ CallErrorKind::Timeout(_)) => kind,
                verdict => rejection(verdict),
            };
            Err(CallError::new(
                kind,
                outcome,
                format!("{}({:?}).{}", self.grain, receivers.key(index), self.method),
            ))
        };
        if self.deadline <= Instant::now() {
            return fail(Err(late()), Outcome::DidNotRun);
        }
        let (call, passed) = IncomingCall::to_resident(
            (self.grain, receivers.key(index)),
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
        let left = self.deadline.saturating_duration_since(Instant::now());
        let sent = receivers.send(&sender.clone().with_timeout(left), index, argument);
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
