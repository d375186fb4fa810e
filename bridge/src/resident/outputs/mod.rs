//! Outputs: the messages that leave the runtime, and its dead letters.

pub(crate) mod wishes;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;
use warpgrain_kernels::runtime::cell;

use self::wishes::{Ungranted, Wishes};
use super::budget::Budget;
use super::commits::Commits;
use super::failures::Failures;
use super::generations::Generations;
use super::plan::Plan;
use crate::resident::batch::Run;
use crate::resident::budget::{Account, Charge};
use crate::resident::{Batch, Cause, Durability, To, until};
use crate::{CallError, CallErrorKind, Outcome, Overload};

/// A batch of so many bytes takes no more messages.
const FULL_BATCH: usize = 1 << 20;

/// Messages that leave the runtime. Whoever takes them holds them until their commit.
#[derive(Debug)]
#[non_exhaustive]
pub struct Output {
    /// The messages.
    pub batch: Batch,
    /// That of their senders. It is `Durable` for all that is sent while a step of a runtime with
    /// durable types is not stored.
    pub from: Durability,
    /// The first snapshot that has the turns which sent them, or that lacks a dead letter.
    pub snapshot: u64,
    /// Whether a message from before a restart caused them.
    pub recovered: bool,
    /// Whether a step has published them, and has itself served the resident grains that the silo has subscribed.
    pub is_of_step: bool,
    /// Why their own turns failed, if they are dead letters. In a storm, one error stands for all.
    pub failure: Option<CallError>,
    /// What `settle` waits for.
    pub cause: Cause,
    /// The room that they take.
    pub credit: Credit,
}

/// Room in a subscriber's queue, or in the budget of
/// [`spill_bytes`](crate::resident::Limits::spill_bytes). A drop gives it back.
pub struct Credit(
    Room,
    #[expect(dead_code, reason = "its drop grants the wishes")] Option<Ungranted>,
);

enum Room {
    Budget(Charge),
    Queue { queue: Arc<dyn Lender>, messages: usize },
}

impl Drop for Credit {
    fn drop(&mut self) {
        if let Room::Queue { queue, messages } = &self.0 {
            queue.clone().give_back(*messages);
        }
    }
}

impl fmt::Debug for Credit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credit").finish_non_exhaustive()
    }
}

/// Messages that must keep their order among each other, if their senders are alike.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Stream {
    Grains(usize),
    Topic(usize),
    Subscriber(u32),
    /// Turns' subscriptions, which also keep their order with all other messages.
    Wishes,
    Stormed(usize),
    /// Each has an error of its own.
    Failed,
}

/// A subscriber's queue, whose room outputs take.
pub(crate) trait Lender: Send + Sync {
    fn id(&self) -> u32;

    /// The bytes of each key and message.
    fn sizes(&self) -> (usize, usize);

    fn give_back(self: Arc<Self>, messages: usize);
}

pub(crate) struct Outputs {
    plan: Arc<Plan>,
    commits: Arc<Commits>,
    budget: Arc<Budget>,
    generations: Arc<Generations>,
    failures: Arc<Failures>,
    waiting: Mutex<Waiting>,
    arrived: Notify,
    pub wishes: Arc<Wishes>,
}

#[derive(Default)]
struct Waiting {
    outputs: Vec<Output>,
    /// The last output of each stream and `FROM` flags, which later messages may join.
    last: HashMap<(Stream, u32), usize>,
}

/// What the messages that are added at once have in common.
struct Addition<'a> {
    stream: Stream,
    /// Empty.
    batch: Batch,
    failure: Option<CallError>,
    queue: Option<&'a Arc<dyn Lender>>,
}

impl Outputs {
    pub(crate) fn new(
        plan: Arc<Plan>,
        commits: Arc<Commits>,
        budget: Arc<Budget>,
        generations: Arc<Generations>,
        failures: Arc<Failures>,
    ) -> Arc<Self> {
        let (waiting, arrived, wishes) = Default::default();
        Arc::new(Self { plan, commits, budget, generations, failures, waiting, arrived, wishes })
    }

    /// Adds messages for a method or a topic.
    pub(crate) fn send(&self, to: To, run: Run<'_>) {
        let stream = match to {
            To::Method(method) | To::All(method) => {
                Stream::Grains(self.plan.program.methods[method].grain)
            }
            To::Topic(topic)
                if self.plan.program.wishes.as_ref().is_some_and(|it| it.topic == topic) =>
            {
                Stream::Wishes
            }
            To::Topic(topic) => Stream::Topic(topic),
            To::Subscriber(_) => unreachable!("a subscriber's messages take its queue's room"),
            To::States(_) => unreachable!("no turn sends a state"),
        };
        let batch = Batch::new(&self.plan.program, to);
        self.add(Addition { stream, batch, failure: None, queue: None }, run);
    }

