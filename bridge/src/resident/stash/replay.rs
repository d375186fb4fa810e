//! Replaying the messages of [stashed](super) grains, in rounds of many grains each.
//!
//! A round is a few bulk operations from one sender, and so keeps each grain's order. No caller
//! hears its reply before the whole round is through. So callers that wait for their replies send
//! nothing new meanwhile, and their grain is stashed no longer.

use std::sync::Arc;
use std::time::Instant;

use warpgrain_kernels::runtime::cell::{self, words_for};

use super::Message;
use super::rounds::{Portion, Round};
use crate::CallErrorKind;
use crate::resident::hub::Hub;
use crate::resident::lane::{Exception, Outcomes, Port, Request};
use crate::resident::memory::home::new_sender;

/// The flags that a replay keeps.
const KEPT: u32 =
    cell::STEP | cell::ODD | cell::LAST_ROUND | cell::BY_HOST | cell::SWEPT | cell::SENDER_FLAGS;

/// What the messages of one operation share. Operations are sent in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    /// How often the rest has changed before, among the messages of the same grain.
    changes: usize,
    method: usize,
    generation: usize,
    flags: u32,
}

/// Replays messages until none is left, or the device is another.
pub(super) async fn replay(hub: Arc<Hub>, on_spare: bool) {
    let port = hub.own_port();
    loop {
        // A snapshot must find each message either stashed or in its grain's state.
        let no_snapshot = hub.pauses.transfers.read().await;
        if hub.is_on_spare() != on_spare {
            return;
        }
        match hub.stash.next_round(Instant::now()) {
            Round::Replay(portions, messages) => {
                let Some(replayed) = send(&port, &portions, &messages).await else { return };
                answer(&hub, portions, messages, replayed);
                hub.state.loosened.notify_one();
            }
            Round::RestUntil(until) => {
                drop(no_snapshot);
                tokio::time::timeout_at(until.into(), hub.stash.is_due.notified()).await.ok();
            }
            Round::End => return,
        }
    }
}

/// The outcomes of a round's operations.
struct Replayed {
    /// Each with the cells of one reply.
    operations: Vec<(Outcomes, usize)>,
    /// For each message, its operation and its place there.
    places: Vec<(usize, usize)>,
}

/// `None` if the lane has closed.
async fn send(port: &Arc<Port>, portions: &[Portion], messages: &[Message]) -> Option<Replayed> {
    let (hub, sender) = (&port.hub, new_sender());
    let release = |Portion { grain, method, forgotten, .. }: &Portion| {
        let words = [&grain.1[..], &[*forgotten]].concat();
        let request = Request::new(cell::RELEASE, *method as u32, words.len(), 0);
        port.submit_words(request.in_generation(hub.generations.current(), 0), &words)
    };
    let releases: Vec<_> = portions.iter().filter(|it| it.forgotten > 0).map(release).collect();
    for pending in releases {
        pending.await;
    }

    let (order, mut places) =
        (in_order(portions, messages, hub.pauses.is_walk_awaited()), vec![(0, 0); messages.len()]);
    let mut sent = Vec::new();
    for run in order.chunk_by(|a, b| a.0 == b.0) {
        let (Shape { method, generation, flags, .. }, first) = run[0];
        let reply = words_for(hub.program.methods[method].handler.reply.size);
        let request = Request::new(cell::REPLAY, method as u32, messages[first].words.len(), reply);
        let request = Request { sender, ..request.in_generation(generation, flags) };
        for (place, &(_, message)) in run.iter().enumerate() {
            places[message] = (sent.len(), place);
        }
        let pending = port.submit_each(request, run.len(), |place| &messages[run[place].1].words);
        sent.push((pending, request.reply_cells));
    }
    let mut operations = Vec::new();
    for (pending, reply_cells) in sent {
        operations.push((Some(pending.await).filter(|it| it.end.is_none())?, reply_cells));
    }
    Some(Replayed { operations, places })
}

/// Each message's shape and number, sorted so that each grain's keep their order. With `hurries`,
/// those that hold up a sweep or a step pass full queues.
fn in_order(portions: &[Portion], messages: &[Message], hurries: bool) -> Vec<(Shape, usize)> {
    let (mut order, mut messages) = (Vec::new(), messages.iter().enumerate());
    for portion in portions {
        let forced = if hurries && portion.holds_up_walk { cell::FORCED } else { 0 };
        let mut last: Option<Shape> = None;
        for (number, Message { method, flags, cause, .. }) in
            messages.by_ref().take(portion.messages)
        {
            let flags = flags & KEPT | forced | if last.is_none() { cell::FIRST } else { 0 };
            let changes = last.map_or(0, |last| last.changes);
            let mut shape =
                Shape { changes, method: *method, generation: cause.generation(), flags };
            shape.changes += usize::from(last.is_some_and(|last| last != shape));
            order.push((*last.insert(shape), number));
        }
    }
    order.sort_unstable();
    order
}

/// Answers the messages that have run, and puts the others back.
fn answer(hub: &Arc<Hub>, portions: Vec<Portion>, messages: Vec<Message>, replayed: Replayed) {
    let Replayed { mut operations, places } = replayed;
    let (mut messages, timeout) = (messages.into_iter().zip(places), hub.limits.call_timeout);
    let now = Instant::now();
    for mut portion in portions {
        let Portion { grain, messages: count, progressed, .. } = &mut portion;
        let (mut refused, mut expired) = (Vec::new(), 0);
        for (message, (operation, place)) in messages.by_ref().take(*count) {
            let (outcomes, cells) = &mut operations[operation];
            let exception = outcomes.exceptions.remove(&place);
            if !matches!(exception, Some(Exception::Refused)) {
                *progressed = now;
            }
            let is_one_way = message.flags & cell::ONE_WAY != 0;
            match exception {
                Some(Exception::Parts(parts, _)) => message.answer.give(hub, parts),
                Some(_) if is_one_way || now - message.since.max(*progressed) < timeout => {
                    refused.push(message);
                }
                Some(_) => {
                    message.fail(hub, CallErrorKind::Timeout(timeout));
                    expired += 1;
                }
                None if !is_one_way => {
                    let reply = outcomes.cells[place * *cells..][..*cells].as_flattened();
                    message.answer.reply(hub, grain.1.to_vec(), reply.to_vec());
                }
                None => {}
            }
        }
        hub.stash.put_back(portion, refused, expired);
    }
}
