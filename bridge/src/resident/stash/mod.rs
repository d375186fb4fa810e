//! The stash: messages that wait on the host for a grain that cannot take its turn now.
//!
//! Once the device has handed over one message of a grain, it hands over all later ones too, and
//! counts them. They are [replayed](self::replay) in order, a batch at a time, until the device
//! has run or been told to forget every one. Other grains never notice.
//!
//! Messages for a grain that is not on the device wait here too. The pager brings the grain,
//! stashed by as many messages, and the replay goes as for any other. If its table is full, the
//! messages without a caller stay until there is room.
//!
//! What grains have sent runs before what the host has. So a call that waits for room cannot hold
//! up the messages that would make it.
//!
//! A transaction has a place in the [line](self::line) of each of its grains, and is replayed when it is the first
//! in all. All lines are in one order, so the first transaction of all can always run. A [hold](self::holds) has a
//! place too, and stops its line when it is the first.

mod absent;
mod holds;
mod line;
mod replay;
mod rounds;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use foldhash::HashMap;
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::Notify;
use warpgrain_kernels::runtime::Program;
use warpgrain_kernels::runtime::cell::{self, CELL_WORDS};
use warpgrain_kernels::runtime::limits::MAX_PARTICIPANTS;

pub(crate) use self::holds::Claims;
use self::line::{Line, Stage, Waiting};
use super::answer::Answer;
use super::batch::Run;
use super::budget::{Account, Charge};
use super::executor::event;
use super::executor::paused::{HAS_STASHED, Paused, Pick};
use super::generations::Cause;
use super::hub::Hub;
use super::limits::MAX_STASHED;
use crate::{CallErrorKind, DeviceError, Outcome, Overload};

/// A grain's type and key.
pub(crate) type Grain = (usize, SmallVec<[u32; 4]>);

/// In a program with transactions, this sets the numbers of the host's messages behind those of grains'.
const FROM_HOST: u64 = 1 << 63;

#[derive(Default)]
pub(crate) struct Stash {
    grains: Mutex<Grains>,
    /// How many messages there are, beside those of a round. Written under the lock.
    total: AtomicUsize,
    /// Wakes the replay while all its grains rest.
    pub is_due: Notify,
}

#[derive(Default)]
struct Grains {
    lines: HashMap<Grain, Line>,
    /// By their numbers.
    transactions: HashMap<u64, Message>,
    /// The grains that are to be brought, by type and arrival.
    absent: BTreeMap<(usize, u64), Vec<u32>>,
    /// Likewise those that their tables have no room for.
    parked: BTreeMap<(usize, u64), Vec<u32>>,
    arrivals: u64,
    /// Those for the next rounds, and those that were refused and rest until some time. Either may name a line
    /// that has moved on since.
    due: VecDeque<Grain>,
    resting: BinaryHeap<Reverse<(Instant, Grain)>>,
    has_task: bool,
}

pub(crate) struct Message {
    pub method: usize,
    pub words: SmallVec<[u32; CELL_WORDS]>,
    pub flags: u32,
    pub since: Instant,
    pub answer: Answer,
    pub cause: Cause,
    /// Rises in the order of arrival, and leaves a number free for each of a transaction's grains.
    number: u64,
    /// For one without a caller.
    _charge: Option<Charge>,
}

impl Message {
    fn is_of_walk(&self) -> bool {
        self.flags & (cell::STEP | cell::SWEPT) != 0
    }

    /// Which of a line's queues it joins.
    fn queue(&self) -> usize {
        usize::from(self.flags & cell::FROM == 0)
    }

    pub(crate) fn fail(self, hub: &Arc<Hub>, kind: CallErrorKind) {
        let message = Run::one(self.cause.generation(), self.flags, &self.words);
        event::fail(hub, self.method, message, (kind, Outcome::DidNotRun), self.answer);
    }
}

