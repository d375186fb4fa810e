//! The futures of messages in flight.

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};

use futures::FutureExt;
use tokio::sync::oneshot;
use warpgrain_kernels::layout::DeviceData;

use super::replies::{Answers, Received, Replies};
use crate::resident::commits::Commit;
use crate::resident::hub::Hub;
use crate::resident::lane::{End, Exception, Outcomes};
use crate::resident::memory::words;
use crate::resident::port::{Pending, PendingSingle};
use crate::resident::watch::{Target, Watched};
use crate::{CallError, CallErrorKind, Outcome};

impl Target {
    /// The commit that replies must wait for, if they came before the snapshot after this one.
    #[inline]
    fn commit(&self, hub: &Arc<Hub>, after: u64) -> Option<Commit> {
        let is_durable = match *self {
            Self::Method(method) => hub.plan.is_durable(hub.program.methods[method as usize].grain),
            Self::Topic(_) => hub.hosts.has_durable.load(Ordering::Acquire),
            Self::Unknown(_) => false,
        };
        let commit = if is_durable {
            Some(hub.commits.request_after(after))
        } else {
            hub.commits.of_step(after)
        };
        if (hub.program.wishes.is_some() || hub.program.deletes) && self.may_have_wished(hub) {
            Some(after_wishes(hub, commit))
        } else {
            commit
        }
    }

    fn may_have_wished(&self, hub: &Hub) -> bool {
        let (program, wishes) = (&hub.program, &hub.outputs.wishes);
        match *self {
            // A hook runs on the host, so its wishes are known by now.
            Self::Method(method) => {
                program.methods[method as usize].wishes
                    || (program.grain_of(method as usize).wishes_on_activate && wishes.has_open())
            }
            Self::Topic(_) => wishes.has_subscribers.load(Ordering::Acquire),
            Self::Unknown(_) => false,
        }
    }
}

/// An operation in flight, and what it takes to tell its caller about it.
pub(crate) struct Sent {
    pending: Pending,
    target: Target,
    total: usize,
    /// Outcomes that wait, as the replies of durable grains do for their commit.
    storing: Option<Box<(Commit, Outcomes)>>,
    _watched: Option<Box<Watched>>,
}

impl Sent {
    #[inline]
    pub(crate) fn new(pending: Pending, target: Target, total: usize) -> Self {
        Self { pending, target, total, storing: None, _watched: None }
    }

    #[inline]
    pub(crate) fn watched(self, watched: Option<Box<Watched>>) -> Self {
        Self { _watched: watched, ..self }
    }

    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Outcomes> {
        if self.storing.is_none() {
            let outcomes = ready!(Pin::new(&mut self.pending).poll(cx));
            let commit = || self.target.commit(self.pending.hub(), outcomes.after_snapshot);
            let Some(commit) = (outcomes.answered > 0).then(commit).flatten() else {
                return Poll::Ready(outcomes);
            };
            self.storing = Some(Box::new((commit, outcomes)));
        }
        self.poll_stored(cx)
    }

    fn poll_stored(&mut self, cx: &mut Context<'_>) -> Poll<Outcomes> {
        let Some((commit, outcomes)) = self.storing.as_deref_mut() else { return Poll::Pending };
        let stored = ready!(Pin::new(commit).poll(cx));
        let outcomes = std::mem::take(outcomes);
        self.storing = None;
        Poll::Ready(match stored.unwrap_or_else(|_| Err(self.pending.hub().status.why_closed())) {
            Ok(()) => outcomes,
            Err(kind) => {
                let written = outcomes.end.map_or(self.total, |end| end.written);
                Outcomes { end: Some(Box::new(End { kind, written })), ..Outcomes::default() }
            }
        })
    }

    #[inline]
    fn received(&self, mut outcomes: Outcomes) -> Received {
        let end = outcomes.end.take().map(|end| {
            let hub = self.pending.hub();
            let target = match &self.target {
                Target::Method(method) => hub.program.describe(*method as usize, None),
                Target::Topic(id) => hub.routing.names.of(*id).to_string(),
                Target::Unknown(name) => name.to_string(),
            };
            let errors = [Outcome::MayHaveRun, Outcome::DidNotRun]
                .map(|outcome| CallError::new(end.kind.clone(), outcome, &target));
            (end.written, errors)
        });
        Received { outcomes, total: self.total, end }
    }

    /// A publisher is told one failure of each message. `settle` reports the others.
    fn published(&self, mut outcomes: Outcomes) -> Received {
        for exception in outcomes.exceptions.values_mut() {
            let Exception::Parts(parts, subscribers) = exception else { continue };
            self.pending.hub().failures.record_all(parts.split_off(1));
            if let (Err(error), true) = (&mut parts[0].reply, *subscribers > 1)
                && error.outcome() == Outcome::DidNotRun
            {
                *error = CallError::new(error.kind().clone(), Outcome::MayHaveRun, error.target());
            }
        }
        self.received(outcomes)
    }
}

/// A call in flight; see [`Sender::call`](crate::resident::Sender::call).
#[must_use = "dropping it gives up the messages that still wait for room"]
pub struct Call<R>(Calling, PhantomData<fn() -> R>);

