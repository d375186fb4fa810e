//! Who gets a topic's messages.

use std::any::{TypeId, type_name};
use std::fmt;
use std::marker::PhantomData;

use futures::future::BoxFuture;
use warpgrain_bridge::resident::{
    self, Deliveries, Overflow, QueueHandle, QueueOptions, Subscription,
};
use warpgrain_bridge::topic::TopicError;
use warpgrain_bridge::{DeviceData, DeviceKey, Method, Resident, Topic};

use super::reference::device_form;
use super::subscribing::Asked;
use crate::directory::{self, Conversion, Form, Grains, Reach, Types};
use crate::durable::outbox::{Place, Receivers};
use crate::envelope::bytes_of;
use crate::error::StartError;
use crate::host::{HostGrain, HostMethod};
use crate::key::{IntoKey, Key};
use crate::silo::Silo;

/// Where the messages of a [`Topic<M, K, R>`] go; see [`Silo::subscribe`].
///
/// The method, of a host or a resident grain, takes an `M`. It must reply `R`, unless that is `()`.
#[must_use = "hand it to `Silo::subscribe`"]
pub struct Subscriber<M, K = (), R = ()> {
    target: Target,
    high_priority: bool,
    queue: Option<QueueOptions>,
    /// For resident grains.
    on_device: Option<ForResidents<M, K, R>>,
    types: PhantomData<fn(M, K) -> R>,
}

type ForResidents<M, K, R> = (resident::Subscriber<M, K, R>, OnDevice<M, K, R>);
type OnDevice<M, K, R> = fn(
    &resident::Runtime,
    &Topic<M, K, R>,
    Wanted<M, K, R>,
) -> Result<(Subscription, Form), TopicError>;
type Wanted<M, K, R> = (resident::Subscriber<M, K, R>, Option<QueueOptions>, bool);

enum Target {
    Grains(Chosen),
    Stream(QueueHandle, u64),
}

/// Grains as a program names them.
pub(super) struct Chosen {
    grain: (TypeId, &'static str),
    method: u16,
    reply: (TypeId, &'static str),
    reach: Reach,
}

impl Chosen {
    pub fn host<G: HostGrain, M, X: 'static>(method: HostMethod<G, M, X>, reach: Reach) -> Self {
        Self::new::<G, X>(G::NAME, method.index(), reach)
    }

    fn new<G: 'static, X: 'static>(name: &'static str, method: u16, reach: Reach) -> Self {
        Self {
            grain: (TypeId::of::<G>(), name),
            method,
            reply: (TypeId::of::<X>(), type_name::<X>()),
            reach,
        }
    }

    /// Refuses a grain type that the silo lacks, and a reply that an `R` cannot stand for.
    pub fn find<R: DeviceData>(
        self,
        receivers: &Receivers,
        topic: &str,
    ) -> Result<Grains, TopicError> {
        let Self { grain: (grain, name), method, reply, reach } = self;
        let method = receivers.method(grain, method).ok_or(TopicError::Unregistered(name))?;
        if R::SIZE > 0 && TypeId::of::<R>() != reply.0 {
            let (topic, expected, found) = (topic.to_owned(), type_name::<R>(), reply.1);
            return Err(TopicError::TypeMismatch { topic, part: "reply", expected, found });
        }
        let unwritten = match (&method.place, method.reply) {
            (Place::Host { codec: Err(name), .. }, _) => Some(*name),
            (_, reply) => reply.err().filter(|_| R::SIZE > 0),
        };
        match unwritten {
            Some(name) => Err(TopicError::Unfit(format!(
                "{} cannot subscribe, since `{name}` is not known to be `DeviceData` or to have serde's \
                 `Serialize` and `Deserialize`; derive those, or in a generic `impl` give the bounds",
                method.address
            ))),
            None => {
                Ok(Grains { address: method.address.clone(), durability: method.durability, reach })
            }
        }
    }
}

impl<M: 'static, K: 'static, R: DeviceData> Subscriber<M, K, R> {
    /// The grain whose key the message carries, which is activated if need be.
    pub fn keyed(method: impl KeyedReceiver<M, K>) -> Self {
        method.keyed()
    }

    /// The one grain that has `key`.
    pub fn grain<T: Receiver<M, K>>(method: T, key: impl IntoKey<T::Key>) -> Self {
        method.grain(key.into_key())
    }

    /// Every grain of a type. They count as one subscriber, and answer an ask one by one.
    ///
    /// Of a resident type, that is each grain that has been activated. Of a host type, it is each
    /// that is in memory or has a stored state, so a durable type's records are read for each message.
    pub fn all(method: impl Receiver<M, K>) -> Self {
        method.all()
    }

