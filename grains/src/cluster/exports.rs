//! Sends on what resident turns have sent, to this node's grains as to any other's. Stored resident
//! grains are left to the post.
//!
//! A grain that moves must not overtake its own messages. So a node that has given shards up keeps
//! track of what its turns had sent until then, and one that takes shards holds back what its turns
//! send until the others have said that all this has arrived.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Notify;
use warpgrain_bridge::resident::{Addressee, Export};
use warpgrain_bridge::{CallError, Outcome};

use super::limits::{EXPORT_BATCH, EXPORT_WINDOW};
use super::route::{Gathered, Source};
use super::topics::{FanOut, Purpose};
use super::wire::{Batch, Callee, Chore};
use super::{Node, until};
use crate::host::Deadline;

#[derive(Default)]
pub struct Exports {
    /// What comes before the messages that the runtime still has. It is locked while those are taken.
    steps: Mutex<VecDeque<Step>>,
    has_steps: Notify,
    /// Each lives until all has run that was sent before some shards were given up.
    marks: Mutex<Vec<Weak<Mark>>>,
}

enum Step {
    Send(Vec<Export>),
    /// For the other nodes' word.
    Wait(BoxFuture<'static, Gathered>),
    /// All batches so far are to keep this alive.
    Mark(Arc<Mark>),
}

#[derive(Default)]
struct Mark(OnceLock<Arc<Mark>>);

impl Exports {
    /// Waits until all has run that grains sent before they left this node.
    pub async fn flushed(&self, deadline: Deadline) {
        let marks = self.marks.lock().clone();
        until(deadline.allowed, || marks.iter().all(|it| it.strong_count() == 0)).await;
    }

    fn push(&self, steps: &mut VecDeque<Step>, step: Step) {
        steps.push_back(step);
        self.has_steps.notify_one();
    }
}

impl Node {
    pub async fn keep_exporting(self: Arc<Self>) {
        let (runtime, exports) = (&self.hosts.site.runtime, &self.exports);
        // Each batch in flight has a clone.
        let mut current = Arc::new(Mark::default());
        let has_room = || self.in_flight.load(Relaxed) < EXPORT_WINDOW;
        loop {
            let step = {
                let mut steps = exports.steps.lock();
                steps.pop_front().unwrap_or_else(|| Step::Send(runtime.exports(EXPORT_BATCH)))
            };
            match step {
                Step::Send(none) if none.is_empty() => tokio::select! {
                    () = runtime.has_exports() => {}
                    () = exports.has_steps.notified() => {}
                },
                Step::Send(messages) => {
                    for mut rest in messages.chunk_by(|a, b| a.epoch == b.epoch) {
                        while !rest.is_empty() {
                            until(Duration::MAX, has_room).await;
                            rest = self.export(rest, current.clone());
                        }
                    }
                }
                Step::Wait(flushed) => drop(flushed.await),
                Step::Mark(mark) => drop(std::mem::take(&mut current).0.set(mark)),
            }
            tokio::task::consume_budget().await;
        }
    }

    /// For a node whose grains have had their last turns here, before it lets their shards go.
    pub fn mark_exports(&self) {
        let (mut steps, mark) = (self.exports.steps.lock(), Arc::default());
        let mut all = self.hosts.site.runtime.exports(usize::MAX).into_iter().peekable();
        while all.peek().is_some() {
            steps.push_back(Step::Send(all.by_ref().take(EXPORT_BATCH).collect()));
        }
        let mut marks = self.exports.marks.lock();
        marks.retain(|it| it.strong_count() > 0);
        marks.push(Arc::downgrade(&mark));
        self.exports.push(&mut steps, Step::Mark(mark));
    }

    /// For a node that is about to open shards which it has taken.
    pub fn hold_exports(self: &Arc<Self>) {
        if self.catalog.program.sends {
            let deadline = Deadline::after(self.hosts.settings.timeout);
            let flushed = self.tell(&self.peers(), Chore::Flush, deadline);
            self.exports.push(&mut self.exports.steps.lock(), Step::Wait(Box::pin(flushed)));
        }
    }

    /// Sends one batch, and gives the messages that it had no room for. Its resident messages end
    /// with their turns, since one that has only its place in a lane could be overtaken through another.
    fn export<'a>(self: &Arc<Self>, mut rest: &'a [Export], current: Arc<Mark>) -> &'a [Export] {
        let cause = rest[0].cause.clone();
        let mut packing = Packing::default();
        while packing.batch.weight() < EXPORT_WINDOW / 4
            && let Some(export) = rest.split_off_first()
        {
            if let Err(error) = packing.add(self, export) {
                cause.fail(error);
            }
        }
        let Packing { batch, topics, origins, .. } = packing;
        let deadline = Deadline::after(self.hosts.settings.timeout);
        let sent =
            self.send(batch, Source { deadline, cause: Some(cause.clone()), from_turn: true });
        self.tasks.spawn(async move {
            let (gathered, _current) = (sent.await, current);
            gathered.errors().for_each(|error| cause.fail(error.clone()));
            let outcomes = if origins.is_empty() { Vec::new() } else { gathered.in_order() };
            for (message, topic, place) in origins.into_iter().filter(|it| outcomes[it.0].is_ok()) {
                let report =
                    |it: Result<&[u8], _>| it.err().into_iter().for_each(|it| cause.fail(it));
                topics[&topic].0.open(place, outcomes[message], report);
            }
        });
        rest
    }
}

#[derive(Default)]
struct Packing {
    batch: Batch,
    /// The place of each method's callee in the batch.
    methods: HashMap<usize, usize>,
    /// Each with whether it has any subscriber, stored ones too.
    topics: HashMap<usize, (FanOut, bool)>,
    /// The messages whose replies hold the outcomes of many, each with its topic and subscriber.
    origins: Vec<(usize, usize, usize)>,
}

impl Packing {
    fn add(&mut self, node: &Node, export: &Export) -> Result<(), CallError> {
        let (program, batch) = (&node.catalog.program, &mut self.batch);
        let (key, argument) = export.parts(program);
        match export.to {
            Addressee::Method(method) => {
                let callee = *self.methods.entry(method).or_insert_with(|| {
                    let callee = node.catalog.methods[method].clone();
                    batch.callees.push(Callee { reply: None, ..callee });
                    batch.callees.len() - 1
                });
                let argument = batch.add_argument(argument);
                batch.add(callee, key, argument);
            }
            Addressee::Topic(number) => {
                let topic = &program.topics[number];
                let (fan_out, is_heard) = match self.topics.entry(number) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(new) => {
                        let types = [topic.message, topic.key, topic.reply];
                        let refusal = |kind| CallError::new(kind, Outcome::DidNotRun, &*topic.name);
                        let subscribers = node.interests.subscribers(&topic.name, types);
                        let mut subscribers = subscribers.map_err(refusal)?.to_vec();
                        let is_heard = !subscribers.is_empty();
                        subscribers.retain(|it| it.stored_method(&node.catalog).is_none());
                        new.insert((
                            FanOut::new(batch, subscribers.into(), Purpose::Publish),
                            is_heard,
                        ))
                    }
                };
                node.hosts.site.runtime.count_unheard((!*is_heard).into());
                let mut messages = batch.len()..;
                fan_out.add(
                    batch,
                    1,
                    |_| (key, argument),
                    |_, place| {
                        let message = messages.next().filter(|_| fan_out.is_many(place));
                        self.origins.extend(message.map(|message| (message, number, place)));
                    },
                );
            }
        }
        Ok(())
    }
}
