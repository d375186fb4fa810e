//! A durable grain's queued turns, which share one commit.
//!
//! A turn that has ended leaves its state and its messages to a `group`, and the next one starts at
//! once. All their replies and messages wait for the group's commit. A turn that *follows* others sees
//! their unstored state, so it must not show that to anyone:
//!
//! 1. Only a method that `#[grain]` has found to wait for nothing may follow.
//! 2. Such a method can still send a call that it does not await, so `earlier` stores the group first.
//! 3. If it waits after all, the group is stored before it is polled again.
//!
//! After 2 or 3, that method never follows again.

mod earlier;
mod group;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

pub(super) use earlier::store_earlier_turns;
use group::Group;
use tokio::task::coop;
use warpgrain_bridge::CallErrorKind;

use super::context::Context;
use super::failed::{Failed, Spare};
use super::grain::HostGrain;
use super::mailbox::Message;
use super::ticket::{Ticket, Wants};
use super::turn::{self, Broken};
use crate::durable::outbox::{Access, MethodInfo, Rider};
use crate::limits::CROWDED_MAILBOX;
use crate::transactions::ids;
use crate::value::Payload;

/// The methods of one type that have been seen to call or to wait. Every 64th shares a bit.
#[derive(Default)]
pub(super) struct Callers(AtomicU64);

impl Callers {
    fn add(&self, method: MethodInfo) {
        self.0.fetch_or(1 << (method.index % 64), Relaxed);
    }

    fn has(&self, method: MethodInfo) -> bool {
        self.0.load(Relaxed) >> (method.index % 64) & 1 == 1
    }
}

/// Whether the turn of a durable grain's message can be in a group. Filters see a turn through to its
/// commit, an id is looked up in the store, and a tick's commit has conditions of its own.
pub(super) fn can_share(ticket: &Ticket) -> bool {
    matches!(ticket.method.access, Access::Mutable | Access::Shared)
        && ticket.wants != Wants::End
        && !ticket.outgoing.runs_alone()
        && !(ticket.filtered && ticket.mailbox.site.filters.is_some())
        && ticket.with_origin(|origin| {
            origin.request.get(ids::IN_REQUEST).is_none()
                && !matches!(origin.rider.as_deref(), Some(Rider::Tick(..)))
        })
}

/// Takes the turn of `message`, and of those that can follow it, and ends their tickets.
pub(super) async fn run<G: HostGrain>(
    grain: &mut G,
    cx: &Context<G>,
    callers: &Callers,
    mut message: Message,
) -> Result<(), Broken> {
    let Some(mut argument) = message.open() else { return Ok(()) };
    let first = message.ticket.clone();
    let mut group = Group::new(cx);
    let mut has_one_way = false;
    cx.lifecycle.wakes();
    let failed = 'turns: loop {
        let spare = Spare::of(&message.ticket, &argument);
        has_one_way |= message.ticket.is_one_way();
        let result;
        (group, result) = take(grain, cx, (group, callers), &message, argument).await;
        match result {
            Ok(reply) => group.keep(message, spare, reply),
            Err(failure) => break Some(Failed { message, spare, failure }),
        }
        // A call fails with its group, while a one-way message runs again. So a call takes that risk
        // only where it saves many commits, and never with a message whose commit has failed before.
        let follows = |next: &Ticket, waiting: usize| {
            !next.method.may_wait
                && !callers.has(next.method)
                && next.outgoing.is_retry() == first.outgoing.is_retry()
                && (next.is_one_way() || !has_one_way || waiting >= CROWDED_MAILBOX)
                && can_share(next)
        };
        (argument, message) = loop {
            if cx.lifecycle.is_leaving() || !group.takes_more() {
                break 'turns None;
            }
            coop::consume_budget().await;
            let Some(mut next) = first.mailbox.next_if(follows) else { break 'turns None };
            if let Some(argument) = next.open() {
                break (argument, next);
            }
        };
    };
    group.store().await;
    if failed.is_none() && !group.has_failed() {
        cx.rests(true);
    }
    group.end(&cx.lifecycle, failed).await
}

/// Runs one turn. Its change and its messages are then the group's, unless it has stored them itself.
async fn take<G: HostGrain>(
    grain: &mut G,
    cx: &Context<G>,
    (group, callers): (Box<Group<G>>, &Callers),
    Message { ticket, .. }: &Message,
    argument: Payload,
) -> (Box<Group<G>>, Result<Payload, CallErrorKind>) {
    let (method, limit, follows) = (ticket.method, cx.turn_limit(), !group.is_empty());
    ticket.outgoing.begin();
    let (mut group, reply) = {
        let turn = async { Ok(grain.turn(method.index, argument, cx).await) };
        let mut turn = pin!(turn::run(ticket, limit, turn));
        if follows {
            let mut lent = Some(group);
            let (mut group, polled) = poll_fn(|task| {
                let group = lent.take().expect("this is polled once");
                Poll::Ready(earlier::lend(group, || turn.as_mut().poll(task)))
            })
            .await;
            if polled.is_pending() {
                group.store_and_answer().await;
            }
            if group.is_empty() || group.has_failed() {
                callers.add(method);
            }
            match polled {
                _ if group.has_failed() => (group, Err(group::after_failure())),
                Poll::Ready(reply) => (group, reply),
                Poll::Pending => (group, turn.await),
            }
        } else {
            (group, turn.await)
        }
    };
    let ended = async {
        let reply = reply?;
        if cx.lifecycle.keeps_record() && ticket.outgoing.can_wait() {
            turn::run(ticket, limit, group.add(ticket, grain)).await?;
            return Ok(reply);
        }
        group.store_and_answer().await;
        if group.has_failed() {
            return Err(group::after_failure());
        }
        turn::run(ticket, limit, cx.store_turn(grain, method.access)).await.map(|()| reply)
    };
    let result = ended.await;
    (group, result)
}