    /// Adds messages for which a queue has lent its room.
    pub(crate) fn send_for(
        &self,
        queue: &Arc<dyn Lender>,
        (token, topic): (u64, u32),
        run: Run<'_>,
    ) {
        let wishes =
            self.plan.program.wishes.as_ref().filter(|it| self.plan.topic_ids[it.topic] == topic);
        let stream = wishes.map_or(Stream::Subscriber(queue.id()), |_| Stream::Wishes);
        let batch = Batch::of_sizes(To::Subscriber(token), queue.sizes());
        self.add(Addition { stream, batch, failure: None, queue: Some(queue) }, run);
    }

    /// Adds messages whose turns have failed, if anybody takes outputs.
    pub(crate) fn bury(&self, method: usize, run: Run<'_>, error: CallError) {
        if self.plan.has_outputs {
            let is_storm = *error.kind() == CallErrorKind::Overloaded(Overload::Storm);
            let stream = if is_storm { Stream::Stormed(method) } else { Stream::Failed };
            let batch = Batch::new(&self.plan.program, To::Method(method));
            self.add(Addition { stream, batch, failure: Some(error), queue: None }, run);
        }
    }

    fn add(&self, addition: Addition<'_>, run: Run<'_>) {
        let Addition { stream, batch, failure, queue } = addition;
        let from = match self.commits.is_in_step() {
            true => Durability::Durable,
            false => Durability::of_flags(run.flags),
        };
        let (snapshot, recovered) = (self.commits.next(), run.flags & cell::RECOVERED != 0);
        let is_of_step = run.flags & cell::STEP != 0;
        let is_alike = |last: &Output| {
            (last.batch.to, last.from, last.snapshot, last.recovered, last.cause.generation())
                == (batch.to, from, snapshot, recovered, run.generation)
                && last.is_of_step == is_of_step
                && last.batch.bytes.len().max(last.batch.count) < FULL_BATCH
                && stream != Stream::Failed
        };

        let mut waiting = self.waiting.lock();
        let Waiting { outputs, last } = &mut *waiting;
        let key = (stream, run.flags & cell::FROM);
        if stream == Stream::Wishes && last.get(&key).is_none_or(|&it| it + 1 < outputs.len()) {
            last.clear();
        }
        let last = last.entry(key).or_insert(outputs.len());
        let is_first = outputs.is_empty();
        if !outputs.get(*last).is_some_and(is_alike) {
            let room = match queue {
                Some(queue) => Room::Queue { queue: queue.clone(), messages: 0 },
                None => Room::Budget(self.budget.charge(Account::Reader, 0)),
            };
            let credit = Credit(room, (stream == Stream::Wishes).then(|| self.wishes.begin()));
            let cause = self.generations.cause_in(run.generation);
            *last = outputs.len();
            outputs.push(Output {
                batch,
                from,
                snapshot,
                recovered,
                is_of_step,
                failure,
                cause,
                credit,
            });
        }
        let Output { batch, credit, .. } = &mut outputs[*last];
        batch.extend(run);
        match &mut credit.0 {
            Room::Budget(charge) => {
                charge.set(size_of::<Output>() + batch.bytes.len().max(batch.count));
            }
            Room::Queue { messages, .. } => *messages = batch.count,
        }
        drop(waiting);
        if is_first {
            self.arrived.notify_waiters();
        }
    }

    /// Takes the outputs that `picks`, in order.
    pub(crate) fn take(&self, picks: impl Fn(&Output) -> bool) -> Vec<Output> {
        let mut waiting = self.waiting.lock();
        waiting.last.clear();
        waiting.outputs.extract_if(.., |output| picks(output)).collect()
    }

    pub(crate) async fn until_any(&self) {
        until(&self.arrived, || !self.waiting.lock().outputs.is_empty()).await;
    }

    /// Reports the failure of messages without a caller, and makes them dead letters.
    pub(crate) fn dead_letters(
        &self,
        method: usize,
        run: Run<'_>,
        kind: CallErrorKind,
        outcome: Outcome,
    ) {
        let error = self.plan.error(kind, outcome, method, (run.count == 1).then_some(run.words));
        self.failures.record_many(error.clone(), run.count as u64);
        self.bury(method, run, error);
    }
}
