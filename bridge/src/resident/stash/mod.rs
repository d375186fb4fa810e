//! Messages that wait on the host for a grain that cannot take its turn now.
//!
//! Once the device has handed over one message of a grain, it hands over all later ones too, and
//! counts them. They are [replayed](self::replay) in order, a batch at a time, until the device
//! has run or been told to forget every one. Other grains never notice.
//!
//! Messages for a grain that is not on the device wait here too. The pager brings the grain, held
//! by as many messages, and the replay goes as for any other. If its table is full, the messages
//! without a caller stay until there is room.
//!
//! What grains have sent runs before what the host has. So a call that waits for room cannot hold up
//! the messages that would make it.

pub(crate) mod replay;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::Notify;
use warpgrain_kernels::runtime::cell::{self, CELL_WORDS};

use self::replay::replay;
use super::budget::Charge;
use super::executor::event::{self, Answer};
use super::executor::paused::{HAS_HELD, Paused, Pick};
use super::hub::Hub;
use super::limits::MAX_HELD;
use super::settle::Cause;
use super::snapshot::batch::Run;
use crate::{CallErrorKind, DeviceError, Outcome, Overload};

const FIRST_BATCH: usize = 16;
/// About the most messages of one round, for all of which a cut may have to wait.
const ROUND: usize = 16 * 1024;
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(32);

/// A grain's type and key.
type Grain = (usize, SmallVec<[u32; 4]>);

