//! Who gets a topic's messages.

use std::fmt;

use warpgrain_bridge::resident::{self, Deliveries, Overflow, QueueOptions, Subscription};
use warpgrain_bridge::topic::TopicError;
use warpgrain_bridge::{DeviceData, DeviceKey, Method, Resident, Topic};

use super::pump::Intake;
use super::pump::Outlet;
use super::sending::types_of;
#[cfg(feature = "cluster")]
use crate::cluster::Wish;
use crate::envelope::Kind;
use crate::grain::IntoKey;
use crate::grain::Key;
use crate::host::{HostGrain, HostMethod};
use crate::limits::PUMP_WINDOW;
use crate::outbox::{Reach, Subscribed};
use crate::silo::Silo;
use std::any::TypeId;
use std::sync::Arc;
use warpgrain_kernels::ir::{RecordKind, Type};
use warpgrain_kernels::key::{KeyParts, KeyShape};

/// Where the messages of a [`Topic<M, K, R>`] go; see [`Silo::subscribe`].
///
/// The method, of a host or a resident grain, takes an `M`. It must reply `R`, unless that is `()`.
#[must_use = "hand it to `Silo::subscribe`"]
pub struct Subscriber<M, K = (), R = ()> {
    target: Target<M, K, R>,
    high_priority: bool,
    queue: QueueOptions,
    /// What `queue` says of these.
    capacity: usize,
    overflow: Overflow,
    /// None for a stream.
    grains: Option<Grains>,
    #[cfg(feature = "cluster")]
    wish: Wish,
}

