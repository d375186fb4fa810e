//! Replaying the messages of [stashed](super) grains, in rounds of many grains each.
//!
//! A round is a few bulk operations from one sender, and so keeps each grain's order. No caller
//! hears its reply before the whole round is through. So callers that wait for their replies send
//! nothing new meanwhile, and their grain is stashed no longer.

use std::sync::Arc;
use std::time::Instant;

use warpgrain_kernels::runtime::cell::{self, words_for};

use super::rounds::{Next, Portion, Round, Taken};
use super::{Grains, Message, Stash};
use crate::CallErrorKind;
use crate::resident::hub::Hub;
use crate::resident::lane::{Exception, Outcomes, Request};
use crate::resident::memory::home::new_sender;
use crate::resident::memory::words;
use crate::resident::port::Port;

/// The flags that a replay keeps.
const KEPT: u32 = cell::STEP
    | cell::ODD
    | cell::LAST_ROUND
    | cell::BY_HOST
    | cell::SWEPT
    | cell::GATHER
    | cell::SENDER_FLAGS;

/// What the messages of one operation share. Operations are sent in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Shape {
    /// How often the rest has changed before, among the messages that this one follows.
    changes: usize,
    method: usize,
    generation: usize,
    flags: u32,
}

impl Stash {
    /// Sees to it that the lines which are due get a round.
    pub(super) fn replay_due(&self, hub: &Arc<Hub>, grains: &mut Grains) {
        if grains.due.is_empty() {
        } else if std::mem::replace(&mut grains.has_task, true) {
            self.is_due.notify_one();
        } else {
            hub.tasks.spawn(replay(hub.clone(), hub.engines.is_on_spare()));
        }
    }
}

/// Replays messages until none is left, or the device is another.
pub(super) async fn replay(hub: Arc<Hub>, on_spare: bool) {
    let port = hub.own_port();
    loop {
        // A snapshot must find each message either stashed or in its grain's state.
        let no_snapshot = hub.pauses.transfers.read().await;
        if hub.engines.is_on_spare() != on_spare {
            return;
        }
        match hub.stash.next_round(&hub, Instant::now()) {
            Next::Replay(round) => {
                let Some(replayed) = send(&port, &round).await else { return };
                answer(&hub, round, replayed);
                hub.state.loosened.notify_one();
            }
            Next::RestUntil(until) => {
                drop(no_snapshot);
                tokio::time::timeout_at(until.into(), hub.stash.is_due.notified()).await.ok();
            }
            Next::End => return,
        }
    }
}

/// The outcomes of a round's operations.
struct Replayed {
    operations: Vec<Outcomes>,
    /// For each message, its operation and its place there.
    places: Vec<(usize, usize)>,
}

/// `None` if the lane has closed.
async fn send(port: &Arc<Port>, round: &Round) -> Option<Replayed> {
    let (hub, sender, Round { portions, messages }) = (&port.hub, new_sender(), round);
    let mut releases = Vec::from_iter(portions.iter().filter(|it| it.release.is_some()));
    releases.sort_unstable_by_key(|portion| portion.grain.0);
    let release = |run: &[&Portion]| {
        let (grain, key_words) = (run[0].grain.0, run[0].grain.1.len());
        let request = Request::new(cell::RELEASE, grain as u32, key_words + 1, 0);
        let request = Request { sender, ..request.in_generation(hub.generations.current(), 0) };
        port.submit(request, run.len(), |at, room| {
            let count = run[at].release.expect("it has one").to_le_bytes();
            words::join((bytemuck::cast_slice(&run[at].grain.1), &count), key_words, room);
        })
    };
    let releases = Vec::from_iter(releases.chunk_by(|a, b| a.grain.0 == b.grain.0).map(release));

    let (order, mut places) =
        (in_order(round, hub.pauses.is_walk_awaited()), vec![(0, 0); messages.len()]);
    let mut sent = Vec::new();
    for run in order.chunk_by(|a, b| a.0 == b.0) {
        let (Shape { method, generation, flags, .. }, first) = run[0];
        let reply = words_for(hub.program.methods[method].handler.reply.size);
        let request =
            Request::new(cell::REPLAY, method as u32, messages[first].0.words.len(), reply);
        let request = Request { sender, ..request.in_generation(generation, flags) };
        for (place, &(_, message)) in run.iter().enumerate() {
            places[message] = (sent.len(), place);
        }
        let pending = port.submit_each(request, run.len(), |place| &messages[run[place].1].0.words);
        sent.push(pending);
    }
    for pending in releases {
        Some(pending.await).filter(|it| it.end.is_none())?;
    }
    let mut operations = Vec::new();
    for pending in sent {
        operations.push(Some(pending.await).filter(|it| it.end.is_none())?);
    }
    Some(Replayed { operations, places })
}

/// Each message's shape and number, sorted so that each grain's keep their order. With `hurries`,
/// those that hold up a sweep or a step pass full queues.
fn in_order(Round { portions, messages }: &Round, hurries: bool) -> Vec<(Shape, usize)> {
    let (mut order, mut last) = (Vec::new(), vec![None::<Shape>; portions.len()]);
    for (number, Taken(Message { method, flags, cause, .. }, own)) in messages.iter().enumerate() {
        let is_forced = hurries && own.iter().any(|&place| portions[place].holds_up_walk);
        let flags = flags & KEPT | if is_forced { cell::FORCED } else { 0 };
        let shape = Shape { changes: 0, method: *method, generation: cause.generation(), flags };
        let after = |last: Shape| last.changes + usize::from(Shape { changes: 0, ..last } != shape);
        let changes = own.iter().filter_map(|&place| last[place]).map(after).fold(0, usize::max);
        own.iter().for_each(|&place| last[place] = Some(Shape { changes, ..shape }));
        order.push((Shape { changes, ..shape }, number));
    }
    order.sort_unstable();
    order
}

/// Answers the messages that have run, and puts the others back.
fn answer(hub: &Arc<Hub>, Round { mut portions, messages }: Round, replayed: Replayed) {
    let Replayed { mut operations, places } = replayed;
    let (mut refused, timeout, now) = (Vec::new(), hub.plan.limits.call_timeout, Instant::now());
    for (Taken(message, own), (operation, place)) in messages.into_iter().zip(places) {
        let outcomes = &mut operations[operation];
        let exception = outcomes.exceptions.remove(&place);
        let (is_refused, mut since) =
            (matches!(exception, Some(Exception::Refused)), message.since);
        for &place in &own {
            let portion = &mut portions[place];
            portion.was_refused |= is_refused;
            portion.progressed = if is_refused { portion.progressed } else { now };
            since = since.max(portion.progressed);
        }
        let is_one_way = message.flags & cell::ONE_WAY != 0;
        match exception {
            Some(Exception::Parts(parts, _)) => message.answer.give(&hub.failures, parts),
            Some(_) if is_one_way || now - since < timeout => refused.push(Taken(message, own)),
            Some(_) => {
                message.fail(hub, CallErrorKind::Timeout(timeout));
                own.iter().for_each(|&place| portions[place].expired += 1);
            }
            None if !is_one_way => {
                let reply = outcomes.reply(place);
                message.answer.reply(
                    &hub.failures,
                    portions[own[0]].grain.1.to_vec(),
                    reply.to_vec(),
                );
            }
            None => {}
        }
    }
    hub.stash.put_back(&hub.program, portions, refused);
}
