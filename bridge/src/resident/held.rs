//! Messages that wait on the host for a grain that cannot take its turn now.
//!
//! Once the device has handed over one message of a grain, it hands over all later ones too, and
//! counts them. A task for each such grain replays them in order, a batch at a time, until the
//! device has run or been told to forget every one. Other grains never notice.
//!
//! Messages for a grain that is not on the device wait here too. The pager brings the grain, held
//! by as many messages, and the replay goes as for any other.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warpgrain_kernels::runtime::cell::{self, words_for};

use super::event::Answer;
use super::hub::Hub;
use super::lane::{Exception, Pending, Port, Request};
use super::limits::MAX_HELD;
use super::settle::Cause;
use crate::{CallErrorKind, Outcome, Overload};

const FIRST_BATCH: usize = 16;
const MAX_BATCH: usize = 1024;
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(32);

/// A grain's type and key.
type Grain = (usize, Vec<u32>);

#[derive(Default)]
pub(super) struct Held(Mutex<Grains>);

#[derive(Default)]
struct Grains {
    lines: HashMap<Grain, Line>,
    total: usize,
    /// The grains that are to be brought, by type and arrival.
    absent: BTreeMap<(usize, u64), Vec<u32>>,
    arrivals: u64,
}

#[derive(Default)]
struct Line {
    messages: VecDeque<Message>,
    /// How many were given up, and the device still counts.
    forgotten: u32,
    /// Its place among the absent, if it is one of them.
    arrival: Option<u64>,
    has_task: bool,
}

struct Message {
    method: usize,
    words: Vec<u32>,
    flags: u32,
    since: Instant,
    answer: Answer,
    cause: Cause,
}

impl Held {
    pub(super) fn hold(
        &self,
        hub: &Arc<Hub>,
        method: usize,
        words: &[u32],
        epoch: usize,
        flags: u32,
        answer: Answer,
    ) {
        let key = &words[..hub.program.grain_of(method).key_words];
        let grain = (hub.program.methods[method].grain, key.to_vec());
        let mut guard = self.0.lock();
        let (grains, is_absent) = (&mut *guard, flags & cell::ABSENT != 0);
        if hub.failure().is_some() {
            return;
        }
        let has_room = grains.total < MAX_HELD;
        if has_room || !is_absent {
            let line = grains.lines.entry(grain.clone()).or_default();
            if !is_absent {
                line.start(hub, grain, method);
            } else if line.arrival.is_none() {
                grains.arrivals += 1;
                line.arrival = Some(grains.arrivals);
                grains.absent.insert((grain.0, grains.arrivals), grain.1);
                hub.state.wanted.notify_one();
            }
            if has_room {
                let (words, since, cause) =
                    (words.to_vec(), Instant::now(), hub.epochs.cause_in(epoch));
                line.messages.push_back(Message { method, words, flags, since, answer, cause });
                grains.total += 1;
                return;
            }
            line.forgotten += 1;
        }
        drop(guard);
        let kind = CallErrorKind::Overloaded(Overload::Waiting);
        answer.fail(hub.error(kind, Outcome::DidNotRun, method, Some(key)));
    }

    /// The keys of the absent grains of a type that have waited longest.
    pub(super) fn absent(&self, grain: usize, most: usize) -> Vec<Vec<u32>> {
        let grains = self.0.lock();
        grains
            .absent
            .range((grain, 0)..(grain + 1, 0))
            .take(most)
            .map(|(_, key)| key.clone())
            .collect()
    }

    pub(super) fn has_absent(&self, grain: usize) -> bool {
        !self.absent(grain, 1).is_empty()
    }

    /// Notes that an absent grain is being brought, and returns how many messages hold it.
    pub(super) fn bring(&self, hub: &Arc<Hub>, grain: usize, key: &[u32]) -> u32 {
        let (grains, grain) = (&mut *self.0.lock(), (grain, key.to_vec()));
        let Some(line) = grains.lines.get_mut(&grain) else { return 0 };
        grains.absent.remove(&(grain.0, line.arrival.take().unwrap_or(0)));
        line.start(hub, grain, line.messages.front().map_or(0, |message| message.method));
        line.messages.len() as u32
    }

    /// Fails the messages of an absent grain that cannot be brought.
    pub(super) fn refuse(&self, hub: &Hub, grain: usize, key: &[u32], kind: &CallErrorKind) {
        let mut guard = self.0.lock();
        let (grains, grain) = (&mut *guard, (grain, key.to_vec()));
        let Some(line) = grains.lines.get_mut(&grain) else { return };
        grains.absent.remove(&(grain.0, line.arrival.take().unwrap_or(0)));
        let messages = std::mem::take(&mut line.messages);
        grains.total -= messages.len();
        if !line.has_task {
            grains.lines.remove(&grain);
        }
        drop(guard);
        for Message { method, answer, .. } in messages {
            answer.fail(hub.error(kind.clone(), Outcome::DidNotRun, method, Some(key)));
        }
    }

