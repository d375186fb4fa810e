//! The subscriptions and streams that a silo's program makes, from their start to their end.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use futures::FutureExt;
use warpgrain_bridge::resident::{
    Deliveries, Overflow, QueueHandle, QueueOptions, Runtime, Subscription,
};
use warpgrain_bridge::topic::TopicError;

use super::Topics;
use crate::directory::{Change, Form, Interest, Queued, Signature, Subscriber};
use crate::router::Queue;

#[derive(Default)]
pub(super) struct Own {
    /// By their numbers.
    subscriptions: HashMap<u64, Held>,
    /// For grains: how many subscriptions they have, and the queue that the first asked for.
    grains: HashMap<Queued, (usize, Option<(usize, Overflow)>)>,
    /// The subscriptions of each stream that has not ended.
    streams: HashMap<u64, BTreeSet<u64>>,
    is_closed: bool,
}

struct Held {
    interest: Arc<Interest>,
    /// Its parts in the device's registry.
    routes: Vec<Subscription>,
}

/// A subscription that is to be made.
pub(crate) struct Asked<'a> {
    pub pattern: &'a str,
    pub types: Signature,
    pub subscriber: Subscriber,
    pub queue: Option<(usize, Overflow)>,
    pub high_priority: bool,
    /// Puts resident grains into a device's registry, and gives the form of their messages.
    pub on_device: Option<OnDevice<'a>>,
}

type OnDevice<'a> =
    Box<dyn FnOnce(&Runtime) -> Result<(Subscription, Arc<Form>), TopicError> + Send + 'a>;

/// The number of a subscription for which the program has no handle yet. A drop ends it.
struct Unconfirmed<'a>(&'a Arc<Topics>, u64);

impl Drop for Unconfirmed<'_> {
    fn drop(&mut self) {
        self.0.remove_in_background(self.1);
    }
}

impl Topics {
    /// Ends once every publish that starts, anywhere, reaches the subscriber.
    pub(crate) async fn subscribe(
        self: &Arc<Self>,
        asked: Asked<'_>,
    ) -> Result<Subscription, TopicError> {
        let (number, is_on_device, is_known) = self.add(asked)?;
        let unconfirmed = Unconfirmed(self, number);
        if is_on_device {
            self.runtime().routing_applied().await;
        }
        if !is_known.await {
            let why = "not every node has confirmed the subscription in time; try again";
            return Err(TopicError::Cluster(why.to_owned()));
        }
        std::mem::forget(unconfirmed);
        let topics = Arc::downgrade(self);
        let end = move || async move {
            if let Some(topics) = topics.upgrade() {
                topics.unsubscribe(number).await;
            }
        };
        Ok(Subscription::outside(number, Box::new(move || end().boxed())))
    }

    /// Gives its number, whether the device's registry has changed, and what [`Self::change`] does.
    fn add(
        self: &Arc<Self>,
        asked: Asked<'_>,
    ) -> Result<(u64, bool, impl Future<Output = bool> + use<>), TopicError> {
        let Asked {
            pattern,
            types: (types, own_types),
            subscriber,
            mut queue,
            high_priority,
            on_device,
        } = asked;
        let (mut own, number) = (self.own.lock(), self.directory.next_number());
        if own.is_closed {
            return Err(TopicError::ShutDown);
        }
        self.directory.check_room()?;
        let mut on_this_device = None;
        match &subscriber {
            Subscriber::Stream { number: stream, .. } => {
                own.streams.get_mut(stream).ok_or(TopicError::Ended)?.insert(number);
            }
            Subscriber::Grains(grains) => {
                let queued = (grains.clone(), types);
                let first = own.grains.get(&queued).map_or(queue, |it| it.1);
                if let Some(on_device) = on_device {
                    if queue.is_some()
                        && first.is_none()
                        && grains.reach != crate::directory::Reach::All
                    {
                        return Err(TopicError::NoQueue);
                    }
                    on_this_device =
                        self.router.is_alone().then(|| on_device(self.runtime())).transpose()?;
                }
                queue = first;
                own.grains.entry(queued).or_insert((0, queue)).0 += 1;
            }
        }
        let (pattern, since) = (pattern.into(), number);
        let interest = Arc::new(Interest {
            pattern,
            types,
            own_types,
            subscriber,
            queue,
            high_priority,
            since,
            is_lasting: false,
        });
        let mut routes = Vec::new();
        if let Some((route, form)) = on_this_device {
            route
                .queue()
                .into_iter()
                .for_each(|queue| self.adopt_queue(&interest, queue, form.clone()));
            routes.push(route);
        }
        // What turns have published so far is for those who had subscribed by then.
        let is_heard = self.is_heard_from_turns(&interest);
        if is_heard {
            self.outbox().take_outputs();
        }
        let is_known = self.change(vec![Change::Own([0, number], Some(interest.clone()))]);
        self.outbox().note_subscribed(&interest);
        let routed = self.route_turns(&interest, &mut routes);
        let is_on_device = is_heard || !routes.is_empty();
        own.subscriptions.insert(number, Held { interest, routes });
        drop(own);
        routed.inspect_err(|_| self.remove_in_background(number))?;
        Ok((number, is_on_device, is_known))
    }

