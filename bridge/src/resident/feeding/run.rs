//! Feeding resident grains from a queue on the host.
//!
//! A task takes some of the queue's messages, and takes no more until their turns have run. So
//! grains that fall behind fill the queue, and its [`Overflow`](crate::resident::Overflow) applies. A
//! snapshot finds each message in one place: in the queue, stashed for its grain, or in that
//! grain's state.

use std::future::poll_fn;
use std::sync::Arc;

use warpgrain_kernels::runtime::Program;
use warpgrain_kernels::runtime::cell::{self, words_for};

use crate::Outcome;
use crate::resident::hub::Hub;
use crate::resident::lane::{Exception, Outcomes, Request};
use crate::resident::limits::FED_AT_ONCE;
use crate::resident::memory::home::new_sender;
use crate::resident::part::Part;
use crate::resident::routing::{Receiver, Wanted};
use crate::resident::step::sweep::{Swept, sweep};
use crate::resident::subscribers::{Feed, Queue, TopicBatch};

impl Feed {
    /// `None` for a subscriber on the host.
    pub(crate) fn of(wanted: &Wanted) -> Option<Self> {
        let topic_key = words_for(wanted.types.key.size);
        let (method, key, first) = match &wanted.receiver {
            Receiver::Keyed { method } => (*method, Vec::new(), 0),
            Receiver::Grain { method, key } => (*method, key.clone(), topic_key),
            Receiver::All { method } => (*method, Vec::new(), topic_key),
            Receiver::Host { .. } => return None,
        };
        let kept = first..topic_key + words_for(wanted.types.message.size);
        Some(Self { method, to_all: matches!(wanted.receiver, Receiver::All { .. }), key, kept })
    }

    /// Runs the queue's messages until it has ended.
    pub(crate) async fn run(&self, hub: &Arc<Hub>, queue: &Arc<Queue>) {
        while poll_fn(|cx| queue.poll_ready(cx)).await {
            if self.to_all { self.sweep(hub, queue).await } else { self.call(hub, queue).await }
        }
    }

    /// Gives the next message to all grains of the type.
    async fn sweep(&self, hub: &Arc<Hub>, queue: &Arc<Queue>) {
        let _alone = hub.pauses.begin_walk().await;
        hub.injector.broadcast(hub).await;
        let Some(batch) = queue.take(1).pop() else { return };
        let (method, argument) = (self.method, self.message(batch.run().words));
        let flags = batch.flags | if batch.asked { cell::GATHER } else { 0 };
        let mut parts = match sweep(hub, method, &argument, batch.generation, flags).await {
            Ok(Swept { gathered, mut parts, .. }) => {
                let key_words = hub.program.grain_of(method).key_words;
                let entries =
                    gathered.chunks_exact((key_words + self.reply_words(&hub.program)).max(1));
                let entries = entries.map(|entry| entry.split_at(key_words));
                parts.extend(entries.map(|(key, reply)| Part::reply(key.to_vec(), reply.to_vec())));
                parts
            }
            Err(kind) => {
                vec![Part::failure(hub.plan.error(kind, Outcome::MayHaveRun, method, None))]
            }
        };
        parts.sort_by(|a, b| a.key.iter().rev().cmp(b.key.iter().rev()));
        batch.finish(&hub.failures, parts);
    }

    /// Gives each of the next messages to its grain.
    async fn call(&self, hub: &Arc<Hub>, queue: &Arc<Queue>) {
        let no_snapshot = hub.pauses.transfers.read().await;
        let batches = queue.take(FED_AT_ONCE);
        let (port, sender) = (hub.port(queue.id() as usize), new_sender());
        let send = |run: &[TopicBatch]| {
            let (mut words, count) = (Vec::new(), run.iter().map(|batch| batch.count).sum());
            run.iter().for_each(|batch| self.messages(batch.run(), &mut words));
            let asked = run.iter().any(|batch| batch.asked);
            let reply = if asked { self.reply_words(&hub.program) } else { 0 };
            let stride = self.key.len() + self.kept.len();
            let request = Request::new(cell::CALL, self.method as u32, stride, reply);
            let request =
                Request { sender, ..request.in_generation(run[0].generation, run[0].flags) };
            let pending = port.submit_each(request, count, |at| &words[at * stride..][..stride]);
            (pending, run.len())
        };
        let runs = batches.chunk_by(|a, b| (a.generation, a.flags) == (b.generation, b.flags));
        let sent: Vec<_> = runs.map(send).collect();

        // A stashed message may wait for long, and snapshots must not wait with it. A lane that has
        // closed ends the operations too.
        port.all_read(sender).await.ok();
        drop(no_snapshot);

        let mut batches = batches.into_iter();
        for (pending, count) in sent {
            let mut outcomes = pending.await;
            for (index, batch) in batches.by_ref().take(count).enumerate() {
                // Each publish from the host has a batch of its own.
                if batch.publisher.is_some() {
                    let parts = self.outcome(hub, &batch, &mut outcomes, index);
                    batch.finish(&hub.failures, parts);
                }
            }
        }
    }

    /// What became of the batch that was message `index` of an operation.
    fn outcome(
        &self,
        hub: &Hub,
        batch: &TopicBatch,
        outcomes: &mut Outcomes,
        index: usize,
    ) -> Vec<Part> {
        match outcomes.exceptions.remove(&index) {
            Some(Exception::Parts(parts, _)) => parts,
            None if index < outcomes.answered => {
                let reply = outcomes.reply(index);
                Vec::from_iter(batch.asked.then(|| Part::reply(Vec::new(), reply.to_vec())))
            }
            _ => {
                let kind =
                    outcomes.end.as_ref().map_or(hub.status.why_closed(), |end| end.kind.clone());
                let key = self.message(batch.run().words);
                vec![Part::failure(hub.plan.error(
                    kind,
                    Outcome::MayHaveRun,
                    self.method,
                    Some(&key),
                ))]
            }
        }
    }

    fn reply_words(&self, program: &Program) -> usize {
        words_for(program.methods[self.method].handler.reply.size)
    }
}