    /// Shows the method and words of each message that a grain sent, in order for each receiver.
    pub(super) fn show_from_grains(&self, mut show: impl FnMut(usize, &[u32])) {
        for message in self.0.lock().lines.values().flat_map(|line| &line.messages) {
            if !message.answer.has_caller() || message.flags & cell::RELAYED != 0 {
                show(message.method, &message.words);
            }
        }
    }

    pub(super) fn count(&self) -> usize {
        self.0.lock().total
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().lines.is_empty()
    }

    /// Takes the grain's next messages and its count of forgotten ones, or ends its task.
    fn take(&self, grain: &Grain, most: usize) -> Option<(Vec<Message>, u32)> {
        let mut grains = self.0.lock();
        let line = grains.lines.get_mut(grain)?;
        if line.arrival.is_some() {
            line.has_task = false;
            return None;
        }
        if line.messages.is_empty() && line.forgotten == 0 {
            grains.lines.remove(grain);
            return None;
        }
        let batch: Vec<_> = line.messages.drain(..most.min(line.messages.len())).collect();
        let forgotten = std::mem::take(&mut line.forgotten);
        grains.total -= batch.len();
        Some((batch, forgotten))
    }

    fn put_back(&self, grain: &Grain, messages: Vec<Message>, forgotten: u32) {
        let grains = &mut *self.0.lock();
        if let Some(line) = grains.lines.get_mut(grain) {
            grains.total += messages.len();
            line.forgotten += forgotten;
            messages.into_iter().rev().for_each(|message| line.messages.push_front(message));
        }
    }

    pub(super) fn clear(&self) {
        let grains = std::mem::take(&mut *self.0.lock());
        drop(grains);
    }
}

impl Line {
    /// `method` is any of the grain's.
    fn start(&mut self, hub: &Arc<Hub>, grain: Grain, method: usize) {
        if !std::mem::replace(&mut self.has_task, true) {
            let lane = grain.1.first().copied().unwrap_or(0) as usize;
            hub.tasks.spawn(replay(hub.port(lane), grain, method, hub.is_on_spare()));
        }
    }
}

/// Replays one grain's messages until none is left, or the device is another.
async fn replay(port: Arc<Port>, grain: Grain, method: usize, on_spare: bool) {
    let hub = &port.hub;
    let (mut size, mut pause) = (FIRST_BATCH, FIRST_PAUSE);
    // Messages are given up only while none runs, however long those before them took.
    let mut progressed = Instant::now();
    loop {
        // A cut must find each message either here or in its grain's state.
        let uncut = hub.cuts.read().await;
        let taken = (hub.is_on_spare() == on_spare).then(|| hub.held.take(&grain, size));
        let Some((batch, forgotten)) = taken.flatten() else { return };
        if forgotten > 0 {
            let words = [&grain.1[..], &[forgotten]].concat();
            let request = Request::new(cell::RELEASE, method as u32, words.len(), 0);
            port.submit_words(request.in_epoch(hub.epochs.current(), 0), &words).await;
        }
        let (mut refused, mut expired) = (Vec::new(), 0);
        let sent = send(&port, &batch);
        for (message, pending) in batch.into_iter().zip(sent) {
            let mut outcomes = pending.await;
            let exception = outcomes.exceptions.remove(&0);
            if !matches!(exception, Some(Exception::Refused)) {
                progressed = Instant::now();
            }
            match exception {
                _ if outcomes.end.is_some() => return,
                Some(Exception::Parts(parts, _)) => message.answer.give(parts),
                Some(_) if message.since.max(progressed).elapsed() < hub.limits.call_timeout => {
                    refused.push(message)
                }
                Some(_) => {
                    let kind = CallErrorKind::Timeout(hub.limits.call_timeout);
                    let error = hub.error(kind, Outcome::DidNotRun, message.method, Some(&grain.1));
                    message.answer.fail(error);
                    expired += 1;
                }
                None if message.answer.has_caller() => {
                    message.answer.reply(grain.1.clone(), outcomes.cells.as_flattened().to_vec());
                }
                None => {}
            }
        }
        let waits = !refused.is_empty();
        hub.held.put_back(&grain, refused, expired);
        drop(uncut);
        if waits {
            tokio::time::sleep(pause).await;
            (size, pause) = (1, LONGEST_PAUSE.min(2 * pause));
        } else {
            (size, pause) = (MAX_BATCH.min(4 * size), FIRST_PAUSE);
        }
    }
}

fn send(port: &Arc<Port>, batch: &[Message]) -> Vec<Pending> {
    let mut sender = None;
    let send = |message: &Message| {
        let Message { method, words, flags, cause, .. } = message;
        let reply = words_for(port.hub.program.methods[*method].handler.reply.size);
        let first = if sender.is_none() { cell::FIRST } else { 0 };
        let flags = flags & (cell::STEP | cell::ODD | cell::LAST_ROUND | cell::BY_HOST) | first;
        let request = Request::new(cell::REPLAY, *method as u32, words.len(), reply);
        let request = request.in_epoch(cause.epoch(), flags);
        port.submit_words(
            Request { sender: *sender.get_or_insert(request.sender), ..request },
            words,
        )
    };
    batch.iter().map(send).collect()
}