/// The grains that a message is for, each once and with its place among a transaction's.
pub(crate) fn grains_of(
    program: &Program,
    method: usize,
    words: &[u32],
) -> SmallVec<[(usize, Grain); 2]> {
    let mut all = SmallVec::<[(usize, Grain); 2]>::new();
    let Some(transaction) = program.transaction(method) else {
        let key = &words[..program.grain_of(method).key_words];
        all.push((0, (program.methods[method].grain, SmallVec::from_slice(key))));
        return all;
    };
    for (place, participant) in transaction.participants.iter().enumerate() {
        let grain = (participant.grain, SmallVec::from_slice(participant.key(words)));
        if all.iter().all(|(_, other)| *other != grain) {
            all.push((place, grain));
        }
    }
    all
}

impl Stash {
    /// `absent` has a bit for each of the message's grains that is not on the device.
    pub(crate) fn add(
        &self,
        hub: &Arc<Hub>,
        method: usize,
        Run { generation, flags, words, .. }: Run<'_>,
        absent: u32,
        answer: Answer,
    ) {
        let (own, is_one_way) =
            (grains_of(&hub.program, method, words), flags & cell::ONE_WAY != 0);
        let bytes = size_of::<(Grain, Message)>() * own.len() + 4 * words.len();
        let account = if flags & cell::FROM == 0 { Account::Sent } else { Account::Turns };
        let mut message = Message {
            method,
            words: SmallVec::from_slice(words),
            flags,
            since: Instant::now(),
            answer,
            cause: hub.generations.cause_in(generation),
            number: 0,
            _charge: is_one_way.then(|| hub.budget.charge(account, bytes)),
        };
        let mut guard = self.grains.lock();
        let grains = &mut *guard;
        if hub.status.failure().is_some() {
            return;
        }
        if own.iter().any(|(_, grain)| hub.program.grains[grain.0].deletes) {
            // It may wait for its grain's removal.
            hub.outputs.wishes.awaited.notify_one();
        }
        let is_absent = |place: usize| absent >> place & 1 != 0;
        if self.count() >= MAX_STASHED && !is_one_way && !message.is_of_walk() {
            for (_, grain) in own.into_iter().filter(|(place, _)| !is_absent(*place)) {
                grains.lines.entry(grain.clone()).or_default().forgotten += 1;
                grains.wake(grain);
            }
            self.replay_due(hub, grains);
            drop(guard);
            return message.fail(hub, CallErrorKind::Overloaded(Overload::Waiting));
        }

        let (queue, is_transaction) = (message.queue(), hub.program.transaction(method).is_some());
        let number = grains.next_number(&hub.program, queue);
        message.number = number;
        let mut message = Some(message);
        for (place, grain) in own {
            let waiting = match message.take_if(|_| !is_transaction) {
                Some(message) => Waiting::Turn(message),
                None => Waiting::Transaction(number),
            };
            let arrival = is_absent(place).then_some(number + place as u64);
            if grains.join(grain, (queue, waiting), arrival, !is_one_way) {
                hub.state.wanted.notify_one();
            }
        }
        grains.transactions.extend(message.map(|message| (number, message)));
        self.total.fetch_add(1, Relaxed);
        self.replay_due(hub, grains);
    }

    /// Shows the method and words of each message that a grain sent, in order for each receiver.
    pub(crate) fn show_from_grains(&self, mut show: impl FnMut(usize, &[u32])) {
        let grains = self.grains.lock();
        let turns =
            grains.lines.values().flat_map(|line| &line.queues[0]).filter_map(Waiting::turn);
        let mut all =
            Vec::from_iter(turns.chain(grains.transactions.values().filter(|it| it.queue() == 0)));
        if !grains.transactions.is_empty() {
            all.sort_unstable_by_key(|message| message.number);
        }
        all.into_iter().for_each(|message| show(message.method, &message.words));
    }

