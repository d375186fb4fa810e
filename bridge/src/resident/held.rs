//! Messages that wait on the host for a grain that cannot take its turn now.
//!
//! Once the device has handed over one message of a grain, it hands over all later ones too, and
//! counts them. They are [replayed](super::replay) in order, a batch at a time, until the device
//! has run or been told to forget every one. Other grains never notice.
//!
//! Messages for a grain that is not on the device wait here too. The pager brings the grain, held
//! by as many messages, and the replay goes as for any other.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::Notify;
use warpgrain_kernels::runtime::cell::{self, CELL_WORDS};

use super::event::Answer;
use super::hub::Hub;
use super::limits::MAX_HELD;
use super::replay::replay;
use super::settle::Cause;
use crate::{CallErrorKind, Outcome, Overload};

const FIRST_BATCH: usize = 16;
/// About the most messages of one round, for all of which a cut may have to wait.
const ROUND: usize = 16 * 1024;
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(32);

/// A grain's type and key.
type Grain = (usize, SmallVec<[u32; 4]>);

#[derive(Default)]
pub(super) struct Held {
    grains: Mutex<Grains>,
    /// Wakes the replay while all its grains rest.
    pub is_due: Notify,
}

#[derive(Default)]
struct Grains {
    lines: HashMap<Grain, Line>,
    total: usize,
    /// Room beyond the limit, for the messages of a stored cut.
    extra: usize,
    /// The grains that are to be brought, by type and arrival.
    absent: BTreeMap<(usize, u64), Vec<u32>>,
    arrivals: u64,
    /// Those for the next rounds, and those that were refused and rest until some time.
    due: VecDeque<Grain>,
    resting: BinaryHeap<Reverse<(Instant, Grain)>>,
    has_task: bool,
}

#[derive(Default)]
struct Line {
    messages: VecDeque<Message>,
    /// How many were given up, and the device still counts.
    forgotten: u32,
    /// Its place among the absent, if it is one of them.
    arrival: Option<u64>,
    /// Set while the grain is due, rests, or is in a round.
    pace: Option<Pace>,
}

#[derive(Clone, Copy)]
struct Pace {
    /// Any of the grain's methods.
    method: usize,
    batch: usize,
    pause: Duration,
    progressed: Instant,
}

pub(super) struct Message {
    pub method: usize,
    pub words: SmallVec<[u32; CELL_WORDS]>,
    pub flags: u32,
    pub since: Instant,
    pub answer: Answer,
    pub cause: Cause,
}

/// A grain's part in a round.
pub(super) struct Batch {
    pub grain: Grain,
    /// Any of the grain's methods.
    pub method: usize,
    /// How many of the round's messages are its own.
    pub messages: usize,
    pub forgotten: u32,
    /// When a replay of it last ran. Its messages are given up only while none does.
    pub progressed: Instant,
}