    async fn unsubscribe(self: &Arc<Self>, number: u64) {
        let interest = self.own.lock().subscriptions.get(&number).map(|it| it.interest.clone());
        if interest.is_some_and(|interest| self.is_heard_from_turns(&interest)) {
            // What turns have published so far is still for it.
            self.runtime().routing_applied().await;
            self.outbox().take_outputs();
        }
        self.remove(number).await;
    }

    fn remove_in_background(self: &Arc<Self>, number: u64) {
        let mut rest = self.remove(number).boxed();
        if (&mut rest).now_or_never().is_none() {
            self.outbox().spawn(rest);
        }
    }

    /// Takes a subscription out of the directory. The future ends once no publish reaches it.
    fn remove(self: &Arc<Self>, number: u64) -> impl Future<Output = ()> + Send + use<> {
        let mut own = self.own.lock();
        let (mut routes, mut ended, mut is_known) = (Vec::new(), None, None);
        if let Some(held) = own.subscriptions.remove(&number) {
            match &held.interest.subscriber {
                Subscriber::Stream { number: stream, .. } => {
                    let is_last = own
                        .streams
                        .get_mut(stream)
                        .is_some_and(|all| all.remove(&number) && all.is_empty());
                    ended = is_last.then(|| own.streams.remove(stream)).map(|_| *stream);
                }
                Subscriber::Grains(grains) => {
                    let queued = (grains.clone(), held.interest.types);
                    let (count, _) = own.grains.get_mut(&queued).expect("it was counted");
                    *count -= 1;
                    if *count == 0 {
                        own.grains.remove(&queued);
                    }
                }
            }
            self.outbox().note_unsubscribed(&held.interest);
            is_known = Some(self.change(vec![Change::Own([0, number], None)]));
            routes = held.routes;
            routes.extend(self.take_unused_exits());
        }
        let topics = self.clone();
        async move {
            futures::future::join_all(routes.into_iter().map(Subscription::unsubscribe)).await;
            futures::future::OptionFuture::from(is_known).await;
            if let Some((_, queue)) = ended.and_then(|stream| topics.router.queues.remove(&stream))
            {
                queue.handle.end();
            }
        }
    }

    /// Opens a stream that has no subscription yet. `read` makes its reader.
    pub(crate) fn open_stream<M, K, R>(
        self: &Arc<Self>,
        (types, form): (u64, Arc<Form>),
        options: QueueOptions,
        read: impl FnOnce(QueueHandle) -> Deliveries<M, K, R>,
    ) -> Result<Deliveries<M, K, R>, TopicError> {
        let (number, topics) = (self.directory.next_number(), Arc::downgrade(self));
        options.check()?;
        #[cfg(feature = "cluster")]
        let options = self.peers().map_or(options, |peers| peers.open_stream(number, options));
        let handle =
            self.runtime().open_queue(options, form.sizes, self.topic_of_turns(types).is_some())?;
        self.own.lock().streams.insert(number, BTreeSet::new());
        self.router.queues.insert(number, Queue { handle: handle.clone(), form });
        Ok(read(handle).owned(number, move || {
            if let Some(topics) = topics.upgrade() {
                topics.drop_stream(number);
            }
        }))
    }

    fn drop_stream(self: &Arc<Self>, stream: u64) {
        let subscriptions = self.own.lock().streams.remove(&stream);
        subscriptions.into_iter().flatten().for_each(|number| self.remove_in_background(number));
        self.router.queues.remove(&stream);
        #[cfg(feature = "cluster")]
        if let Some(peers) = self.peers() {
            peers.close_stream(stream);
        }
    }

    /// Ends all streams, after the messages that they hold.
    pub fn close(&self) {
        self.own.lock().is_closed = true;
        let queues = Vec::from_iter(self.router.queues.iter().map(|queue| queue.handle.clone()));
        queues.iter().for_each(QueueHandle::end);
    }
}
