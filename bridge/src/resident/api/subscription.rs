//! Subscribers, and the subscriptions that join them to topics.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use warpgrain_kernels::grain::{DeviceKey, Method, Resident, TypeInfo};
use warpgrain_kernels::id::fnv1a;
use warpgrain_kernels::layout::DeviceData;

use super::method_id::MethodId;
use crate::resident::api::deliveries::Deliveries;
use crate::resident::api::queue_handle::QueueHandle;
use crate::resident::hub::Hub;
use crate::resident::memory::words;
use crate::resident::routing::{Receiver, Wanted};
use crate::resident::subscribers::{Feed, Overflow, Queue, QueueOptions};
use crate::topic::TopicError;
use crate::topic::types::{Types, checked_types, types_of};

/// Where the messages of a [`Topic<M, K, R>`](crate::Topic) go.
///
/// A resident method must reply `R`, unless that is `()`.
#[must_use]
pub struct Subscriber<M, K = (), R = ()> {
    target: Target,
    pub(crate) high_priority: bool,
    queue: Option<QueueOptions>,
    types: PhantomData<fn(M, K) -> R>,
}

#[derive(Clone)]
enum Target {
    Resident { name: &'static str, method: MethodId, reach: Reach },
    Host(Arc<Queue>),
}

#[derive(Clone)]
enum Reach {
    Keyed,
    Grain(Vec<u32>),
    All,
}

impl<M: DeviceData, K: DeviceKey, R: DeviceData> Subscriber<M, K, R> {
    /// The grain whose key the message carries.
    pub fn keyed<G: Resident<Key = K>, X: DeviceData>(method: Method<G, M, X>) -> Self {
        Self::resident(method, Reach::Keyed)
    }

    /// One grain.
    pub fn grain<G: Resident, X: DeviceData>(method: Method<G, M, X>, key: G::Key) -> Self {
        Self::resident(method, Reach::Grain(words::of(&key)))
    }

    /// Every grain of a type that has been activated. They count as one subscriber, and answer an
    /// ask one by one.
    pub fn all<G: Resident, X: DeviceData>(method: Method<G, M, X>) -> Self {
        Self::resident(method, Reach::All)
    }

    /// A stream on the host.
    pub fn host(deliveries: &Deliveries<M, K, R>) -> Self {
        Self::new(Target::Host(deliveries.handle().0.queue.clone()))
    }

    /// Offers each message to this subscriber before those of ordinary priority. Different grains
    /// still run side by side.
    pub fn high_priority(self) -> Self {
        Self { high_priority: true, ..self }
    }

    /// How many messages queue on the host while resident grains take earlier ones. 65,536 by
    /// default.
    ///
    /// [`keyed`](Self::keyed) and [`grain`](Self::grain) get a queue only by this or by
    /// [`overflow`](Self::overflow); without one, their messages never leave the device. A
    /// subscriber has one queue for all its subscriptions, made as the first one says. Asking for
    /// one when the first did not, or for a stream, is a [`TopicError::NoQueue`].
    pub fn capacity(self, messages: usize) -> Self {
        Self { queue: Some(self.queue.unwrap_or_default().capacity(messages)), ..self }
    }

    /// What happens when that queue is full. [`Overflow::Wait`] alone asks for no queue, since
    /// senders wait without one too.
    pub fn overflow(self, overflow: Overflow) -> Self {
        let queue = self.queue.or((overflow != Overflow::Wait).then(QueueOptions::new));
        Self { queue: queue.map(|queue| queue.overflow(overflow)), ..self }
    }

    /// Asks for this queue.
    #[doc(hidden)]
    pub fn queue(self, options: QueueOptions) -> Self {
        Self { queue: Some(options), ..self }
    }

    fn resident<G: Resident, X: DeviceData>(method: Method<G, M, X>, reach: Reach) -> Self {
        Self::new(Target::Resident { name: G::NAME, method: MethodId::of(method), reach })
    }

    fn new(target: Target) -> Self {
        Self { target, high_priority: false, queue: None, types: PhantomData }
    }