enum Calling {
    /// To a method whose grains are not durable, and do not subscribe themselves.
    Single(PendingSingle, usize),
    Sent(Box<Sent>),
}

impl<R> Call<R> {
    pub(crate) fn new(sent: Sent) -> Self {
        Self::boxed(Box::new(sent))
    }

    #[inline]
    pub(crate) fn boxed(sent: Box<Sent>) -> Self {
        Self(Calling::Sent(sent), PhantomData)
    }

    #[inline]
    pub(crate) fn single(pending: PendingSingle, method: u32) -> Self {
        Self(Calling::Single(pending, method as usize), PhantomData)
    }
}

impl<R: DeviceData> Call<R> {
    #[inline(never)]
    fn wait(&mut self, cx: &mut Context<'_>) -> Poll<Result<R, CallError>> {
        match &mut self.0 {
            Calling::Single(pending, method) => {
                let Some(pending) = pending.wait() else { return Poll::Pending };
                *self = Self::new(Sent::new(pending, Target::Method(*method as u32), 1));
                self.wait(cx)
            }
            Calling::Sent(sent) => sent.poll(cx).map(|outcomes| sent.received(outcomes).reply(0)),
        }
    }
}

impl<R: DeviceData> Future for Call<R> {
    type Output = Result<R, CallError>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let Calling::Single(pending, _) = &mut self.0
            && let Some(reply) = pending.take_reply(cx, |hub| !hub.commits.may_hide_step())
        {
            return Poll::Ready(Ok(words::load(&reply)));
        }
        self.wait(cx)
    }
}

impl<R> fmt::Debug for Call<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("messages", &1).finish()
    }
}

macro_rules! futures {
    ($($(#[$doc:meta])* $name:ident $(<$reply:ident>)? -> $output:ty = $finish:expr;)*) => {$(
        $(#[$doc])*
        #[must_use = "dropping it gives up the messages that still wait for room"]
        pub struct $name $(<$reply>)? (Sent $(, PhantomData<fn() -> $reply>)?);

        impl $(<$reply>)? $name $(<$reply>)? {
            #[inline]
            pub(crate) fn new(sent: Sent) -> Self {
                Self(sent $(, PhantomData::<fn() -> $reply>)?)
            }
        }

        impl $(<$reply: DeviceData>)? Future for $name $(<$reply>)? {
            type Output = $output;

            #[inline]
            fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<$output> {
                let outcomes = ready!(self.0.poll(cx));
                let finish: fn(&Sent, Outcomes) -> $output = $finish;
                Poll::Ready(finish(&self.0, outcomes))
            }
        }

        impl $(<$reply>)? fmt::Debug for $name $(<$reply>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).field("messages", &self.0.total).finish()
            }
        }
    )*};
}

futures! {
    /// A bulk call in flight; see [`Sender::call_many`](crate::resident::Sender::call_many).
    CallMany<R> -> Replies<R> = |sent, outcomes| Replies::new(sent.received(outcomes));

    /// A message on its way into a lane; see [`Sender::send`](crate::resident::Sender::send).
    Sending -> Result<(), CallError> = |sent, outcomes| {
        sent.received(outcomes).end.map_or(Ok(()), |(_, [_, unsent])| Err(unsent))
    };

    /// A publish in flight; see [`Sender::publish`](crate::resident::Sender::publish).
    Publish -> Result<usize, CallError> = |sent, outcomes| {
        sent.published(outcomes).reply::<u32>(0).map(|subscribers| subscribers as usize)
    };

    /// Publishes in flight, each of which gives its number of subscribers.
    PublishMany -> Replies<u32> = |sent, outcomes| Replies::new(sent.published(outcomes));

    /// An ask in flight; see [`Sender::ask`](crate::resident::Sender::ask).
    Ask<R> -> Result<Vec<Result<R, CallError>>, CallError> =
        |sent, outcomes| sent.received(outcomes).answers(0);

    /// Asks in flight; see [`Sender::ask_many`](crate::resident::Sender::ask_many).
    AskMany<R> -> Answers<R> = |sent, outcomes| Answers::new(sent.received(outcomes));
}

/// Ends once the wishes of all turns so far are granted, and then `commit` has ended.
#[cold]
fn after_wishes(hub: &Arc<Hub>, commit: Option<Commit>) -> Commit {
    let ((done, verdict), own) = (oneshot::channel(), hub.clone());
    hub.tasks.spawn(async move {
        let hub = own;
        let granted = async {
            // A GPU's reply may come before the turn's events are read.
            hub.all_events_handled().await?;
            hub.outputs.wishes.granted().await;
            match commit {
                Some(commit) => commit.await.unwrap_or_else(|_| Err(hub.status.why_closed())),
                None => Ok(()),
            }
        };
        let timeout = hub.plan.limits.call_timeout;
        let granted = tokio::time::timeout(timeout, granted).await;
        done.send(granted.unwrap_or(Err(CallErrorKind::Timeout(timeout)))).ok();
    });
    verdict.shared()
}
