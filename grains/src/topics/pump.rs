//! Moves a topic's messages from their queue into host grains' mailboxes.
//!
//! A pump lets only so many messages wait for room in mailboxes, so its queue fills and the
//! subscription's overflow policy comes into play. It never waits for a turn: that answers by itself.

use std::any::{Any, TypeId, type_name};
use std::collections::HashMap;
use std::sync::Arc;

use futures::StreamExt;
use futures::future::BoxFuture;
use tokio::sync::Mutex;
use tokio::task::{self, JoinHandle};
use warpgrain_bridge::resident::{self, Cause, Deliveries, Delivery, QueueOptions, Subscription};
use warpgrain_bridge::topic::TopicError;
use warpgrain_bridge::{DeviceData, DeviceKey};

use super::everyone::{self, Gather};
use crate::grain::Key;
use crate::host::{Asker, HostGrain, HostMethod, Hosts, Origin, Payload, unpack};
use crate::outbox::{Outbox, Subscribed, must_store};
use futures::FutureExt;
use futures::stream::FuturesUnordered;
use warpgrain_bridge::CallError;
use warpgrain_bridge::resident::{Durability, Responder};

/// A host grain's method as a subscriber.
pub(super) struct Outlet<M, K> {
    pub grain: &'static str,
    /// The grain's type, the method, and which of its grains.
    identity: (TypeId, u16, Whom),
    reply: (TypeId, &'static str),
    post: Post<M, K>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Whom {
    Keyed,
    One(Vec<u8>),
    All,
}

enum Post<M, K> {
    ToOne(ToOne<M, K>),
    ToAll(ToAll<M>),
}

type ToOne<M, K> = Box<dyn Fn(&Hosts, K, M, Origin) -> BoxFuture<'static, ()> + Send + Sync>;
type ToAll<M> = Box<dyn Fn(&Hosts, M, Source, Gather) -> BoxFuture<'_, ()> + Send + Sync>;

impl<M: DeviceData, K: DeviceKey> Outlet<M, K> {
    pub fn one<G: HostGrain, X: 'static>(method: HostMethod<G, M, X>, key: G::Key) -> Self {
        Self::to_one(method, Whom::One(key.encode()), move |_| key.clone())
    }

    pub fn keyed<G: HostGrain, X: 'static>(
        method: HostMethod<G, M, X>,
        convert: fn(K) -> G::Key,
    ) -> Self {
        Self::to_one(method, Whom::Keyed, convert)
    }

    pub fn all<G: HostGrain, X: 'static>(method: HostMethod<G, M, X>) -> Self {
        let post: ToAll<M> = Box::new(move |hosts, message, source, gather| {
            Box::pin(everyone::deliver(hosts, method, message, source, gather))
        });
        Self::new(method, Whom::All, Post::ToAll(post))
    }

    fn to_one<G: HostGrain, X: 'static>(
        method: HostMethod<G, M, X>,
        whom: Whom,
        key_for: impl Fn(K) -> G::Key + Send + Sync + 'static,
    ) -> Self {
        let post: ToOne<M, K> = Box::new(move |hosts, key, message, origin| {
            hosts.deliver(method, &key_for(key), message, origin)
        });
        Self::new(method, whom, Post::ToOne(post))
    }

    fn new<G: HostGrain, X: 'static>(
        method: HostMethod<G, M, X>,
        whom: Whom,
        post: Post<M, K>,
    ) -> Self {
        Self {
            grain: G::NAME,
            identity: (TypeId::of::<G>(), method.index(), whom),
            reply: (TypeId::of::<X>(), type_name::<X>()),
            post,
        }
    }

    /// Refuses a grain type that the silo lacks, and a reply that an `R` cannot stand for.
    pub fn check<R: DeviceData>(&self, hosts: &Hosts, topic: &str) -> Result<(), TopicError> {
        if !hosts.has(self.identity.0) {
            return Err(TopicError::Unregistered(self.grain));
        }
        if R::SIZE > 0 && TypeId::of::<R>() != self.reply.0 {
            let (topic, expected, found) = (topic.to_owned(), type_name::<R>(), self.reply.1);
            return Err(TopicError::TypeMismatch { topic, part: "reply", expected, found });
        }
        Ok(())
    }

    /// Up to `window` messages of a keyed subscription wait for room, so a slow grain holds up no other.
    async fn pump<R: DeviceData>(
        self,
        hosts: &Hosts,
        mut queue: Deliveries<M, K, R>,
        window: usize,
    ) {
        let window = if self.identity.2 == Whom::Keyed { window.min(queue.capacity()) } else { 1 };
        let (backlog, mut waiting) = (&hosts.site.outbox.backlog, FuturesUnordered::new());
        loop {
            let delivery = tokio::select! {
                biased;
                Some(()) = waiting.next() => continue,
                delivery = queue.next(), if waiting.len() < window => delivery,
            };
            let Some(Delivery { key, message, responder, .. }) = delivery else { return };
            if backlog.is_congested() && hosts.is_serving() {
                backlog.room().await;
            }
            let source = Source::of(&responder);
            match &self.post {
                Post::ToAll(post) => {
                    post(hosts, message, source, everyone::gather(responder)).await
                }
                Post::ToOne(post) => {
                    let origin = source.origin(move |result| match result {
                        Ok(reply) => responder.reply(reply_of(reply)),
                        Err(error) => responder.fail(error),
                    });
                    let mut room = post(hosts, key, message, origin);
                    if (&mut room).now_or_never().is_none() {
                        waiting.push(room);
                    }
                }
            }
        }
    }
}