    /// The routing entry, for a subscription to `topic`.
    pub(crate) fn wanted(&self, hub: &Hub, topic: &str) -> Result<Wanted, TopicError> {
        let types = checked_types(types_of::<M, K, R>())?;
        if hub.status.is_closed() {
            return Err(TopicError::ShutDown);
        }
        match &self.target {
            Target::Host(_) if self.queue.is_some() => Err(TopicError::NoQueue),
            Target::Host(queue) => {
                let own = hub.hosts.get(queue.id()).filter(|own| Arc::ptr_eq(own, queue));
                own.map(|queue| host_route(&queue, types)).ok_or(TopicError::Ended)
            }
            Target::Resident { name, method: id, reach } => {
                let method = id.number(&hub.program).ok_or(TopicError::Unregistered(name))?;
                if types.reply != TypeInfo::of::<()>() {
                    types.admit(topic, &Types { reply: id.reply, ..types })?;
                }
                let is_durable = hub.plan.is_durable(hub.program.methods[method].grain);
                if is_durable {
                    hub.hosts.has_durable.store(true, Ordering::Release);
                }
                if hub.program.grain_of(method).has_wishes() {
                    hub.outputs.wishes.has_subscribers.store(true, Ordering::Release);
                }
                let receiver = match reach {
                    Reach::Keyed => Receiver::Keyed { method },
                    Reach::Grain(key) => Receiver::Grain { method, key: key.clone() },
                    Reach::All => Receiver::All { method },
                };
                let kernel_id = fnv1a(&hub.program.describe(method, None)) as u16;
                Ok(Wanted { receiver, types, kernel_id, is_durable, queue: self.queue })
            }
        }
    }
}

impl<M, K, R> Clone for Subscriber<M, K, R> {
    fn clone(&self) -> Self {
        Self { target: self.target.clone(), ..*self }
    }
}

impl<M, K, R> fmt::Debug for Subscriber<M, K, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = match &self.target {
            Target::Resident { name, .. } => name,
            Target::Host(_) => "host",
        };
        f.debug_tuple("Subscriber").field(&target).finish()
    }
}

/// A subscription, which lasts until [`unsubscribe`](Self::unsubscribe). A drop leaves it in place.
pub struct Subscription {
    hub: std::sync::Weak<Hub>,
    number: u64,
    /// What ends it, if it is a silo's.
    end: Option<End>,
}

type End = Box<dyn FnOnce() -> futures::future::BoxFuture<'static, ()> + Send + Sync>;

impl Subscription {
    pub(crate) fn new(hub: &Arc<Hub>, number: u64) -> Self {
        Self { hub: Arc::downgrade(hub), number, end: None }
    }

    /// One that is kept outside the runtime, until `end` has run.
    #[doc(hidden)]
    pub fn outside(number: u64, end: End) -> Self {
        Self { hub: Default::default(), number, end: Some(end) }
    }

    /// The queue in front of its subscriber, if there is one.
    #[doc(hidden)]
    pub fn queue(&self) -> Option<QueueHandle> {
        let hub = self.hub.upgrade()?;
        Some(QueueHandle { queue: hub.routing.queue_of(self.number)?, hub })
    }

    /// Ends the subscription. No publish that starts after this returns is delivered through it.
    /// What its queue holds still is.
    pub async fn unsubscribe(self) {
        if let Some(end) = self.end {
            end().await;
        }
        if let Some(hub) = self.hub.upgrade() {
            hub.apply_routing(hub.routing.unsubscribe(self.number).into_iter().collect()).await;
        }
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Subscription").field(&self.number).finish()
    }
}

/// The routing entry of a host subscriber.
pub(crate) fn host_route(queue: &Queue, types: Types) -> Wanted {
    let receiver = Receiver::Host { subscriber: queue.id() };
    Wanted { receiver, types, kernel_id: 0, is_durable: false, queue: None }
}

/// The queue of a new routing entry, if its messages go through the host.
pub(crate) fn open_queue(
    hub: &Arc<Hub>,
    wanted: &Wanted,
) -> Result<Option<Arc<Queue>>, TopicError> {
    let options = match wanted.receiver {
        Receiver::Keyed { .. } | Receiver::Grain { .. } => wanted.queue,
        Receiver::All { .. } => Some(wanted.queue.unwrap_or_default()),
        Receiver::Host { subscriber } => {
            let queue = hub.hosts.get(subscriber).filter(|queue| !queue.is_retired());
            return queue.map(Some).ok_or(TopicError::Ended);
        }
    };
    let Some(options) = options else { return Ok(None) };
    let sizes = Some((wanted.types.key.size, wanted.types.message.size));
    let queue = hub.hosts.open((options.until_handled(), sizes, Feed::of(wanted)), true)?;
    hub.feeders.add(hub, wanted.key(), queue.clone());
    Ok(Some(queue))
}
