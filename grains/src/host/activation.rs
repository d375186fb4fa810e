//! A host grain's stay in memory: it is made and loaded, takes its turns, and is dropped.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use futures::FutureExt;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::coop;
use tokio::time::{Sleep, sleep_until};
use warpgrain_bridge::CallErrorKind;
use warpgrain_bridge::resident::Cause;

use super::context::Context;
use super::directory::Directory;
use super::grain::{HostGrain, Payload};
use super::mailbox::{Accepts, Letter, Mailbox};
use super::method::{Access, MethodInfo};
use super::ticket::{Origin, Ticket, Wants};
use super::turn::{self, Broken};
use super::{clock, interleave};
use crate::grain::Key;
use crate::silo::Silo;
use crate::state::{Saved, StateError};

/// The claim on one key. Dropping it fails whatever messages are left.
pub(super) struct Activation<G: HostGrain> {
    directory: Arc<Directory<G>>,
    key: G::Key,
    mailbox: Arc<Mailbox>,
    _room: OwnedSemaphorePermit,
}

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
        while !self.directory.retire(&self.key) {
            let Some(cx) = self.context(&silo) else { return };
            if let Some(deletion) = self.mailbox.try_next(Accepts::Deletion) {
                Box::pin(Self::delete(deletion, cx)).await;
            // Turns and hooks catch their own panics; this is for the grain's `Drop`.
            } else if AssertUnwindSafe(self.stay(cx)).catch_unwind().await.is_err() {
                tracing::error!(grain = %self.mailbox.owner, "panicked while it was dropped");
            }
            coop::consume_budget().await;
        }
    }

    /// None for a durable grain after a shutdown has let go of the store.
    fn context(&self, silo: &Silo) -> Option<Context<G>> {
        let hosts = silo.hosts();
        let saved = match self.directory.durable.clone() {
            Some(durable) => {
                let timeout = hosts.settings.timeout;
                Some(Saved::new(hosts.store()?, durable, self.key.to_bytes(), timeout))
            }
            None => None,
        };
        Some(Context::new(silo.same_sender(), self.key.clone(), self.mailbox.clone(), saved))
    }

    async fn delete(letter: Letter, cx: Context<G>) {
        let remove = async |_, nothing| match cx.saved() {
            Some(saved) => saved.remove().await.map(|()| nothing).map_err(StateError::into_kind),
            None => Ok(nothing),
        };
        _ = turn::take(letter, cx.turn_limit(), remove).await;
    }

    async fn stay(&self, cx: Context<G>) {
        let owner = &self.mailbox.owner;
        // What runs once is boxed, so that a waiting grain does not keep the room for it.
        let mut grain = match Box::pin(self.activate(&cx)).await {
            Ok(grain) => grain,
            Err(failure) => {
                tracing::warn!(grain = %owner, "{failure}");
                cx.cancel_timers();
                if let Some(first) = self.mailbox.try_next(Accepts::Any) {
                    first.ticket.refuse(failure);
                }
                return;
            }
        };
        tracing::debug!(grain = %owner, "activated");
        let served = self.serve(&mut grain, &cx).await;
        cx.cancel_timers();
        if served.is_ok() {
            Box::pin(self.deactivate(&mut grain, &cx)).await;
        }
        tracing::debug!(grain = %owner, broken = served.is_err(), "deactivated");
    }

    async fn activate(&self, cx: &Context<G>) -> Result<G, CallErrorKind> {
        let hook = self.hook("on_activate", self.mailbox.cause_of_first());
        hook.ticket.start();
        let make = async {
            let mut grain = (self.directory.factory)(&self.key);
            if let Some(saved) = cx.saved() {
                let loaded = saved.load(&mut grain).await;
                loaded.map_err(|error| CallErrorKind::Activation(error.to_string()))?;
            }
            grain.activated(cx).await.map_err(CallErrorKind::Activation)?;
            cx.commit(&grain, Access::Mutable).await.map(|()| grain)
        };
        let made = turn::run(&hook.ticket, cx.turn_limit(), make).await;
        // The first message's caller hears of a failure.
        hook.ticket.finish(Ok(Box::new(())));
        made.map_err(|failure| match failure {
            CallErrorKind::Activation(_) => failure,
            _ => CallErrorKind::Activation(failure.to_string()),
        })
    }

    async fn deactivate(&self, grain: &mut G, cx: &Context<G>) {
        let last = async |_, nothing| {
            grain.deactivating(cx).await.map_err(CallErrorKind::Deactivation)?;
            cx.commit(grain, Access::Mutable).await.map(|()| nothing)
        };
        _ = turn::take(self.hook("on_deactivate", None), cx.turn_limit(), last).await;
    }

    /// A turn for a hook, so that a hook that waits for its own grain is seen as a cycle.
    fn hook(&self, name: &'static str, cause: Option<Cause>) -> Letter {
        let method = MethodInfo::own(name, Access::Mutable);
        let ticket =
            Ticket::new(self.mailbox.clone(), method, Wants::End, Origin { cause, listener: None });
        self.mailbox.note_running(ticket.clone());
        Letter::new(ticket, Box::new(()))
    }

    /// Takes turns until the grain is idle, asks to leave or is to be deleted, or the silo stops.
    async fn serve(&self, grain: &mut G, cx: &Context<G>) -> Result<(), Broken> {
        let idle = self.directory.options.idle;
        let mut idle_end = idle.map(|idle| Box::pin(sleep_until(clock::after(idle).into())));
        // A grain that asks to leave while it activates still takes the turn that woke it.
        while let Some(letter) = self.next(idle_end.as_mut()).await {
            let from_timer = letter.ticket.wants == Wants::End;
            if letter.ticket.method.is_reentrant() {
                Box::pin(interleave::run(grain, cx, &self.mailbox, letter)).await?;
            } else {
                let alone = async |method: MethodInfo, argument: Payload| {
                    let reply = grain.turn(method.index, argument, cx).await;
                    cx.commit(grain, method.access).await.map(|()| reply)
                };
                turn::take(letter, cx.turn_limit(), alone).await?;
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
}

impl<G: HostGrain> Drop for Activation<G> {
    fn drop(&mut self) {
        self.directory.evict(&self.key, &self.mailbox);
        self.mailbox.abandon();
    }
}
