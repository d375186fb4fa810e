//! Reentrant turns, side by side.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::task::{Poll, ready};
use std::time::Instant;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::task::coop;
use tokio::time::sleep_until;
use warpgrain_bridge::CallErrorKind;

use super::context::Context;
use super::grain::HostGrain;
use super::mailbox::{Accepts, Mailbox, Message};
use super::turn::{self, Broken};
use super::waking;
use crate::limits::{CROWDED_GRAIN, GATHERING};
use crate::time;

/// Runs `first` and the reentrant messages that follow it, starting them in order, until none is
/// running.
///
/// After a panic the others get the silo's timeout to finish, and no more: they may be waiting for
/// something that the failed turn was to do.
pub(super) async fn run<G: HostGrain>(
    grain: &G,
    cx: &Context<G>,
    mailbox: &Mailbox,
    first: Message,
) -> Result<(), Broken> {
    let settings = &cx.silo().hosts().settings;
    let take = |message| {
        turn::take(message, settings.turn_limit, async |method, argument| {
            cx.turn_starts();
            if let Some(id) = cx.call_id() {
                let turn = async |grain: &mut &G, argument| {
                    grain.reentrant_turn(method.index, argument, cx).await
                };
                let commits = async |grain| cx.turn_ends(grain, method.access).await;
                return Box::pin(cx.once(id, (method, argument), grain, turn, commits)).await;
            }
            let reply = grain.reentrant_turn(method.index, argument, cx).await;
            cx.turn_ends(grain, method.access).await.map(|()| reply)
        })
    };
    let mut turns = FuturesUnordered::from_iter([take(first)]);
    let (mut broken, mut taken) = (None, VecDeque::new());
    poll_fn(|task| {
        let mut together = None;
        loop {
            let Poll::Ready(progress) = coop::poll_proceed(task) else {
                // A handoff finds only what is in the mailbox.
                taken.drain(..).rev().for_each(|message| mailbox.put_first(message));
                return Poll::Pending;
            };
            match turns.poll_next_unpin(task) {
                Poll::Ready(None) if taken.is_empty() => return Poll::Ready(()),
                Poll::Ready(Some(Ok(()))) => {
                    // Where many turns end at once, their callers are woken together.
                    together.take_if(|(_, since): &mut (_, Instant)| since.elapsed() > GATHERING);
                    if turns.len() >= CROWDED_GRAIN && together.is_none() {
                        together = Some((waking::together(&mailbox.site.clock), Instant::now()));
                    }
                }
                Poll::Ready(Some(Err(Broken))) => {
                    let end = time::after(settings.timeout).into();
                    broken.get_or_insert_with(|| Box::pin(sleep_until(end)));
                }
                Poll::Pending | Poll::Ready(None) => {
                    together = None;
                    let room = settings.interleaved.saturating_sub(turns.len());
                    let open = room > 0 && broken.is_none() && !cx.lifecycle.is_leaving();
                    if !open {
                        taken.drain(..).rev().for_each(|message| mailbox.put_first(message));
                        if turns.is_empty() {
                            continue;
                        }
                    } else if taken.is_empty() && turns.len() >= CROWDED_GRAIN {
                        mailbox.take_reentrant(room.min(CROWDED_GRAIN), &mut taken);
                    }
                    if broken.as_mut().is_some_and(|end| end.as_mut().poll(task).is_ready()) {
                        return Poll::Ready(());
                    }
                    let accepts = if open { Accepts::Reentrant } else { Accepts::Ticks };
                    let next = match taken.pop_front() {
                        None => ready!(mailbox.poll_next(accepts)),
                        next => next,
                    };
                    turns.extend(next.map(take));
                }
            }
            progress.made_progress();
        }
    })
    .await;
    if broken.is_none() {
        return Ok(());
    }
    mailbox.fail_running(CallErrorKind::Abandoned(settings.timeout));
    Err(Broken)
}
