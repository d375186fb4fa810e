//! Takes what resident turns have sent, and need not store, to its receivers off the device.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use tokio::sync::Semaphore;
use warpgrain_bridge::CallError;
use warpgrain_bridge::resident::To;

use super::Topics;
use super::fan_out::Purpose;
use crate::directory::Published;
use crate::durable::outbox::Sent;
use crate::limits::{FORWARD_WINDOW, MESSAGE_WEIGHT};
use crate::router::{Batch, Callee, Source, Verb};
use crate::time::Deadline;

impl Topics {
    pub(super) async fn keep_forwarding(self: Arc<Self>) {
        let (forwarding, window) =
            (&self.outbox().forwarding, Arc::new(Semaphore::new(FORWARD_WINDOW)));
        let mut queue = forwarding.take_queue();
        while let Some((number, output)) = queue.recv().await {
            // Its turn may have subscribed, and its receiver may publish.
            self.outbox().until_wishes_known().await;
            let messages = Vec::from_iter(output.batch.iter());
            let copies = match output.topic {
                Some(_) => self.copies(&output.members),
                None if matches!(output.batch.to, To::All(_)) => crate::format::SHARDS,
                None => 1,
            };
            let each = (output.batch.key_size + output.batch.argument_size + MESSAGE_WEIGHT)
                * copies.max(1);
            let mut sent = Vec::new();
            for part in messages.chunks((FORWARD_WINDOW / 8 / each).max(1)).filter(|_| copies > 0) {
                // Alone, each exit's credit is the bound, and one slow topic must not hold up another.
                let weight = if self.router.is_alone() {
                    0
                } else {
                    (each * part.len()).min(FORWARD_WINDOW)
                };
                let room = window.clone().acquire_many_owned(weight as u32).await;
                let (arrived, cause) = (self.forward(&output, part), output.cause.clone());
                sent.push(tokio::spawn(async move {
                    let (_room, (errors, overfull)) = (room, arrived.await);
                    errors.into_iter().for_each(|error| cause.fail(error));
                    overfull
                }));
            }
            drop(messages);
            let topics = self.clone();
            self.outbox().spawn(async move {
                let overfull = Vec::from_iter(join_all(sent).await.into_iter().flatten().flatten());
                let Sent { credit: _credit, named, cause, .. } = output;
                drop(cause);
                topics.outbox().forwarding.note_arrived(number);
                // The credit makes the turns that publish next wait.
                topics.until_queues_have_room(&overfull).await;
                while !topics.until_named_have_room(&named, Duration::MAX).await {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            });
        }
    }

    /// Sends some of an output's messages. Gives the failures, and the queues that are beyond their capacity.
    fn forward(
        self: &Arc<Self>,
        output: &Sent,
        part: &[(&[u8], &[u8])],
    ) -> BoxFuture<'static, (Vec<CallError>, Vec<Verb>)> {
        let source = Source::of_turn(Deadline::after(Duration::MAX), output.cause.clone());
        let (verb, method) = match (output.topic, output.batch.to) {
            (Some(topic), _) => {
                let topic = &self.directory.handlers_topics[topic];
                let published =
                    Published::new(topic.name.clone(), topic.form.clone(), part.iter().copied());
                let heard = self.fan_out(
                    &published,
                    output.members.clone(),
                    if output.is_of_step { Purpose::Step } else { Purpose::Accept },
                    (source, output.recovered),
                );
                return heard.map(|heard| (heard.errors(), heard.overfull_queues())).boxed();
            }
            (None, To::Method(method)) => (Verb::Accept, method),
            (None, To::All(method)) => (Verb::CallAll, method),
            (None, other) => unreachable!("{other:?} is a topic's"),
        };
        let (mut batch, address) =
            (Batch::default(), &self.router.receivers().resident(method).address);
        batch.terms.recovered = output.recovered;
        batch.callees.push(Callee { one_way: true, ..Callee::at(verb, address.clone()) });
        for (key, argument) in part {
            let argument = batch.add_argument(argument);
            match verb {
                Verb::CallAll => (0..=u8::MAX).for_each(|shard| batch.add(0, &[shard], argument)),
                _ => batch.add(0, key, argument),
            }
        }
        self.router
            .send(batch, source)
            .map(|gathered| (gathered.errors().cloned().collect(), Vec::new()))
            .boxed()
    }
}
