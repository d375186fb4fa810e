//! A host grain's life in memory: it is made and loaded, takes its turns, and is dropped.

use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::task::Poll;

use futures::FutureExt;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::coop;
use warpgrain_bridge::CallErrorKind;

use super::context::Context;
use super::directory::Directory;
use super::failed::Spare;
use super::grain::HostGrain;
use super::idle::Idle;
use super::lifecycle::Lifecycle;
use super::mailbox::{Accepts, Mailbox, Message};
use super::ticket::{Ticket, Wants};
use super::timer::Timers;
use super::turn::{self, Broken};
use super::{interleave, sharing};
use crate::durable::outbox::{Access, MethodInfo, Origin, RETRY_PAUSE};
use crate::host::state::Saved;
use crate::key::Key;
use crate::silo::Silo;
use crate::value::Payload;

/// The claim on one key. Dropping it fails whatever messages are left.
pub(super) struct Activation<G: HostGrain> {
    directory: Arc<Directory<G>>,
    worker: usize,
    key: G::Key,
    mailbox: Arc<Mailbox>,
    _room: OwnedSemaphorePermit,
    #[cfg(feature = "cluster")]
    seat: super::shards::Seat,
}

impl<G: HostGrain> Activation<G> {
    pub fn new(
        directory: Arc<Directory<G>>,
        worker: usize,
        key: G::Key,
        mailbox: Arc<Mailbox>,
        room: OwnedSemaphorePermit,
    ) -> Self {
        Self {
            directory,
            worker,
            key,
            mailbox,
            _room: room,
            #[cfg(feature = "cluster")]
            seat: Default::default(),
        }
    }

    /// Serves the key until its grain has been dropped and no message waits for another.
    ///
    /// An idle grain keeps this future, so all that it awaits but its next message is boxed.
    #[cfg_attr(not(feature = "cluster"), expect(unused_mut))]
    #[expect(clippy::manual_async_fn, reason = "an `async fn` keeps its arguments twice")]
    pub fn live(mut self, silo: Silo) -> impl Future<Output = ()> {
        async move {
            #[cfg(feature = "cluster")]
            match super::shards::Seat::of::<G>(silo.hosts(), &self.key, &self.mailbox) {
                Some(seat) => self.seat = seat,
                None => return,
            }
            while !self.directory.retire(self.worker, &self.key) {
                #[cfg(feature = "cluster")]
                if !poll_fn(|_| self.mailbox.poll_may_activate()).await {
                    continue;
                } else if !self.seat.holds().await {
                    return;
                }
                let Some(ref cx) = self.context(&silo) else { return };
                let replaced = self
                    .mailbox
                    .try_next(Accepts::Replacement)
                    .map(|it| Box::pin(self.replace(it, cx)));
                if let Some(replaced) = replaced {
                    replaced.await;
                // Turns and hooks catch their own panics; this is for the grain's `Drop`.
                } else if AssertUnwindSafe(self.run(cx)).catch_unwind().await.is_err() {
                    let (what, kind) =
                        ("a grain's `Drop` panicked", CallErrorKind::Panicked(String::new()));
                    self.mailbox.site.warn(what, &kind, &self.mailbox.owner);
                }
                coop::consume_budget().await;
            }
        }
    }

    /// None for a durable grain after a shutdown has let go of the store.
    fn context(&self, silo: &Silo) -> Option<Context<G>> {
        let (hosts, time) = (silo.hosts(), &self.mailbox.site.time);
        let saved = match self.directory.durable.clone() {
            Some(it) => {
                let store = hosts.store()?;
                #[cfg(feature = "cluster")]
                let store = self.seat.store().unwrap_or(store);
                Some(Saved::new(store, self.mailbox.site.clone(), it, &self.key.encode()))
            }
            None => None,
        };
        let idle = self.directory.options.idle.map(|limit| Idle::new(limit, time));
        let lifecycle = Lifecycle::new(Timers::new(self.mailbox.clone()), saved, idle);
        Some(Context::new(silo.same_sender(), self.key.clone(), lifecycle))
    }

    async fn replace(&self, message: Message, cx: &Context<G>) {
        #[cfg(feature = "cluster")]
        drop(self.seat.unpack());
        _ = turn::take(message, cx.turn_limit(), async |_, argument| cx.replace(argument).await)
            .await;
    }

    async fn run(&self, cx: &Context<G>) {
        let Some(mut grain) = Box::pin(self.begin(cx)).await else { return };
        loop {
            // A grain that asks to leave while it activates still takes the turn that woke it.
            let next = poll_fn(|task| self.poll_next(cx, task)).await;
            if !Box::pin(self.serve(&mut grain, cx, next)).await {
                return;
            }
        }
    }

    async fn begin(&self, cx: &Context<G>) -> Option<G> {
        let Mailbox { owner, site, .. } = &*self.mailbox;
        match self.activate(cx).await {
            Ok(grain) => {
                tracing::debug!(grain = %owner, "activated");
                Some(grain)
            }
            Err(failure) => {
                site.warn("an activation failed", &failure, format_args!("{owner}: {failure}"));
                cx.lifecycle.timers.cancel_all();
                self.fail_first(cx, failure).await;
                None
            }
        }
    }