/// What the replay is to do next.
pub(super) enum Round {
    /// The messages of these batches, one batch after the other.
    Replay(Vec<Batch>, Vec<Message>),
    RestUntil(Instant),
    End,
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
        let grain = (hub.program.methods[method].grain, SmallVec::from_slice(key));
        let mut guard = self.grains.lock();
        let (grains, is_absent) = (&mut *guard, flags & cell::ABSENT != 0);
        if hub.failure().is_some() {
            return;
        }
        let has_room = grains.total < MAX_HELD + grains.extra;
        if has_room || !is_absent {
            let line = grains.lines.entry(grain.clone()).or_default();
            if !is_absent {
                if line.starts(method) {
                    grains.due.push_back(grain);
                    self.start_replay(hub, &mut grains.has_task);
                }
            } else if line.arrival.is_none() {
                grains.arrivals += 1;
                line.arrival = Some(grains.arrivals);
                grains.absent.insert((grain.0, grains.arrivals), key.to_vec());
                hub.state.wanted.notify_one();
            }
            if has_room {
                let (words, since, cause) =
                    (SmallVec::from_slice(words), Instant::now(), hub.epochs.cause_in(epoch));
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

    /// Makes room for so many messages that were stored, and must not be refused.
    pub(super) fn make_room(&self, count: usize) {
        self.grains.lock().extra += count;
    }

    /// The keys of the absent grains of a type that have waited longest.
    pub(super) fn absent(&self, grain: usize, most: usize) -> Vec<Vec<u32>> {
        let grains = self.grains.lock();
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
        let (grains, grain) = (&mut *self.grains.lock(), (grain, SmallVec::from_slice(key)));
        let Some(line) = grains.lines.get_mut(&grain) else { return 0 };
        grains.absent.remove(&(grain.0, line.arrival.take().unwrap_or(0)));
        if line.starts(line.messages.front().map_or(0, |message| message.method)) {
            grains.due.push_back(grain);
            self.start_replay(hub, &mut grains.has_task);
        }
        line.messages.len() as u32
    }

    /// Fails the messages of an absent grain that cannot be brought.
    pub(super) fn refuse(&self, hub: &Hub, grain: usize, key: &[u32], kind: &CallErrorKind) {
        let mut guard = self.grains.lock();
        let (grains, grain) = (&mut *guard, (grain, SmallVec::from_slice(key)));
        let Some(line) = grains.lines.get_mut(&grain) else { return };
        grains.absent.remove(&(grain.0, line.arrival.take().unwrap_or(0)));
        let messages = std::mem::take(&mut line.messages);
        grains.total -= messages.len();
        if line.pace.is_none() {
            grains.lines.remove(&grain);
        }
        drop(guard);
        for Message { method, answer, .. } in messages {
            answer.fail(hub.error(kind.clone(), Outcome::DidNotRun, method, Some(key)));
        }
    }

    /// Shows the method and words of each message that a grain sent, in order for each receiver.
    pub(super) fn show_from_grains(&self, mut show: impl FnMut(usize, &[u32])) {
        for message in self.grains.lock().lines.values().flat_map(|line| &line.messages) {
            if !message.answer.has_caller() || message.flags & cell::RELAYED != 0 {
                show(message.method, &message.words);
            }
        }
    }

    pub(super) fn count(&self) -> usize {
        self.grains.lock().total
    }

    pub(super) fn is_empty(&self) -> bool {
        self.grains.lock().lines.is_empty()
    }

    fn start_replay(&self, hub: &Arc<Hub>, has_task: &mut bool) {
        if std::mem::replace(has_task, true) {
            self.is_due.notify_one();
        } else {
            hub.tasks.spawn(replay(hub.clone(), hub.is_on_spare()));
        }
    }

    /// Takes the next messages of the grains that are due. Each must be [put back](Self::put_back).
    pub(super) fn next_round(&self, now: Instant) -> Round {
        let grains = &mut *self.grains.lock();
        while grains.resting.peek().is_some_and(|Reverse((until, _))| *until <= now) {
            grains.due.extend(grains.resting.pop().map(|Reverse((_, grain))| grain));
        }
        let (mut batches, mut messages) = (Vec::new(), Vec::new());
        while messages.len().max(batches.len()) < ROUND
            && let Some(grain) = grains.due.pop_front()
        {
            let Some(line) = grains.lines.get_mut(&grain) else { continue };
            line.pace.take_if(|_| line.arrival.is_some());
            let Some(Pace { method, batch, progressed, .. }) = line.pace else { continue };
            let count = batch.min(line.messages.len());
            messages.extend(line.messages.drain(..count));
            let forgotten = std::mem::take(&mut line.forgotten);
            batches.push(Batch { grain, method, messages: count, forgotten, progressed });
        }
        grains.total -= messages.len();
        if !batches.is_empty() {
            return Round::Replay(batches, messages);
        }
        grains.has_task = !grains.resting.is_empty();
        grains.resting.peek().map_or(Round::End, |Reverse((until, _))| Round::RestUntil(*until))
    }

    /// Ends a grain's part in a round, with the messages that it refused, and how many of them were
    /// given up instead.
    pub(super) fn put_back(&self, batch: Batch, refused: Vec<Message>, forgotten: u32) {
        let Batch { grain, progressed, .. } = batch;
        let grains = &mut *self.grains.lock();
        let Some(line) = grains.lines.get_mut(&grain) else { return };
        let Some(pace) = &mut line.pace else { return };
        line.forgotten += forgotten;
        pace.progressed = progressed;
        if !refused.is_empty() {
            grains.total += refused.len();
            refused.into_iter().rev().for_each(|message| line.messages.push_front(message));
            grains.resting.push(Reverse((Instant::now() + pace.pause, grain)));
            (pace.batch, pace.pause) = (1, LONGEST_PAUSE.min(2 * pace.pause));
        } else if line.messages.is_empty() && line.forgotten == 0 && line.arrival.is_none() {
            grains.lines.remove(&grain);
        } else {
            (pace.batch, pace.pause) = (ROUND.min(8 * pace.batch), FIRST_PAUSE);
            grains.due.push_back(grain);
        }
    }

    pub(super) fn clear(&self) {
        let grains = std::mem::take(&mut *self.grains.lock());
        drop(grains);
    }
}

impl Line {
    /// Whether the replay is new to it, and must be told. `method` is any of the grain's.
    fn starts(&mut self, method: usize) -> bool {
        let is_new = self.pace.is_none();
        self.pace.get_or_insert_with(|| Pace {
            method,
            batch: FIRST_BATCH,
            pause: FIRST_PAUSE,
            progressed: Instant::now(),
        });
        is_new
    }
}