    /// A stream from [`Silo::stream`], which then gets this topic's messages too.
    pub fn stream(stream: &Deliveries<M, K, R>) -> Self {
        let (queue, number) = stream.handle();
        Self::new(Target::Stream(queue.clone(), number))
    }

    /// Offers each message to this subscriber before those of ordinary priority.
    pub fn high_priority(self) -> Self {
        Self { high_priority: true, ..self }
    }

    /// Puts a queue of so many messages in front of the grains.
    ///
    /// Without one, a host grain's messages wait in line for its mailbox, and a resident grain's never
    /// leave the device. A subscriber has one queue for all of its subscriptions, made as the first one
    /// says. Asking for one for a stream, or for resident grains whose first did not, is a
    /// [`TopicError::NoQueue`].
    pub fn capacity(self, messages: usize) -> Self {
        Self { queue: Some(self.queue.unwrap_or_default().capacity(messages)), ..self }
    }

    /// What happens when that queue is full. By default senders wait. Any other policy asks for a queue,
    /// of 65,536 messages by default.
    pub fn overflow(self, overflow: Overflow) -> Self {
        let queue = self.queue.or((overflow != Overflow::Wait).then(QueueOptions::new));
        Self { queue: queue.map(|queue| queue.overflow(overflow)), ..self }
    }

    fn new(target: Target) -> Self {
        Self { target, high_priority: false, queue: None, on_device: None, types: PhantomData }
    }

    /// The store remembers a running silo's subscriptions for the next run's stored messages and ticks, but cannot
    /// hold a function.
    pub(crate) fn check_rememberable(&self, silo: &Silo) -> Result<(), TopicError> {
        match &self.target {
            Target::Grains(Chosen { grain: (_, name), reach: Reach::Converted(_), .. })
                if silo.hosts().store().is_some() && silo.topics().router.is_alone() =>
            {
                Err(TopicError::Unfit(format!(
                    "`{name}` gets its key from the topic's by a conversion, which the store cannot \
                     remember, so it would miss what is published right after a restart; subscribe \
                     it on the builder, or give the topic the grain's own key"
                )))
            }
            _ => Ok(()),
        }
    }

    pub(crate) async fn subscribe(
        self,
        silo: &Silo,
        topic: &Topic<M, K, R>,
    ) -> Result<Subscription, TopicError> {
        let Self { target, high_priority, queue, on_device, .. } = self;
        let (topics, pattern) = (silo.topics(), topic.name());
        let subscriber = match target {
            Target::Grains(chosen) => {
                directory::Subscriber::Grains(chosen.find::<R>(topics.router.receivers(), pattern)?)
            }
            Target::Stream(..) if queue.is_some() => return Err(TopicError::NoQueue),
            Target::Stream(queue, _) if !queue.is_of(silo.runtime()) => {
                return Err(TopicError::Ended);
            }
            Target::Stream(_, number) => {
                directory::Subscriber::Stream { node: topics.node_id(), number }
            }
        };
        queue.as_ref().map(QueueOptions::check).transpose()?;
        let types = topics.directory.admit(pattern, &Types::of::<M, K, R>())?;
        let on_device = on_device.map(|(subscriber, subscribe)| {
            Box::new(move |runtime: &_| {
                subscribe(runtime, topic, (subscriber, queue, high_priority))
                    .map(|(it, form)| (it, form.into()))
            }) as _
        });
        let queue = queue.map(|options| options.limit());
        silo.subscribe_as_asked(Asked {
            pattern,
            types,
            subscriber,
            queue,
            high_priority,
            on_device,
        })
        .await
    }
}

impl<M: DeviceData, K: DeviceKey, R: DeviceData> Subscriber<M, K, R> {
    fn resident<G: Resident, X: DeviceData>(
        method: Method<G, M, X>,
        reach: Reach,
        own: resident::Subscriber<M, K, R>,
    ) -> Self {
        let subscribe: OnDevice<M, K, R> = |runtime, topic, (mut subscriber, queue, is_urgent)| {
            if let Some(options) = queue {
                subscriber = subscriber.queue(options);
            }
            let subscriber = if is_urgent { subscriber.high_priority() } else { subscriber };
            Ok((runtime.subscribe_now(topic, subscriber)?, device_form::<M, K, R>()))
        };
        let chosen = Chosen::new::<G, X>(G::NAME, method.index(), reach);
        Self { on_device: Some((own, subscribe)), ..Self::new(Target::Grains(chosen)) }
    }
}

impl Silo {
    fn subscribe_as_asked<'a>(
        &'a self,
        asked: Asked<'a>,
    ) -> BoxFuture<'a, Result<Subscription, TopicError>> {
        Box::pin(async move {
            #[cfg(feature = "cluster")]
            if let Some(services) = self.services() {
                let is_converted = matches!(&asked.subscriber, directory::Subscriber::Grains(it) if matches!(it.reach, Reach::Converted(_)));
                if is_converted {
                    let why = "in a cluster, a keyed topic's key must be the grain's own";
                    return Err(TopicError::Cluster(why.to_owned()));
                } else if !services.node.is_node() {
                    return services.own_streams.subscribe(asked).await;
                }
            }
            // The device must not serve the new subscription while the outbox still serves the remembered one.
            let takes_over = matches!(asked.subscriber, directory::Subscriber::Grains(_))
                && self.outbox().takes_over(asked.pattern);
            let _still =
                if takes_over { Some(self.checkpoints().hold_still().await) } else { None };
            self.topics().subscribe(asked).await
        })
    }
}

