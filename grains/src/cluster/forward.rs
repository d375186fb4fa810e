//! Takes what resident turns have sent, and need not store, over the links to its receivers.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc, watch};
use warpgrain_bridge::resident::{Cause, To};
use warpgrain_bridge::{CallError, Outcome};

use super::Node;
use super::limits::FORWARD_WINDOW;
use super::route::Source;
use super::topics::{FanOut, Purpose, Subscriber};
use super::wire::{Batch, Callee, Verb};
use crate::envelope::topic_types;
use crate::host::Deadline;
use crate::outbox::{Sent, must_store};

pub struct Forwarding {
    /// Bounded by the credits that the outputs hold.
    queue: mpsc::UnboundedSender<(u64, Sent)>,
    waiting: Mutex<Option<mpsc::UnboundedReceiver<(u64, Sent)>>>,
    /// The next output's number, and the numbers of those that have not arrived.
    open: watch::Sender<(u64, BTreeSet<u64>)>,
}

impl Default for Forwarding {
    fn default() -> Self {
        let (queue, waiting) = mpsc::unbounded_channel();
        Self { queue, waiting: Mutex::new(Some(waiting)), open: watch::Sender::default() }
    }
}

impl Forwarding {
    pub fn push(&self, output: Sent) {
        self.open.send_modify(|(next, open)| {
            open.insert(*next);
            drop(self.queue.send((*next, output)));
            *next += 1;
        });
    }

    /// Ends once all outputs so far have their places at their receivers.
    pub fn flushed(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut open = self.open.subscribe();
        let end = open.borrow().0;
        async move { drop(open.wait_for(|(_, open)| open.first().is_none_or(|&it| it >= end)).await) }
    }
}

impl Node {
    pub async fn keep_forwarding(self: Arc<Self>) {
        let Some(mut queue) = self.forwarding.waiting.lock().take() else { return };
        let window = Arc::new(Semaphore::new(FORWARD_WINDOW));
        while let Some((number, output)) = queue.recv().await {
            let (mut sent, node) = (Vec::new(), self.clone());
            match self.batches_of(&output) {
                Err(refusal) => output.cause.fail(refusal),
                Ok(batches) => {
                    for batch in batches {
                        let room = window
                            .clone()
                            .acquire_many_owned(batch.weight().min(FORWARD_WINDOW) as u32)
                            .await;
                        let source =
                            Source::of_turn(Deadline::after(Duration::MAX), output.cause.clone());
                        let gathered = self.send(batch, source);
                        let cause: Cause = output.cause.clone();
                        sent.push(tokio::spawn(async move {
                            let _room = room;
                            gathered.await.errors().for_each(|error| cause.fail(error.clone()));
                        }));
                    }
                }
            }
            tokio::spawn(async move {
                futures::future::join_all(sent).await;
                drop(output);
                node.forwarding.open.send_modify(|(_, open)| _ = open.remove(&number));
            });
        }
    }

    /// An output's messages, in batches that each weigh a small part of the window.
    fn batches_of<'a>(
        &self,
        output: &'a Sent,
    ) -> Result<impl Iterator<Item = Batch> + use<'a>, CallError> {
        let (messages, mut callee) = (Vec::from_iter(output.batch.iter()), None);
        let mut subscribers = Arc::<[Subscriber]>::default();
        match output.batch.to {
            To::Method(method) | To::All(method) => {
                let verb =
                    if let To::All(_) = output.batch.to { Verb::CallAll } else { Verb::Accept };
                callee = Some(Callee {
                    verb,
                    reply: None,
                    one_way: true,
                    ..self.catalog.methods[method].clone()
                });
            }
            To::Topic(number) => {
                let topic = &self.catalog.program.topics[number];
                let all = self
                    .interests
                    .subscribers(&topic.name, topic_types([topic.message, topic.key, topic.reply]));
                let mut all = all
                    .map_err(|kind| CallError::new(kind, Outcome::DidNotRun, &*topic.name))?
                    .to_vec();
                if all.is_empty() && !output.recovered {
                    self.hosts.site.runtime.count_unheard(messages.len());
                }
                all.retain(|it| {
                    it.stored.as_ref().is_none_or(|it| !must_store(output.from, it.durability))
                });
                subscribers = all.into();
            }
            To::Subscriber(_) => unreachable!("no grain subscribes on a node's device"),
        }
        let copies: usize = subscribers.iter().map(Subscriber::messages).sum();
        let each =
            (output.batch.key_size + output.batch.argument_size + super::limits::MESSAGE_WEIGHT)
                * copies.max(1);
        let at_once = (FORWARD_WINDOW / 8 / each).max(1);
        let batch = move |first: usize| {
            let (part, mut batch) =
                (&messages[first..messages.len().min(first + at_once)], Batch::default());
            match &callee {
                Some(callee) => {
                    batch.callees.push(callee.clone());
                    for (key, argument) in part {
                        let argument = batch.add_argument(argument);
                        match callee.verb {
                            Verb::CallAll => {
                                (0..=u8::MAX).for_each(|shard| batch.add(0, &[shard], argument))
                            }
                            _ => batch.add(0, key, argument),
                        }
                    }
                }
                None => {
                    let fan_out = FanOut::new(&mut batch, subscribers.clone(), Purpose::Accept);
                    fan_out.add(&mut batch, part.len(), |at| part[at], |_, _| {});
                }
            }
            batch
        };
        Ok((0..output.batch.count).step_by(at_once).map(batch).filter(|batch| batch.len() > 0))
    }
}
