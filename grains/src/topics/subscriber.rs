//! Who gets a topic's messages.

use std::fmt;

use warpgrain_bridge::resident::{self, Deliveries, Overflow, QueueOptions, Subscription};
use warpgrain_bridge::topic::TopicError;
use warpgrain_bridge::{DeviceData, DeviceKey, Method, Resident, Topic};

use super::pump::Outlet;
#[cfg(feature = "cluster")]
use crate::cluster::Wish;
use crate::grain::IntoKey;
use crate::host::{HostGrain, HostMethod};
use crate::silo::Silo;

/// Where the messages of a [`Topic<M, K, R>`] go; see [`Silo::subscribe`].
///
/// The method, of a host or a resident grain, takes an `M`. It must reply `R`, unless that is `()`.
#[must_use = "hand it to `Silo::subscribe`"]
pub struct Subscriber<M, K = (), R = ()> {
    target: Target<M, K, R>,
    high_priority: bool,
    queue: QueueOptions,
    #[cfg(feature = "cluster")]
    wish: Wish,
}

enum Target<M, K, R> {
    /// One that the bridge's runtime serves by itself.
    Bridge(resident::Subscriber<M, K, R>),
    HostGrain(Outlet<M, K>),
}

impl<M: DeviceData, K: DeviceKey, R: DeviceData> Subscriber<M, K, R> {
    /// The grain whose key the message carries, which is activated if need be.
    pub fn keyed(method: impl KeyedReceiver<M, K>) -> Self {
        method.keyed()
    }

    /// The one grain that has `key`.
    pub fn grain<T: Receiver<M>>(method: T, key: impl IntoKey<T::Key>) -> Self {
        method.grain(key.into_key())
    }

    /// Every grain of a type. They count as one subscriber, and answer an ask one by one.
    ///
    /// Of a resident type, that is each grain that has been activated. Of a host type, it is each
    /// that is in memory or has a stored state, so a durable type's records are read for each message.
    pub fn all(method: impl Receiver<M>) -> Self {
        method.all()
    }

    /// A stream from [`Silo::stream`], which then gets this topic's messages too.
    pub fn stream(stream: &Deliveries<M, K, R>) -> Self {
        Self::new(
            #[cfg(feature = "cluster")]
            Wish::stream(stream),
            Target::Bridge(resident::Subscriber::host(stream)),
        )
    }

    /// Offers each message to this subscriber before those of ordinary priority.
    pub fn high_priority(self) -> Self {
        Self { high_priority: true, ..self }
    }

    /// How many messages queue in front of the grains. 65,536 by default.
    ///
    /// One resident grain, keyed or not, gets a queue only by this or by
    /// [`overflow`](Self::overflow); without one, its messages never leave the device. A subscriber
    /// has one queue for all of its subscriptions, made as the first one says. Asking for one when
    /// the first did not, or for a stream, is a [`TopicError::NoQueue`].
    pub fn capacity(self, messages: usize) -> Self {
        match self.target {
            Target::Bridge(it) => Self { target: Target::Bridge(it.capacity(messages)), ..self },
            Target::HostGrain(_) => Self { queue: self.queue.capacity(messages), ..self },
        }
    }

    /// What happens when that queue is full. By default senders wait.
    pub fn overflow(self, overflow: Overflow) -> Self {
        match self.target {
            Target::Bridge(it) => Self {
                target: Target::Bridge(it.overflow(overflow)),
                queue: self.queue.overflow(overflow),
                ..self
            },
            Target::HostGrain(_) => Self { queue: self.queue.overflow(overflow), ..self },
        }
    }

    fn new(#[cfg(feature = "cluster")] wish: Wish, target: Target<M, K, R>) -> Self {
        Self {
            target,
            high_priority: false,
            queue: QueueOptions::new().until_handled(),
            #[cfg(feature = "cluster")]
            wish,
        }
    }