impl<M, K, R> fmt::Debug for Subscriber<M, K, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name =
            if let Target::Grains(chosen) = &self.target { chosen.grain.1 } else { "a stream" };
        f.debug_tuple("Subscriber").field(&name).finish()
    }
}

/// The constant that names a method which takes an `M`, of a host or resident grain.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no method that takes the topic's `{M}`",
    note = "a resident grain hears only topics whose message is `DeviceData` and whose key is a `DeviceKey`"
)]
pub trait Receiver<M, K = ()> {
    /// The key of its grain.
    type Key;

    /// See [`Subscriber::grain`].
    #[doc(hidden)]
    fn grain<R: DeviceData>(self, key: Self::Key) -> Subscriber<M, K, R>;

    /// See [`Subscriber::all`].
    #[doc(hidden)]
    fn all<R: DeviceData>(self) -> Subscriber<M, K, R>;
}

/// A [`Receiver`] whose grains a `K` names.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no method that takes the topic's `{M}`, of a grain with its key `{K}`",
    note = "a resident grain hears only topics whose message is `DeviceData` and whose key is a `DeviceKey`"
)]
pub trait KeyedReceiver<M, K> {
    /// See [`Subscriber::keyed`].
    #[doc(hidden)]
    fn keyed<R: DeviceData>(self) -> Subscriber<M, K, R>;
}

impl<G: Resident, M: DeviceData, K: DeviceKey, X: DeviceData> Receiver<M, K> for Method<G, M, X> {
    type Key = G::Key;

    fn grain<R: DeviceData>(self, key: G::Key) -> Subscriber<M, K, R> {
        Subscriber::resident(
            self,
            Reach::One(bytes_of(&key).into()),
            resident::Subscriber::grain(self, key),
        )
    }

    fn all<R: DeviceData>(self) -> Subscriber<M, K, R> {
        Subscriber::resident(self, Reach::All, resident::Subscriber::all(self))
    }
}

impl<G: Resident, M: DeviceData, X: DeviceData> KeyedReceiver<M, G::Key> for Method<G, M, X> {
    fn keyed<R: DeviceData>(self) -> Subscriber<M, G::Key, R> {
        Subscriber::resident(self, Reach::Keyed, resident::Subscriber::keyed(self))
    }
}

impl<G: HostGrain, M: 'static, K: 'static, X: 'static> Receiver<M, K> for HostMethod<G, M, X> {
    type Key = G::Key;

    fn grain<R: DeviceData>(self, key: G::Key) -> Subscriber<M, K, R> {
        Subscriber::new(Target::Grains(Chosen::host(self, Reach::One(key.encode().into()))))
    }

    fn all<R: DeviceData>(self) -> Subscriber<M, K, R> {
        Subscriber::new(Target::Grains(Chosen::host(self, Reach::All)))
    }
}

impl<G: HostGrain, M: 'static, K: Key + IntoKey<G::Key>, X: 'static> KeyedReceiver<M, K>
    for HostMethod<G, M, X>
{
    fn keyed<R: DeviceData>(self) -> Subscriber<M, K, R> {
        let convert = |key: &[u8]| {
            K::decode(key).map(|key| IntoKey::<G::Key>::into_key(key).encode()).unwrap_or_default()
        };
        let reach = if <K as IntoKey<G::Key>>::KEEPS_BYTES {
            Reach::Keyed
        } else {
            Reach::Converted(Conversion(convert))
        };
        Subscriber::new(Target::Grains(Chosen::host(self, reach)))
    }
}

/// Makes a subscription.
pub(crate) type Open = Box<dyn FnOnce(Silo) -> BoxFuture<'static, Result<(), TopicError>> + Send>;

/// Makes the subscriptions that the builder was given.
pub(crate) async fn open_declared(silo: &Silo, declared: Vec<Open>) -> Result<(), StartError> {
    for open in declared {
        open(silo.same_sender()).await.map_err(StartError::Subscription)?;
    }
    Ok(())
}
