//! A host grain's stay in memory: it is made, takes its turns, and is dropped.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, ready};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::coop;
use tokio::time::{Sleep, sleep_until};

use warpgrain_bridge::CallErrorKind;

use super::context::Context;
use super::directory::Directory;
use super::grain::HostGrain;
use super::mailbox::{Accepts, Letter, Mailbox};
use super::method::MethodInfo;
use super::ticket::{Ticket, Wants};
use super::{clock, turn};
use crate::silo::Silo;

/// The claim on one key. Dropping it fails whatever messages are left.
pub(super) struct Activation<G: HostGrain> {
    directory: Arc<Directory<G>>,
    key: G::Key,
    mailbox: Arc<Mailbox>,
    _room: OwnedSemaphorePermit,
}

/// A turn panicked or was abandoned, so the grain's state cannot be trusted.
struct Broken;

impl<G: HostGrain> Activation<G> {
    pub fn new(
        directory: Arc<Directory<G>>,
        key: G::Key,
        mailbox: Arc<Mailbox>,
        room: OwnedSemaphorePermit,
    ) -> Self {
        Self { directory, key, mailbox, _room: room }
    }

    /// Serves the key until its grain has been dropped and no message waits for another.
    pub async fn live(self, silo: Silo) {
        loop {
            let cx = Context::new(silo.same_sender(), self.key.clone(), self.mailbox.clone());
            // Turns and hooks catch their own panics; this is for the grain's `Drop`.
            if AssertUnwindSafe(self.stay(cx)).catch_unwind().await.is_err() {
                tracing::error!(grain = %self.mailbox.owner, "panicked while it was dropped");
            }
            if self.directory.retire(&self.key) {
                return;
            }
            coop::consume_budget().await;
        }
    }

    async fn stay(&self, cx: Context<G>) {
        let owner = &self.mailbox.owner;
        let mut grain = match self.activate(&cx).await {
            Ok(grain) => grain,
            Err(failure) => {
                tracing::warn!(grain = %owner, "{failure}");
                cx.cancel_timers();
                return self.mailbox.refuse_first(failure);
            }
        };
        tracing::debug!(grain = %owner, "activated");
        let served = self.serve(&mut grain, &cx).await;
        cx.cancel_timers();
        if served.is_ok() {
            let hook = self.hook("on_deactivate");
            let ended = turn::run(&hook.ticket, cx.turn_limit(), grain.deactivating(&cx)).await;
            let ended = ended.and_then(|result| result.map_err(CallErrorKind::Deactivation));
            hook.ticket.finish(ended.map(|()| Box::new(()) as _));
        }
        tracing::debug!(grain = %owner, broken = served.is_err(), "deactivated");
    }

    async fn activate(&self, cx: &Context<G>) -> Result<G, CallErrorKind> {
        let hook = self.hook("on_activate");
        let make = Box::pin(async {
            let mut grain = (self.directory.factory)(&self.key);
            grain.activated(cx).await.map_err(CallErrorKind::Activation)?;
            Ok(grain)
        });
        let made = turn::run(&hook.ticket, cx.turn_limit(), make).await;
        hook.ticket.finish(Ok(Box::new(())));
        made.unwrap_or_else(|failure| Err(CallErrorKind::Activation(failure.to_string())))
    }

    /// A running turn for a hook, so that a hook that waits for its own grain is seen as a cycle.
    fn hook(&self, name: &'static str) -> Letter {
        let method = MethodInfo { index: u16::MAX, name, reentrant: false };
        let ticket = Ticket::new(self.mailbox.clone(), method, Wants::End);
        ticket.start();
        self.mailbox.note_running(ticket.clone());
        Letter::new(ticket, Box::new(()))
    }