    pub(crate) async fn subscribe(
        self,
        silo: &Silo,
        topic: &Topic<M, K, R>,
    ) -> Result<Subscription, TopicError> {
        let high = self.high_priority;
        let join = |subscriber: resident::Subscriber<M, K, R>| {
            let subscriber = if high { subscriber.high_priority() } else { subscriber };
            silo.runtime().subscribe(topic, subscriber)
        };
        #[cfg(feature = "cluster")]
        if let Some(node) = silo.node() {
            if self.queue != self.queue.overflow(Overflow::Wait) {
                let why = "in a cluster, those who publish to a grain wait; leave out `overflow`";
                return Err(TopicError::Cluster(why.to_owned()));
            }
            let own = match (self.target, &self.wish) {
                (Target::Bridge(stream), Wish::Stream(..)) => Some(join(stream).await?),
                (Target::HostGrain(outlet), _) => {
                    outlet.check::<R>(silo.hosts(), topic.name()).map(|()| None)?
                }
                (Target::Bridge(_), _) => None,
            };
            // Each node's turns reach a host grain's method by that node's own subscription.
            let patience = (!super::inlet::is_inlet::<R>()).then(|| silo.timeout());
            return node.subscribe(topic, (self.wish, high), own, patience).await;
        }
        match self.target {
            Target::Bridge(subscriber) => join(subscriber).await,
            Target::HostGrain(outlet) => {
                outlet.check::<R>(silo.hosts(), topic.name())?;
                silo.pumps().connect(outlet, self.queue, join).await
            }
        }
    }
}

impl<M, K, R> fmt::Debug for Subscriber<M, K, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.target {
            Target::Bridge(subscriber) => subscriber.fmt(f),
            Target::HostGrain(outlet) => f.debug_tuple("Subscriber").field(&outlet.grain).finish(),
        }
    }
}

/// The constant that names a method which takes an `M`, of a host or resident grain.
#[diagnostic::on_unimplemented(message = "`{Self}` is no method that takes the topic's `{M}`")]
pub trait Receiver<M: DeviceData> {
    /// The key of its grain.
    type Key;

    /// See [`Subscriber::grain`].
    #[doc(hidden)]
    fn grain<K: DeviceKey, R: DeviceData>(self, key: Self::Key) -> Subscriber<M, K, R>;

    /// See [`Subscriber::all`].
    #[doc(hidden)]
    fn all<K: DeviceKey, R: DeviceData>(self) -> Subscriber<M, K, R>;
}

/// A [`Receiver`] whose grains a `K` names.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no method that takes the topic's `{M}`, of a grain with its key `{K}`"
)]
pub trait KeyedReceiver<M: DeviceData, K: DeviceKey> {
    /// See [`Subscriber::keyed`].
    #[doc(hidden)]
    fn keyed<R: DeviceData>(self) -> Subscriber<M, K, R>;
}

impl<G: Resident, M: DeviceData, X: DeviceData> Receiver<M> for Method<G, M, X> {
    type Key = G::Key;

    fn grain<K: DeviceKey, R: DeviceData>(self, key: G::Key) -> Subscriber<M, K, R> {
        Subscriber::new(
            #[cfg(feature = "cluster")]
            Wish::resident(self).one(crate::grain::bytes_of(&key)),
            Target::Bridge(resident::Subscriber::grain(self, key)),
        )
    }

    fn all<K: DeviceKey, R: DeviceData>(self) -> Subscriber<M, K, R> {
        Subscriber::new(
            #[cfg(feature = "cluster")]
            Wish::resident(self).all(),
            Target::Bridge(resident::Subscriber::all(self)),
        )
    }
}

impl<G: Resident, M: DeviceData, X: DeviceData> KeyedReceiver<M, G::Key> for Method<G, M, X> {
    fn keyed<R: DeviceData>(self) -> Subscriber<M, G::Key, R> {
        Subscriber::new(
            #[cfg(feature = "cluster")]
            Wish::resident(self),
            Target::Bridge(resident::Subscriber::keyed(self)),
        )
    }
}

impl<G: HostGrain, M: DeviceData, X: 'static> Receiver<M> for HostMethod<G, M, X> {
    type Key = G::Key;

    fn grain<K: DeviceKey, R: DeviceData>(self, key: G::Key) -> Subscriber<M, K, R> {
        Subscriber::new(
            #[cfg(feature = "cluster")]
            Wish::host(self).one(crate::grain::Key::encode(&key)),
            Target::HostGrain(Outlet::one(self, key)),
        )
    }

    fn all<K: DeviceKey, R: DeviceData>(self) -> Subscriber<M, K, R> {
        Subscriber::new(
            #[cfg(feature = "cluster")]
            Wish::host(self).all(),
            Target::HostGrain(Outlet::all(self)),
        )
    }
}

impl<G, M, K, X> KeyedReceiver<M, K> for HostMethod<G, M, X>
where
    G: HostGrain,
    M: DeviceData,
    K: DeviceKey + IntoKey<G::Key>,
    X: 'static,
{
    fn keyed<R: DeviceData>(self) -> Subscriber<M, K, R> {
        Subscriber::new(
            #[cfg(feature = "cluster")]
            Wish::host(self),
            Target::HostGrain(Outlet::keyed(self)),
        )
    }
}
