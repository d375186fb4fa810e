//! The queues that grains have asked for, and the tasks that empty them.
//!
//! Each silo that publishes has its own queue in front of such a subscriber. Its pump lets only so
//! many messages wait for the grains, so the queue fills and the overflow policy comes into play.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::task::{self, JoinHandle};
use warpgrain_bridge::resident::{Deliveries, Delivery, Durability, QueueHandle, QueueOptions};
use warpgrain_bridge::topic::TopicError;

use super::Topics;
use super::fan_out::Purpose;
use crate::directory::{Form, Interest, Published, Reach};
use crate::durable::outbox::must_store;
use crate::router::{Queue, Source};
use crate::time::Deadline;

pub(super) struct Pump {
    /// The queue's number, until it has ended.
    queue: Option<u64>,
    /// None if the device's runtime empties the queue, and ends it.
    task: Option<JoinHandle<()>>,
}

impl Topics {
    /// The number of a subscriber's queue, which is made if need be. None if it is to have none.
    pub(super) fn queue_of(
        self: &Arc<Self>,
        interest: &Arc<Interest>,
        form: &Arc<Form>,
    ) -> Result<Option<u64>, TopicError> {
        let Some((grains, (capacity, overflow))) = interest.queued().zip(interest.queue) else {
            return Ok(None);
        };
        let (queued, mut pumps) = ((grains.clone(), interest.types), self.pumps.lock());
        let known = pumps.get(&queued).and_then(|pump| pump.queue);
        if known.is_some() || !self.directory.has_queued(&queued) {
            return Ok(known);
        }

        let mut options = QueueOptions::new().capacity(capacity).overflow(overflow).until_handled();
        let topic = self.topic_of_turns(interest.types);
        // What resident turns store goes to the outbox, and only takes the queue's room.
        let token = topic.map(|topic| self.outbox().add_output(topic, Some(interest.clone())));
        if let Some(token) = token {
            let stores = must_store(Durability::Checkpointed, grains.durability);
            options = options.stored_from(
                if stores { Durability::Checkpointed } else { Durability::Durable },
                token,
            );
        }
        let handle = self.runtime().open_queue(options, form.sizes, topic.is_some())?;
        let (number, earlier) =
            (self.directory.next_number(), pumps.remove(&queued).and_then(|it| it.task));
        self.router.queues.insert(number, Queue { handle: handle.clone(), form: form.clone() });
        // Messages for different grains wait side by side, so that a slow grain holds up no other.
        let window =
            if interest.waits() && matches!(grains.reach, Reach::Keyed | Reach::Converted(_)) {
                capacity
            } else {
                1
            };
        let direct = Arc::new(Interest { queue: None, ..(**interest).clone() });
        let (topics, form, own) = (self.clone(), form.clone(), queued.clone());
        let task = self.router.hosts.site.clock.runtime().spawn(async move {
            // What an ended subscription left in its queue was published first.
            futures::future::OptionFuture::from(earlier).await;
            topics.pump(handle, (direct, form), window).await;
            token.into_iter().for_each(|token| topics.outbox().remove_output(token));
            let mut pumps = topics.pumps.lock();
            if pumps
                .get(&own)
                .and_then(|it| it.task.as_ref())
                .is_some_and(|it| it.id() == task::id())
            {
                pumps.remove(&own);
            }
        });
        pumps.insert(queued, Pump { queue: Some(number), task: Some(task) });
        Ok(Some(number))
    }

    /// Notes the queue that the device's runtime keeps in front of resident grains.
    pub(super) fn adopt_queue(&self, interest: &Interest, handle: QueueHandle, form: Arc<Form>) {
        let Some(grains) = interest.queued() else { return };
        self.pumps.lock().entry((grains.clone(), interest.types)).or_insert_with(|| {
            let number = self.directory.next_number();
            self.router.queues.insert(number, Queue { handle, form });
            Pump { queue: Some(number), task: None }
        });
    }

    pub fn end_unused_queues(&self) {
        let mut pumps = self.pumps.lock();
        for queued in self.directory.take_unqueued() {
            let Some(pump) = pumps.get_mut(&queued) else { continue };
            let queue = pump.queue.take().and_then(|number| self.router.queues.remove(&number));
            match queue {
                Some((_, queue)) if pump.task.is_some() => queue.handle.end(),
                _ if pump.task.is_some() => {}
                _ => drop(pumps.remove(&queued)),
            }
        }
    }

    /// How many messages wait in a subscriber's queue here.
    pub(super) fn depth_of(&self, interest: &Interest) -> usize {
        let number = match &interest.subscriber {
            crate::directory::Subscriber::Stream { node, number } => {
                (*node == self.node_id()).then_some(*number)
            }
            crate::directory::Subscriber::Grains(grains) => {
                self.pumps.lock().get(&(grains.clone(), interest.types)).and_then(|it| it.queue)
            }
        };
        number
            .and_then(|number| self.router.queues.get(&number))
            .map_or(0, |queue| queue.handle.depth())
    }

    async fn pump(
        self: &Arc<Self>,
        queue: QueueHandle,
        (grains, form): (Arc<Interest>, Arc<Form>),
        window: usize,
    ) {
        let mut queue =
            Deliveries::<_, _, ()>::of_bytes(queue, |key, it| Some((key.to_vec(), it.to_vec())));
        let (backlog, mut waiting) = (&self.outbox().backlog, FuturesUnordered::new());
        loop {
            let delivery = tokio::select! {
                biased;
                Some(()) = waiting.next() => continue,
                delivery = queue.next(), if waiting.len() < window => delivery,
            };
            let Some(Delivery { topic, key, message, responder, .. }) = delivery else { break };
            if backlog.is_congested() && self.router.hosts.is_serving() {
                backlog.room().await;
            }
            let (purpose, deadline) = match responder.deadline() {
                Some(at) => (Purpose::Ask, Deadline::at(at)),
                None => (Purpose::Pump, Deadline::after(Duration::MAX)),
            };
            let cause = responder.cause().cloned().unwrap_or_else(|| self.runtime().cause());
            let published = Published::new(topic, form.clone(), [(&key[..], &message[..])]);
            let source = (Source::of_turn(deadline, cause), responder.is_recovered());
            let heard = self.fan_out(&published, vec![grains.clone()], purpose, source);
            waiting.push(async move {
                let said = heard.await.answers().remove(0).into_iter().map(|(_, answer)| answer);
                responder.reply_with_bytes(said.collect());
            });
        }
        waiting.count().await;
    }
}
