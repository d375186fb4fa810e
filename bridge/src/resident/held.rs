//! Messages that wait on the host for a grain that cannot take its turn now.
//!
//! Once the device has handed over one message of a grain, it hands over all later ones too, and
//! counts them. A task for each such grain replays them in order, a batch at a time, until the
//! device has run or been told to forget every one. Other grains never notice.

use std::collections::{HashMap, VecDeque};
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

const MAX_BATCH: usize = 1024;
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(32);

/// A grain's type and key.
type Grain = (usize, Vec<u32>);

#[derive(Default)]
pub(super) struct Held(Mutex<Grains>);

#[derive(Default)]
struct Grains {
    /// A grain is here for as long as its task runs.
    lines: HashMap<Grain, Line>,
    total: usize,
}

#[derive(Default)]
struct Line {
    messages: VecDeque<Message>,
    /// How many were given up, and the device still counts.
    forgotten: u32,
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
        let mut grains = self.0.lock();
        if hub.closed.get().is_some() {
            return;
        }
        let has_room = grains.total < MAX_HELD;
        grains.total += usize::from(has_room);
        let lane = grains.lines.len();
        let line = grains.lines.entry(grain).or_insert_with_key(|grain| {
            hub.tasks.spawn(replay(hub.port(lane), grain.clone(), method));
            Line::default()
        });
        if has_room {
            let (words, since, cause) =
                (words.to_vec(), Instant::now(), hub.epochs.cause_in(epoch));
            line.messages.push_back(Message { method, words, flags, since, answer, cause });
        } else {
            line.forgotten += 1;
            drop(grains);
            let kind = CallErrorKind::Overloaded(Overload::Waiting);
            answer.fail(hub.error(kind, Outcome::DidNotRun, method, Some(key)));
        }
    }

    /// Takes the grain's next messages and its count of forgotten ones, or ends its line.
    fn take(&self, grain: &Grain, most: usize) -> Option<(Vec<Message>, u32)> {
        let mut grains = self.0.lock();
        let line = grains.lines.get_mut(grain)?;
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

/// Replays one grain's messages until none is left. `method` is any of its methods.
async fn replay(port: Arc<Port>, grain: Grain, method: usize) {
    let hub = &port.hub;
    let (mut size, mut pause) = (1, FIRST_PAUSE);
    while let Some((batch, forgotten)) = hub.held.take(&grain, size) {
        if forgotten > 0 {
            let words = [&grain.1[..], &[forgotten]].concat();
            let request = Request::new(cell::RELEASE, method as u32, words.len(), 0);
            port.submit_words(request.in_epoch(hub.epochs.current(), 0), &words).await;
        }
        let (mut refused, mut expired) = (Vec::new(), 0);
        let sent = send(&port, &batch);
        for (message, pending) in batch.into_iter().zip(sent) {
            let mut outcomes = pending.await;
            match outcomes.exceptions.remove(&0) {
                _ if outcomes.end.is_some() => return,
                Some(Exception::Parts(parts, _)) => message.answer.give(parts),
                Some(_) if message.since.elapsed() < hub.limits.call_timeout => {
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
        let flags = flags & (cell::STEP | cell::ODD | cell::LAST_ROUND) | first;
        let request = Request::new(cell::REPLAY, *method as u32, words.len(), reply);
        let request = request.in_epoch(cause.epoch(), flags);
        port.submit_words(
            Request { sender: *sender.get_or_insert(request.sender), ..request },
            words,
        )
    };
    batch.iter().map(send).collect()
}