    /// After the last turn. Returns whether the grain stays after all.
    async fn end(&self, grain: &mut G, cx: &Context<G>, served: Result<(), Broken>) -> bool {
        #[cfg(feature = "cluster")]
        let served = if self.seat.holds().await { served } else { Err(Broken) };
        #[cfg(feature = "cluster")]
        if served.is_ok() && !cx.lifecycle.is_leaving() {
            // Its shard may move before the hook has ended.
            self.seat.pack(grain);
            if self.seat.keeps_shard() {
                return true;
            }
        }
        cx.lifecycle.timers.cancel_all();
        if served.is_ok() && !cx.lifecycle.is_abandoned() {
            self.deactivate(grain, cx).await;
            #[cfg(feature = "cluster")]
            if !cx.lifecycle.is_leaving() {
                self.seat.pack(grain);
            }
        }
        cx.lifecycle.until_sure().await;
        tracing::debug!(grain = %self.mailbox.owner, broken = served.is_err(), "deactivated");
        false
    }

    /// Gives the first message the failure of an activation. A one-way message outwaits the store.
    async fn fail_first(&self, cx: &Context<G>, failure: CallErrorKind) {
        cx.lifecycle.until_sure().await;
        let Some(first) = self.mailbox.try_next(Accepts::Any) else { return };
        let is_passing = cx.lifecycle.saved.as_ref().is_some_and(|saved| saved.has_store_failed());
        match first.argument().and_then(|argument| Spare::of(&first.ticket, argument)) {
            Some(_) if is_passing && !self.mailbox.is_closed() => {
                self.mailbox.put_first(first);
                return tokio::time::sleep(RETRY_PAUSE).await;
            }
            Some(spare) if !is_passing => spare.bury(&first.ticket, &failure).await,
            _ => {}
        }
        first.ticket.refuse(failure);
    }

    async fn activate(&self, cx: &Context<G>) -> Result<G, CallErrorKind> {
        let hook = self.hook("on_activate", self.mailbox.origin_of_first());
        hook.ticket.start();
        let make = async {
            let mut grain = (self.directory.factory)(&self.key);
            #[cfg(feature = "cluster")]
            if let Some(moved) = self.seat.unpack().and_then(|it| it.downcast().ok()) {
                grain = *moved;
            }
            if let Some(saved) = &cx.lifecycle.saved {
                let loaded = saved.load(&mut grain).await;
                loaded.map_err(|error| CallErrorKind::Activation(error.to_string()))?;
            }
            cx.turn_starts();
            grain.activated(cx).await.map_err(CallErrorKind::Activation)?;
            cx.turn_ends(&grain, Access::Mutable).await.map(|()| grain)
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
            cx.turn_starts();
            grain.deactivating(cx).await.map_err(CallErrorKind::Deactivation)?;
            cx.turn_ends(grain, Access::Mutable).await.map(|()| nothing)
        };
        _ = turn::take(self.hook("on_deactivate", Origin::default()), cx.turn_limit(), last).await;
    }

    /// A turn for a hook, so that a hook that waits for its own grain is seen as a cycle.
    fn hook(&self, name: &'static str, origin: Origin) -> Message {
        let method = MethodInfo::own(name, Access::Mutable);
        let ticket = Ticket::new(self.mailbox.clone(), method, Wants::End, origin);
        self.mailbox.note_running(ticket.clone());
        Message::new(ticket, Box::new(()))
    }

    /// Takes a message's turn, or without one, ends the grain's life. Returns whether the grain stays.
    async fn serve(&self, grain: &mut G, cx: &Context<G>, next: Option<Message>) -> bool {
        let mut served = Ok(());
        if let Some(message) = next {
            served = self.take(grain, cx, message).await;
            if served.is_ok() && !cx.lifecycle.is_leaving() {
                coop::consume_budget().await;
                return true;
            }
        }
        Box::pin(self.end(grain, cx, served)).await
    }

    async fn take(&self, grain: &mut G, cx: &Context<G>, message: Message) -> Result<(), Broken> {
        #[cfg(feature = "cluster")]
        if !self.seat.holds().await {
            return Err(Broken);
        }
        if message.ticket.method.is_reentrant() {
            return Box::pin(interleave::run(grain, cx, &self.mailbox, message)).await;
        } else if cx.lifecycle.saved.is_some() && sharing::can_share(&message.ticket) {
            return Box::pin(sharing::run(grain, cx, &self.directory.callers, message)).await;
        }
        let alone = async |method: MethodInfo, argument: Payload| {
            if method.access == Access::Replace {
                return Box::pin(cx.replace(argument)).await;
            }
            cx.turn_starts();
            let reply = if method.access == Access::Lend {
                Box::pin(cx.lend(grain, argument)).await.map(|()| Box::new(()))?
            } else if let Some(id) = cx.call_id() {
                let turn = async |grain: &mut &mut G, argument| {
                    grain.turn(method.index, argument, cx).await
                };
                let commits = async |grain: &mut G| cx.turn_ends(grain, method.access).await;
                return Box::pin(cx.once(id, (method, argument), &mut *grain, turn, commits)).await;
            } else {
                grain.turn(method.index, argument, cx).await
            };
            cx.turn_ends(grain, method.access).await.map(|()| reply)
        };
        turn::take(message, cx.turn_limit(), alone).await
    }

    /// None once the grain is idle, its shard moves, or the silo stops.
    fn poll_next(
        &self,
        cx: &Context<G>,
        task: &mut std::task::Context<'_>,
    ) -> Poll<Option<Message>> {
        match (self.mailbox.poll_next(Accepts::Any), &cx.lifecycle.idle) {
            (Poll::Pending, Some(idle)) => idle.poll(task).map(|()| None),
            (next, _) => next,
        }
    }
}

impl<G: HostGrain> Drop for Activation<G> {
    fn drop(&mut self) {
        self.directory.evict(self.worker, &self.key, &self.mailbox);
        self.mailbox.abandon();
    }
}