    /// Takes out all messages of the grains that `picks`, which are then stashed no longer. No
    /// round may be under way.
    pub(crate) fn extract(
        &self,
        hub: &Arc<Hub>,
        device: &mut dyn Paused,
        picks: impl Fn(usize, &[u32]) -> bool,
    ) -> Result<Vec<Message>, DeviceError> {
        let mut guard = self.grains.lock();
        let grains = &mut *guard;
        let (mut messages, mut keys) = (Vec::new(), BTreeMap::<usize, (Vec<u32>, usize)>::new());
        let picked = Vec::from_iter(grains.lines.extract_if(|(grain, key), _| picks(*grain, key)));
        for ((grain, key), line) in picked {
            if let Some(arrival) = line.arrival {
                grains.absent.remove(&(grain, arrival));
                grains.parked.remove(&(grain, arrival));
            }
            let (words, count) = keys.entry(grain).or_default();
            words.extend(key);
            *count += 1;
            let all = line.queues.into_iter().flatten();
            messages.extend(all.filter_map(|waiting| grains.take_message(&hub.program, waiting)));
        }
        messages.sort_unstable_by_key(|message| (message.queue(), message.number));
        self.total.fetch_sub(messages.len(), Relaxed);
        self.replay_due(hub, grains);
        drop(guard);
        for (grain, (words, count)) in keys {
            let (keys, clear) = (Some((&words[..], count)), HAS_STASHED | cell::STUCK);
            device.select(grain, Pick { keys, clear, copies: false, ..Pick::ALL })?;
        }
        Ok(messages)
    }

    #[inline]
    pub(crate) fn count(&self) -> usize {
        self.total.load(Relaxed)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.grains.lock().lines.is_empty()
    }

    pub(crate) fn clear(&self) {
        let mut grains = self.grains.lock();
        let empty = Grains { arrivals: grains.arrivals, ..Grains::default() };
        let _dropped_after_the_lock = std::mem::replace(&mut *grains, empty);
        self.total.store(0, Relaxed);
        drop(grains);
    }
}

impl Grains {
    fn next_number(&mut self, program: &Program, queue: usize) -> u64 {
        self.arrivals += MAX_PARTICIPANTS as u64;
        self.arrivals | if queue == 1 && !program.transactions.is_empty() { FROM_HOST } else { 0 }
    }

    /// Adds to a grain's line, with an `arrival` if the grain is not on the device. Returns whether the pager has
    /// new work.
    fn join(
        &mut self,
        grain: Grain,
        (queue, waiting): (usize, Waiting),
        arrival: Option<u64>,
        has_caller: bool,
    ) -> bool {
        let line = self.lines.entry(grain.clone()).or_default();
        line.of_walks += usize::from(waiting.turn().is_some_and(Message::is_of_walk));
        line.queues[queue].push_back(waiting);
        let Some(arrival) = arrival else {
            self.wake(grain);
            return false;
        };
        let before = line.arrival.map(|before| (grain.0, before));
        let was_parked = before.is_some_and(|place| self.parked.remove(&place).is_some());
        let was_absent = before.is_some_and(|place| self.absent.remove(&place).is_some());
        let place =
            (grain.0, *line.arrival.insert(before.map_or(arrival, |place| place.1.min(arrival))));
        // The pager tells a caller that there is no room.
        let stays_parked = was_parked && !has_caller;
        let all = if stays_parked { &mut self.parked } else { &mut self.absent };
        all.insert(place, grain.1.into_vec());
        !was_absent && !stays_parked
    }

    /// Has the replay look at a line again, or drops the line if nothing is left of it.
    fn wake(&mut self, grain: Grain) {
        let Some(line) = self.lines.get_mut(&grain).filter(|line| line.stage == Stage::Idle) else {
            return;
        };
        if line.is_spent() {
            if let Some(arrival) = line.arrival {
                self.absent.remove(&(grain.0, arrival));
                self.parked.remove(&(grain.0, arrival));
            }
            self.lines.remove(&grain);
        } else if line.arrival.is_none() {
            line.stage = Stage::Due;
            self.due.push_back(grain);
        }
    }

    /// The message of something that has been taken out of one line. A transaction leaves its other lines.
    fn take_message(&mut self, program: &Program, waiting: Waiting) -> Option<Message> {
        let number = match waiting {
            Waiting::Turn(message) => return Some(message),
            Waiting::Transaction(number) => number,
            Waiting::Hold(..) => return None,
        };
        let message = self.transactions.remove(&number)?;
        for (_, grain) in grains_of(program, message.method, &message.words) {
            if let Some(line) = self.lines.get_mut(&grain) {
                line.withdraw(message.queue(), number);
                self.wake(grain);
            }
        }
        Some(message)
    }
}
