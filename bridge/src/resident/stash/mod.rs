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

mod absent;
mod replay;
mod rounds;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::Notify;
use warpgrain_kernels::runtime::cell::{self, CELL_WORDS};

use self::rounds::Pace;
use super::budget::{Account, Charge};
use super::executor::event::{self, Answer};
use super::executor::paused::{HAS_STASHED, Paused, Pick};
use super::hub::Hub;
use super::limits::MAX_STASHED;
use super::settle::Cause;
use super::snapshot::batch::Run;
use crate::{CallErrorKind, DeviceError, Outcome, Overload};

/// A grain's type and key.
type Grain = (usize, SmallVec<[u32; 4]>);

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
    /// The grains that are to be brought, by type and arrival.
    absent: BTreeMap<(usize, u64), Vec<u32>>,
    /// Likewise those that their tables have no room for.
    parked: BTreeMap<(usize, u64), Vec<u32>>,
    arrivals: u64,
    /// Those for the next rounds, and those that were refused and rest until some time.
    due: VecDeque<Grain>,
    resting: BinaryHeap<Reverse<(Instant, Grain)>>,
    has_task: bool,
}

#[derive(Default)]
struct Line {
    /// Those that grains have sent, and those of the host.
    messages: [VecDeque<Message>; 2],
    /// How many of them a sweep or a step waits for, those of a round too.
    of_walks: usize,
    /// How many were given up, and the device still counts.
    forgotten: u32,
    /// Its place among the absent or the parked, if it is one of them.
    arrival: Option<u64>,
    /// Set while the grain is due, rests, or is in a round.
    pace: Option<Pace>,
}

pub(crate) struct Message {
    pub method: usize,
    pub words: SmallVec<[u32; CELL_WORDS]>,
    pub flags: u32,
    pub since: Instant,
    pub answer: Answer,
    pub cause: Cause,
    /// For one without a caller.
    _charge: Option<Charge>,
}

impl Message {
    fn is_of_walk(&self) -> bool {
        self.flags & (cell::STEP | cell::SWEPT) != 0
    }

    pub(crate) fn fail(self, hub: &Arc<Hub>, kind: CallErrorKind) {
        let message = Run::one(self.cause.generation(), self.flags, &self.words);
        event::fail(hub, self.method, message, (kind, Outcome::DidNotRun), self.answer);
    }
}

impl Stash {
    pub(crate) fn add(
        &self,
        hub: &Arc<Hub>,
        method: usize,
        Run { generation, flags, words, .. }: Run<'_>,
        is_absent: bool,
        answer: Answer,
    ) {
        let key = &words[..hub.program.grain_of(method).key_words];
        let grain = (hub.program.methods[method].grain, SmallVec::from_slice(key));
        let bytes = size_of::<(Grain, Message)>() + 4 * words.len();
        let account = if flags & cell::FROM == 0 { Account::Sent } else { Account::Turns };
        let message = Message {
            method,
            words: SmallVec::from_slice(words),
            flags,
            since: Instant::now(),
            answer,
            cause: hub.generations.cause_in(generation),
            _charge: (flags & cell::ONE_WAY != 0).then(|| hub.budget.charge(account, bytes)),
        };
        let mut guard = self.grains.lock();
        let grains = &mut *guard;
        if hub.failure().is_some() {
            return;
        }
        if hub.program.grains[grain.0].deletes {
            // It may wait for its grain's removal.
            hub.outputs.wishes.awaited.notify_one();
        }
        let is_one_way = flags & cell::ONE_WAY != 0;
        let has_room = self.count() < MAX_STASHED || is_one_way || message.is_of_walk();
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
            } else if let Some(arrival) = line.arrival.filter(|_| !is_one_way)
                && let Some((place, key)) = grains.parked.remove_entry(&(grain.0, arrival))
            {
                // The pager tells its caller.
                grains.absent.insert(place, key);
                hub.state.wanted.notify_one();
            }
            if has_room {
                line.of_walks += usize::from(message.is_of_walk());
                line.queue_for(&message).push_back(message);
                self.total.fetch_add(1, Relaxed);
                return;
            }
            line.forgotten += 1;
        }
        drop(guard);
        message.fail(hub, CallErrorKind::Overloaded(Overload::Waiting));
    }

    /// Shows the method and words of each message that a grain sent, in order for each receiver.
    pub(crate) fn show_from_grains(&self, mut show: impl FnMut(usize, &[u32])) {
        for message in self.grains.lock().lines.values().flat_map(|line| &line.messages[0]) {
            show(message.method, &message.words);
        }
    }

    /// Takes out all messages of the grains that `picks`, which are then stashed no longer. No
    /// round may be under way.
    pub(crate) fn extract(
        &self,
        device: &mut dyn Paused,
        picks: impl Fn(usize, &[u32]) -> bool,
    ) -> Result<Vec<Message>, DeviceError> {
        let mut grains = self.grains.lock();
        let Grains { lines, absent, parked, due, resting, .. } = &mut *grains;
        let (mut messages, mut keys) = (Vec::new(), BTreeMap::<usize, (Vec<u32>, usize)>::new());
        for ((grain, key), line) in lines.extract_if(|(grain, key), _| picks(*grain, key)) {
            if let Some(arrival) = line.arrival {
                absent.remove(&(grain, arrival));
                parked.remove(&(grain, arrival));
            }
            let (words, count) = keys.entry(grain).or_default();
            words.extend(key);
            *count += 1;
            messages.extend(line.messages.into_iter().flatten());
        }
        due.retain(|grain| lines.contains_key(grain));
        resting.retain(|Reverse((_, grain))| lines.contains_key(grain));
        self.total.fetch_sub(messages.len(), Relaxed);
        drop(grains);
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
        let _dropped_after_the_lock = std::mem::take(&mut *grains);
        self.total.store(0, Relaxed);
        drop(grains);
    }
}

impl Line {
    fn len(&self) -> usize {
        self.messages.iter().map(VecDeque::len).sum()
    }

    fn iter(&self) -> impl Iterator<Item = &Message> {
        self.messages.iter().flatten()
    }

    fn queue_for(&mut self, message: &Message) -> &mut VecDeque<Message> {
        &mut self.messages[usize::from(message.flags & cell::FROM == 0)]
    }
}