    /// Takes turns until the grain is idle, asks to leave, or the mailbox closes.
    async fn serve(&self, grain: &mut G, cx: &Context<G>) -> Result<(), Broken> {
        let idle = self.directory.options.idle;
        let mut idle_end = idle.map(|idle| Box::pin(sleep_until(clock::after(idle).into())));
        // A grain that asks to leave while it activates still takes the turn that woke it.
        while let Some(letter) = self.next(idle_end.as_mut()).await {
            let from_timer = letter.ticket.wants == Wants::End;
            if letter.ticket.method.reentrant {
                Box::pin(self.interleave(grain, cx, letter)).await?;
            } else {
                self.take_turn(grain, cx, letter).await?;
            }
            if cx.is_leaving() {
                break;
            }
            if let (Some(idle), Some(end), false) = (idle, &mut idle_end, from_timer) {
                end.as_mut().reset(clock::after(idle).into());
            }
            coop::consume_budget().await;
        }
        Ok(())
    }

    async fn next(&self, mut idle_end: Option<&mut Pin<Box<Sleep>>>) -> Option<Letter> {
        poll_fn(|task| match (self.mailbox.poll_next(Accepts::Any, task.waker()), &mut idle_end) {
            (Poll::Pending, Some(end)) => end.as_mut().poll(task).map(|()| None),
            (next, _) => next,
        })
        .await
    }

    async fn take_turn(
        &self,
        grain: &mut G,
        cx: &Context<G>,
        mut letter: Letter,
    ) -> Result<(), Broken> {
        let Some(argument) = letter.open() else { return Ok(()) };
        let ticket = &letter.ticket;
        let turn = grain.turn(ticket.method.index, argument, cx);
        Self::end(ticket, turn::run(ticket, cx.turn_limit(), turn).await)
    }

    async fn take_reentrant_turn(
        grain: &G,
        cx: &Context<G>,
        mut letter: Letter,
    ) -> Result<(), Broken> {
        let Some(argument) = letter.open() else { return Ok(()) };
        let ticket = &letter.ticket;
        let turn = grain.reentrant_turn(ticket.method.index, argument, cx);
        Self::end(ticket, turn::run(ticket, cx.turn_limit(), turn).await)
    }

    fn end(ticket: &Ticket, result: Result<super::Payload, CallErrorKind>) -> Result<(), Broken> {
        let broken = result.is_err();
        ticket.finish(result);
        if broken { Err(Broken) } else { Ok(()) }
    }

    /// Runs reentrant turns side by side, starting them in order, until none is running.
    ///
    /// After a panic the others get the silo's timeout to finish: they may be waiting for
    /// something that the failed turn was to do.
    async fn interleave(&self, grain: &G, cx: &Context<G>, first: Letter) -> Result<(), Broken> {
        let settings = &cx.silo().hosts().settings;
        let mut turns = FuturesUnordered::new();
        turns.push(Self::take_reentrant_turn(grain, cx, first));
        let mut broken = None;
        poll_fn(|task| {
            loop {
                let progress = ready!(coop::poll_proceed(task));
                match turns.poll_next_unpin(task) {
                    Poll::Ready(None) => return Poll::Ready(()),
                    Poll::Ready(Some(Ok(()))) => {}
                    Poll::Ready(Some(Err(Broken))) => {
                        let end = clock::after(settings.timeout).into();
                        broken.get_or_insert_with(|| Box::pin(sleep_until(end)));
                    }
                    Poll::Pending => {
                        if broken.as_mut().is_some_and(|end| end.as_mut().poll(task).is_ready()) {
                            return Poll::Ready(());
                        }
                        let open = turns.len() < settings.interleaved
                            && broken.is_none()
                            && !cx.is_leaving();
                        let accepts = if open { Accepts::Reentrant } else { Accepts::Ticks };
                        let letter = ready!(self.mailbox.poll_next(accepts, task.waker()));
                        turns.extend(letter.map(|next| Self::take_reentrant_turn(grain, cx, next)));
                    }
                }
                progress.made_progress();
            }
        })
        .await;
        if broken.is_none() {
            return Ok(());
        }
        self.mailbox.fail_running(CallErrorKind::Abandoned(settings.timeout));
        Err(Broken)
    }
}

impl<G: HostGrain> Drop for Activation<G> {
    fn drop(&mut self) {
        self.directory.evict(&self.key, &self.mailbox);
        self.mailbox.abandon();
    }
}