/// What all the turns for one of a topic's messages share.
pub(super) struct Source {
    cause: Option<Cause>,
    asker: Option<Asker>,
    recovered: bool,
}

impl Source {
    fn of<R: DeviceData>(responder: &Responder<R>) -> Self {
        let asker = responder.asker().map(|asker| Arc::new(asker) as Asker);
        Self { cause: responder.cause().cloned(), asker, recovered: responder.is_recovered() }
    }

    pub fn origin(
        &self,
        listener: impl FnOnce(Result<Payload, CallError>) + Send + 'static,
    ) -> Origin {
        Origin {
            cause: self.cause.clone(),
            is_asked: self.asker.is_some(),
            asker: self.asker.clone(),
            recovered: self.recovered,
            listener: Some(Box::new(listener)),
            ..Origin::default()
        }
    }
}

/// How a pump takes its messages.
pub(super) struct Intake {
    pub options: QueueOptions,
    pub window: usize,
    /// Its grains, if the outbox is to serve them with what stored resident grains publish.
    pub stored: Option<Subscribed>,
}

/// A turn's reply, on a topic that may want none.
pub(super) fn reply_of<R: DeviceData>(reply: Payload) -> R {
    if R::SIZE == 0 { R::load(&[]) } else { unpack(reply) }
}

/// An outlet's identity, and the topic's key and reply types.
type Identity = ((TypeId, u16, Whom), TypeId);

/// Under which the device hands the outbox a subscriber's messages, until its queue has ended.
struct Token(Arc<Outbox>, u64);

impl Drop for Token {
    fn drop(&mut self) {
        self.0.remove_output(self.1);
    }
}

struct Pump {
    /// The bridge's `Subscriber` for the pump's queue.
    subscriber: Box<dyn Any + Send + Sync>,
    task: JoinHandle<()>,
}

/// The pumps of a silo. All subscriptions of one subscriber share a pump and its queue, which is
/// how it gets a message once however many of them match.
pub(crate) struct Pumps {
    hosts: Arc<Hosts>,
    running: Arc<Mutex<HashMap<Identity, Pump>>>,
}

impl Pumps {
    pub fn new(hosts: Arc<Hosts>) -> Self {
        Self { hosts, running: Arc::default() }
    }

    /// Has `join` subscribe the outlet's queue, which is made if there is none.
    pub(super) async fn connect<M: DeviceData, K: DeviceKey, R: DeviceData, F>(
        &self,
        outlet: Outlet<M, K>,
        Intake { options, window, stored }: Intake,
        join: impl Fn(resident::Subscriber<M, K, R>) -> F,
    ) -> Result<Subscription, TopicError>
    where
        F: Future<Output = Result<Subscription, TopicError>>,
    {
        let identity = (outlet.identity.clone(), TypeId::of::<(K, R)>());
        let mut running = self.running.lock().await;
        let known = running.get(&identity).and_then(|pump| pump.subscriber.downcast_ref().cloned());
        if let Some(subscriber) = known {
            match join(subscriber).await {
                Err(TopicError::Ended) => {}
                joined => return joined,
            }
        }

        let output = stored.map(|it| {
            (
                it.durability,
                Token(self.hosts.site.outbox.clone(), self.hosts.site.outbox.add_output(it)),
            )
        });
        let options = output.iter().fold(options, |options, (to, token)| {
            let stores = must_store(Durability::Checkpointed, *to);
            options.stored_from(
                if stores { Durability::Checkpointed } else { Durability::Durable },
                token.1,
            )
        });
        let queue = self.hosts.site.runtime.host_subscriber(options.label(outlet.grain))?;
        let subscriber = resident::Subscriber::host(&queue);
        let subscription = join(subscriber.clone()).await?;
        let earlier = running.remove(&identity);
        let (hosts, all, own) = (self.hosts.clone(), self.running.clone(), identity.clone());
        let task = self.hosts.site.clock.runtime().spawn(async move {
            // What an ended subscription left in its queue was published first.
            if let Some(earlier) = earlier {
                _ = earlier.task.await;
            }
            outlet.pump(&hosts, queue, window).await;
            drop(output);
            let mut all = all.lock().await;
            if all.get(&own).is_some_and(|pump| pump.task.id() == task::id()) {
                all.remove(&own);
            }
        });
        running.insert(identity, Pump { subscriber: Box::new(subscriber), task });
        Ok(subscription)
    }
}