/// The grains that a subscriber stands for, as the outbox knows them: their type, the method, and which.
struct Grains(TypeId, u16, Reach);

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
            None,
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
        let target = match self.target {
            Target::Bridge(it) => Target::Bridge(it.capacity(messages)),
            host => host,
        };
        Self { target, queue: self.queue.capacity(messages), capacity: messages, ..self }
    }

    /// What happens when that queue is full. By default senders wait.
    pub fn overflow(self, overflow: Overflow) -> Self {
        let target = match self.target {
            Target::Bridge(it) => Target::Bridge(it.overflow(overflow)),
            host => host,
        };
        Self { target, queue: self.queue.overflow(overflow), overflow, ..self }
    }

    fn new(
        #[cfg(feature = "cluster")] wish: Wish,
        target: Target<M, K, R>,
        grains: Option<Grains>,
    ) -> Self {
        Self {
            target,
            grains,
            capacity: PUMP_WINDOW,
            overflow: Overflow::Wait,
            high_priority: false,
            queue: QueueOptions::new().until_handled(),
            #[cfg(feature = "cluster")]
            wish,
        }
    }

    pub(crate) async fn subscribe(
        mut self,
        silo: &Silo,
        topic: &Topic<M, K, R>,
    ) -> Result<Subscription, TopicError> {
        let (outbox, pattern) = (silo.outbox(), topic.name().to_owned());
        // A method whose argument has no codec, in a generic `impl`, is left to its queue.
        let subscribed = self.grains.take().and_then(|Grains(grain, index, reach)| {
            let method = outbox.receivers.method(grain, index)?;
            let has_codec = method.address.kind == Kind::Resident || method.address.argument != 0;
            has_codec.then(|| Subscribed::new(method, reach))
        });
        let Some(subscribed) = subscribed else { return self.join(silo, topic, None).await };
        let (noted, may_lose) =
            ((types_of::<M, K, R>(), subscribed), self.overflow != Overflow::Wait);
        // The device must not serve the new subscription while the outbox still serves the remembered one.
        let still = match outbox.takes_over(&pattern) {
            true => Some(silo.checkpoints().hold_still().await),
            false => None,
        };
        let joined = self.join(silo, topic, Some(noted.1.clone())).await?;
        outbox.take_outputs();
        outbox.subscribe(&pattern, noted.clone(), may_lose, !super::inlet::is_inlet::<R>());
        drop(still);
        let outbox = Arc::downgrade(outbox);
        let end = move || async move {
            outbox.upgrade().inspect(|outbox| outbox.unsubscribe(&pattern, &noted));
            joined.unsubscribe().await;
        };
        Ok(Subscription::of_cluster(None, Box::new(move || Box::pin(end()))))
    }

    /// Makes the subscription where publishes are fanned out.
    async fn join(
        self,
        silo: &Silo,
        topic: &Topic<M, K, R>,
        subscribed: Option<Subscribed>,
    ) -> Result<Subscription, TopicError> {
        let high = self.high_priority;
        let join = |subscriber: resident::Subscriber<M, K, R>| {
            let subscriber = if high { subscriber.high_priority() } else { subscriber };
            silo.runtime().subscribe(topic, subscriber)
        };
        #[cfg(feature = "cluster")]
        if let Some(node) = silo.node() {
            if self.overflow != Overflow::Wait && !matches!(self.wish, Wish::Stream(..)) {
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
            return node.subscribe(topic, (self.wish, subscribed, high), own, patience).await;
        }
        match self.target {
            Target::Bridge(subscriber) => join(subscriber).await,
            Target::HostGrain(outlet) => {
                outlet.check::<R>(silo.hosts(), topic.name())?;
                let waits = self.overflow == Overflow::Wait;
                let intake = Intake {
                    options: self.queue,
                    window: if waits { self.capacity } else { 1 },
                    stored: subscribed.filter(|_| waits),
                };
                silo.pumps().connect(outlet, intake, join).await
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
        let bytes = crate::grain::bytes_of(&key);
        Subscriber::new(
            #[cfg(feature = "cluster")]
            Wish::resident(self).one(bytes.clone()),
            Target::Bridge(resident::Subscriber::grain(self, key)),
            Some(Grains(TypeId::of::<G>(), self.index(), Reach::One(bytes))),
        )
    }

    fn all<K: DeviceKey, R: DeviceData>(self) -> Subscriber<M, K, R> {
        Subscriber::new(
            #[cfg(feature = "cluster")]
            Wish::resident(self).all(),
            Target::Bridge(resident::Subscriber::all(self)),
            Some(Grains(TypeId::of::<G>(), self.index(), Reach::All)),
        )
    }
}

impl<G: Resident, M: DeviceData, X: DeviceData> KeyedReceiver<M, G::Key> for Method<G, M, X> {
    fn keyed<R: DeviceData>(self) -> Subscriber<M, G::Key, R> {
        Subscriber::new(
            #[cfg(feature = "cluster")]
            Wish::resident(self),
            Target::Bridge(resident::Subscriber::keyed(self)),
            Some(Grains(TypeId::of::<G>(), self.index(), Reach::Keyed)),
        )
    }
}

impl<G: HostGrain, M: DeviceData, X: 'static> Receiver<M> for HostMethod<G, M, X> {
    type Key = G::Key;

    fn grain<K: DeviceKey, R: DeviceData>(self, key: G::Key) -> Subscriber<M, K, R> {
        let bytes = Key::encode(&key);
        Subscriber::new(
            #[cfg(feature = "cluster")]
            Wish::host(self).one(bytes.clone()),
            Target::HostGrain(Outlet::one(self, key)),
            Some(Grains(TypeId::of::<G>(), self.index(), Reach::One(bytes))),
        )
    }

    fn all<K: DeviceKey, R: DeviceData>(self) -> Subscriber<M, K, R> {
        Subscriber::new(
            #[cfg(feature = "cluster")]
            Wish::host(self).all(),
            Target::HostGrain(Outlet::all(self)),
            Some(Grains(TypeId::of::<G>(), self.index(), Reach::All)),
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
        // No crate of the user's can convert between two tuples, or between two strings.
        let is_ours = match (K::key_shape(), G::Key::key_shape()) {
            (KeyShape::Parts("", _), KeyShape::Parts("", _)) => true,
            _ => {
                matches!(K::ty(), Type::Record(it) if it.kind == RecordKind::String)
                    && TypeId::of::<G::Key>() == TypeId::of::<String>()
            }
        };
        if is_ours || TypeId::of::<G::Key>() == TypeId::of::<K>() {
            return Subscriber::keyed_alike(self, K::into_key);
        }
        let reach = Reach::converted(|key| IntoKey::<G::Key>::into_key(K::load(key)).encode());
        Subscriber::new(
            #[cfg(feature = "cluster")]
            Wish::host(self),
            Target::HostGrain(Outlet::keyed(self, K::into_key)),
            Some(Grains(TypeId::of::<G>(), self.index(), reach)),
        )
    }
}

impl<M: DeviceData, K: DeviceKey, R: DeviceData> Subscriber<M, K, R> {
    /// The host grain whose key encodes as the message's does. `convert` makes that key.
    pub(super) fn keyed_alike<G: HostGrain, X: 'static>(
        method: HostMethod<G, M, X>,
        convert: fn(K) -> G::Key,
    ) -> Self {
        let reach = KeyParts::unless_plain(&K::ty()).map_or(Reach::Keyed, Reach::KeyedByParts);
        Self::new(
            #[cfg(feature = "cluster")]
            Wish::host(method).keyed_by::<K>(),
            Target::HostGrain(Outlet::keyed(method, convert)),
            Some(Grains(TypeId::of::<G>(), method.index(), reach)),
        )
    }
}