#[derive(Default)]
pub(crate) struct Held {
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

#[derive(Clone, Copy)]
struct Pace {
    /// Any of the grain's methods.
    method: usize,
    batch: usize,
    pause: Duration,
    progressed: Instant,
}

pub(crate) struct Message {
    pub method: usize,
    pub words: SmallVec<[u32; CELL_WORDS]>,
    pub flags: u32,
    pub since: Instant,
    pub answer: Answer,
    pub cause: Cause,
    /// For one that a grain has sent. The host's senders wait instead.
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

/// A grain's part in a round.
pub(crate) struct Batch {
    pub grain: Grain,
    /// Any of the grain's methods.
    pub method: usize,
    /// How many of the round's messages are its own.
    pub messages: usize,
    pub forgotten: u32,
    /// Whether a sweep or a step waits for the grain.
    pub holds_up_walk: bool,
    /// How many of its messages in the round they wait for.
    of_walks: usize,
    /// When a replay of it last ran. Its messages are given up only while none does.
    pub progressed: Instant,
}

/// What the replay is to do next.
pub(crate) enum Round {
    /// The messages of these batches, one batch after the other.
    Replay(Vec<Batch>, Vec<Message>),
    RestUntil(Instant),
    End,
}

impl Held {
    pub(crate) fn hold(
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
        let message = Message {
            method,
            words: SmallVec::from_slice(words),
            flags,
            since: Instant::now(),
            answer,
            cause: hub.epochs.cause_in(generation),
            _charge: (flags & cell::FROM != 0).then(|| hub.budget.for_turns(bytes)),
        };
        let mut guard = self.grains.lock();
        let grains = &mut *guard;
        if hub.failure().is_some() {
            return;
        }
        let is_one_way = flags & cell::ONE_WAY != 0;
        let has_room = self.count() < MAX_HELD || is_one_way || message.is_of_walk();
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

    /// The keys of the absent grains of a type that have waited longest.
    pub(crate) fn absent(&self, grain: usize, most: usize) -> Vec<Vec<u32>> {
        let grains = self.grains.lock();
        grains
            .absent
            .range((grain, 0)..(grain + 1, 0))
            .take(most)
            .map(|(_, key)| key.clone())
            .collect()
    }

    /// Whether the pager has grains of a type to bring.
    pub(crate) fn has_absent(&self, grain: usize) -> bool {
        self.grains.lock().absent.range((grain, 0)..(grain + 1, 0)).next().is_some()
    }

    /// Whether messages wait for grains of a type that only the pager may bring, now or later.
    pub(crate) fn awaits_grains(&self, grain: usize) -> bool {
        let Grains { absent, parked, .. } = &*self.grains.lock();
        [absent, parked].iter().any(|keys| keys.range((grain, 0)..(grain + 1, 0)).next().is_some())
    }

    /// The generation and flags of the first message that waits for a grain.
    pub(crate) fn first_for(&self, grain: usize, key: &[u32]) -> Option<(usize, u32)> {
        let grains = self.grains.lock();
        let first = grains.lines.get(&(grain, SmallVec::from_slice(key)))?.iter().next()?;
        Some((first.cause.generation(), first.flags))
    }

    /// Notes that an absent grain is being brought, and returns how many messages hold it.
    pub(crate) fn bring(&self, hub: &Arc<Hub>, grain: usize, key: &[u32]) -> u32 {
        let (grains, grain) = (&mut *self.grains.lock(), (grain, SmallVec::from_slice(key)));
        // The stash has been cleared if the device is lost.
        let Some(line) = grains.lines.get_mut(&grain) else { return 0 };
        grains.absent.remove(&(grain.0, line.arrival.take().expect("the grain is absent")));
        let method = line.iter().next().expect("a message waits for an absent grain").method;
        if line.starts(method) {
            grains.due.push_back(grain);
            self.start_replay(hub, &mut grains.has_task);
        }
        line.len() as u32
    }

    /// Fails the messages of an absent grain that cannot be brought. If that is for want of room,
    /// those without a caller wait for [more](Self::retry).
    pub(crate) fn refuse(&self, hub: &Arc<Hub>, grain: usize, key: &[u32], kind: &CallErrorKind) {
        let mut guard = self.grains.lock();
        let (grains, grain) = (&mut *guard, (grain, SmallVec::from_slice(key)));
        let Some(line) = grains.lines.get_mut(&grain) else { return };
        let place = (grain.0, line.arrival.expect("the grain is absent"));
        grains.absent.remove(&place);
        let is_passing = matches!(kind, CallErrorKind::TableFull { .. });
        let all = std::mem::take(&mut line.messages).into_iter().flatten();
        let (kept, failed): (Vec<_>, Vec<_>) =
            all.partition(|message| is_passing && message.flags & cell::ONE_WAY != 0);
        kept.into_iter().for_each(|message| line.queue_for(&message).push_back(message));
        line.of_walks -= failed.iter().filter(|message| message.is_of_walk()).count();
        self.total.fetch_sub(failed.len(), Relaxed);
        if line.len() > 0 {
            grains.parked.insert(place, key.to_vec());
        } else if line.pace.is_some() {
            line.arrival = None;
        } else {
            grains.lines.remove(&grain);
        }
        drop(guard);
        failed.into_iter().for_each(|message| message.fail(hub, kind.clone()));
    }

    /// Has the pager try again for the grains that a type's table had no room for.
    pub(crate) fn retry(&self, hub: &Hub, grain: usize) {
        let Grains { absent, parked, .. } = &mut *self.grains.lock();
        absent.extend(parked.extract_if((grain, 0)..(grain + 1, 0), |_, _| true));
        hub.state.wanted.notify_one();
    }

    /// Shows the method and words of each message that a grain sent, in order for each receiver.
    pub(crate) fn show_from_grains(&self, mut show: impl FnMut(usize, &[u32])) {
        for message in self.grains.lock().lines.values().flat_map(|line| &line.messages[0]) {
            show(message.method, &message.words);
        }
    }

    /// Takes out all messages of the grains that `picks`, which are then held no longer. No round
    /// may be under way.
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
            let (keys, clear) = (Some((&words[..], count)), HAS_HELD | cell::STUCK);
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

    fn start_replay(&self, hub: &Arc<Hub>, has_task: &mut bool) {
        if std::mem::replace(has_task, true) {
            self.is_due.notify_one();
        } else {
            hub.tasks.spawn(replay(hub.clone(), hub.is_on_spare()));
        }
    }

    /// Takes the next messages of the grains that are due. Each must be [put back](Self::put_back).
    pub(crate) fn next_round(&self, now: Instant) -> Round {
        let grains = &mut *self.grains.lock();
        while grains.resting.peek().is_some_and(|Reverse((until, _))| *until <= now) {
            grains.due.extend(grains.resting.pop().map(|Reverse((_, grain))| grain));
        }
        let (mut batches, mut messages) = (Vec::new(), Vec::<Message>::new());
        while messages.len().max(batches.len()) < ROUND
            && let Some(grain) = grains.due.pop_front()
        {
            let Some(line) = grains.lines.get_mut(&grain) else { continue };
            line.pace.take_if(|_| line.arrival.is_some());
            let Some(Pace { method, batch, progressed, .. }) = line.pace else { continue };
            let first = messages.len();
            for queue in &mut line.messages {
                let count = queue.len().min(batch - (messages.len() - first));
                messages.extend(queue.drain(..count));
            }
            batches.push(Batch {
                grain,
                method,
                messages: messages.len() - first,
                forgotten: std::mem::take(&mut line.forgotten),
                holds_up_walk: line.of_walks > 0,
                of_walks: messages[first..].iter().filter(|it| it.is_of_walk()).count(),
                progressed,
            });
        }
        self.total.fetch_sub(messages.len(), Relaxed);
        if !batches.is_empty() {
            return Round::Replay(batches, messages);
        }
        grains.has_task = !grains.resting.is_empty();
        grains.resting.peek().map_or(Round::End, |Reverse((until, _))| Round::RestUntil(*until))
    }

    /// Ends a grain's part in a round, with the messages that it refused, and how many of them were
    /// given up instead.
    pub(crate) fn put_back(&self, batch: Batch, refused: Vec<Message>, forgotten: u32) {
        let Batch { grain, progressed, of_walks, .. } = batch;
        let grains = &mut *self.grains.lock();
        let Some(line) = grains.lines.get_mut(&grain) else { return };
        let Some(mut pace) = line.pace else { return };
        line.of_walks -= of_walks - refused.iter().filter(|it| it.is_of_walk()).count();
        line.forgotten += forgotten;
        pace.progressed = progressed;
        if !refused.is_empty() {
            self.total.fetch_add(refused.len(), Relaxed);
            refused
                .into_iter()
                .rev()
                .for_each(|message| line.queue_for(&message).push_front(message));
            grains.resting.push(Reverse((Instant::now() + pace.pause, grain)));
            (pace.batch, pace.pause) = (1, LONGEST_PAUSE.min(2 * pace.pause));
        } else if line.len() == 0 && line.forgotten == 0 && line.arrival.is_none() {
            grains.lines.remove(&grain);
            return;
        } else {
            (pace.batch, pace.pause) = (ROUND.min(8 * pace.batch), FIRST_PAUSE);
            grains.due.push_back(grain);
        }
        line.pace = Some(pace);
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
