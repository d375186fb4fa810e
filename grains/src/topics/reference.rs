//! Publishing, asking and reading.
//!
//! Which traits a topic's types have decides how its messages are written, and no bound can say "one
//! or the other". So method resolution chooses: a [`TopicRef`] has the methods for device data, and
//! dereferences to those for any key, and these to those for serde's messages.

use std::any::TypeId;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use futures::FutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use warpgrain_bridge::resident::{
    Answers, Ask, AskMany, Deliveries, Publish, PublishMany, QueueHandle, QueueOptions, Replies,
    Sender,
};
use warpgrain_bridge::topic::TopicError;
use warpgrain_bridge::{
    CallError, CallErrorKind, DeviceData, DeviceKey, FixedString, Topic, TypeInfo,
};

use super::sending::{self, Publication};
use super::{NamedStream, Subscriber, Topics};
use crate::directory::{Audience, Form, Published, Types};
use crate::envelope::Blobs;
use crate::grain::Flight;
use crate::key::Key;
use crate::limits::LARGEST_PUBLISHED;
use crate::silo::Silo;
use crate::value::Codec;

/// Sends a topic's messages, by its name, to the resident grains that hear it.
type OnDevice<Sent> = fn(&Sender, &str, &Published) -> Sent;

/// A topic to publish on or to read, from [`Silo::topic`].
///
/// Each method sends at once. The reference and its clones are the same sender as the handle that
/// made it, so every subscriber gets their messages in order. `publish` and `ask` take a key only
/// if the topic has keys.
///
/// A message is [`DeviceData`], or has serde's `Serialize` and `Deserialize`, and a key is any
/// [`Key`](trait@Key). If a resident grain is to publish or hear them, both must be device data.
///
/// In a durable grain's turn, a publish is stored with the turn's change. Its future then
/// ends at once, with the number of subscribers that there are now, and `settle` reports failures.
pub struct TopicRef<M, K = (), R = ()>(HostTopicRef<M, K, R, AsData<M, K, R>>);

/// The methods of a [`TopicRef`] whose message or key is no device data. They are the same.
pub struct HostTopicRef<M, K, R, F>(F, PhantomData<fn(M, K) -> R>);

/// A topic without keys, from [`TopicRef::publisher`]. It does not keep its silo running.
pub struct Publisher<M>(pub(crate) Box<Publishes<M>>);

type Publishes<M> = dyn Fn(&[((), M)]) -> Flight<PublishMany> + Send + Sync;

impl<M> fmt::Debug for Publisher<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Publisher").finish_non_exhaustive()
    }
}

/// Writes messages as device data.
pub struct AsData<M, K, R>(HostTopicRef<M, K, R, AsSerde<M, K, R>>);

/// Writes messages with serde.
pub struct AsSerde<M, K, R> {
    silo: Silo,
    topic: Topic<M, K, R>,
}

/// A way to write a topic's messages.
pub trait Carried<M, K, R>: Send + Sync + 'static {
    #[doc(hidden)]
    fn new(silo: Silo, topic: Topic<M, K, R>) -> Self;

    #[doc(hidden)]
    fn codec() -> Codec;

    #[doc(hidden)]
    fn parts(&self) -> (&Silo, &Topic<M, K, R>);
}

impl<M: DeviceData, K: 'static, R: 'static> Carried<M, K, R> for AsData<M, K, R> {
    fn new(silo: Silo, topic: Topic<M, K, R>) -> Self {
        Self(HostTopicRef(AsSerde { silo, topic }, PhantomData))
    }

    fn codec() -> Codec {
        Codec::of_data::<M>()
    }

    fn parts(&self) -> (&Silo, &Topic<M, K, R>) {
        (&self.0.0.silo, &self.0.0.topic)
    }
}

impl<M: Serialize + DeserializeOwned + Send + 'static, K: 'static, R: 'static> Carried<M, K, R>
    for AsSerde<M, K, R>
{
    fn new(silo: Silo, topic: Topic<M, K, R>) -> Self {
        Self { silo, topic }
    }

    fn codec() -> Codec {
        Codec::of_serde_state::<M>()
    }

    fn parts(&self) -> (&Silo, &Topic<M, K, R>) {
        (&self.silo, &self.topic)
    }
}

impl<M, K, R> Deref for TopicRef<M, K, R> {
    type Target = HostTopicRef<M, K, R, AsData<M, K, R>>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<M, K, R> Deref for HostTopicRef<M, K, R, AsData<M, K, R>> {
    type Target = HostTopicRef<M, K, R, AsSerde<M, K, R>>;

    fn deref(&self) -> &Self::Target {
        &self.0.0
    }
}

impl<M, K, R> TopicRef<M, K, R> {
    #[inline]
    pub(crate) fn new(silo: Silo, topic: Topic<M, K, R>) -> Self {
        Self(HostTopicRef(AsData(HostTopicRef(AsSerde { silo, topic }, PhantomData)), PhantomData))
    }

    #[inline]
    fn parts(&self) -> (&Silo, &Topic<M, K, R>) {
        let AsSerde { silo, topic } = &self.0.0.0.0;
        (silo, topic)
    }
}

impl Topics {
    /// `T` stands for a topic's types, and the way in which they are written.
    fn form<T: 'static>(&self, make: impl FnOnce() -> Form) -> Arc<Form> {
        let known = self.forms.get(&TypeId::of::<T>()).map(|form| form.clone());
        known.unwrap_or_else(|| {
            self.forms.entry(TypeId::of::<T>()).or_insert_with(|| make().into()).clone()
        })
    }
}

pub(super) fn device_form<M: DeviceData, K: DeviceKey, R: DeviceData>() -> Form {
    Form::of_device([TypeInfo::of::<M>(), TypeInfo::of::<K>(), TypeInfo::of::<R>()])
}

impl<M: DeviceData, K: DeviceKey, R: DeviceData> TopicRef<M, K, R> {
    fn form(&self) -> Arc<Form> {
        self.parts().0.topics().form::<Self>(device_form::<M, K, R>)
    }

    fn unowned(&self) -> Self {
        Self::new(self.parts().0.own(), self.parts().1.clone())
    }

    fn read(key: &[u8], message: &[u8]) -> Option<(K, M)> {
        ((key.len(), message.len()) == (K::SIZE, M::SIZE)).then(|| (K::load(key), M::load(message)))
    }

    fn reader(queue: QueueHandle) -> Deliveries<M, K, R> {
        Deliveries::of_data(queue)
    }

    fn write(messages: &[(K, M)]) -> Result<(Blobs, Blobs), String> {
        let keys = Blobs::filled(messages.len(), K::SIZE, |at, room| messages[at].0.store(room));
        Ok((keys, Blobs::filled(messages.len(), M::SIZE, |at, room| messages[at].1.store(room))))
    }

    fn publish_on_device() -> Option<OnDevice<PublishMany>> {
        Some(|sender, name, all| {
            sender.publish_many(&Topic::<M, K, R>::named(name), &Self::read_all(all))
        })
    }

    fn ask_on_device() -> Option<OnDevice<AskMany<R>>> {
        Some(|sender, name, all| sender.ask_many(&Topic::named(name), &Self::read_all(all)))
    }

    fn read_all(all: &Published) -> Vec<(K, M)> {
        (0..all.len())
            .map(|number| all.get(number))
            .map(|it| (K::load(it.0), M::load(it.1)))
            .collect()
    }

    /// Has `send` hand so many messages to the device, if that serves all subscribers by itself.
    #[inline]
    fn straight<F>(
        &self,
        audience: &Audience,
        count: usize,
        send: impl FnOnce(&Sender, &Topic<M, K, R>) -> F,
    ) -> F {
        let (silo, topic) = self.parts();
        let Some(name) = &audience.stand_in else { return send(&silo.sender(), topic) };
        silo.topics().count(topic.name(), count, audience);
        send(&silo.sender(), &Topic::named(name))
    }
}

impl<M: 'static, K: Key, R: DeviceData, F: Carried<M, K, R>> HostTopicRef<M, K, R, F> {
    fn parts(&self) -> (&Silo, &Topic<M, K, R>) {
        self.0.parts()
    }

    fn form(&self) -> Arc<Form> {
        self.parts()
            .0
            .topics()
            .form::<F>(|| Form::of_host(F::codec().fingerprint, TypeInfo::of::<R>()))
    }

    fn read(key: &[u8], message: &[u8]) -> Option<(K, M)> {
        Some((K::decode(key)?, *(F::codec().decode)(message)?.downcast().ok()?))
    }

    fn reader(queue: QueueHandle) -> Deliveries<M, K, R> {
        Deliveries::of_bytes(queue, Self::read)
    }

    fn write(messages: &[(K, M)]) -> Result<(Blobs, Blobs), String> {
        let (mut keys, mut values, codec) = (Blobs::default(), Blobs::default(), F::codec());
        for (key, message) in messages {
            keys.push(&key.encode());
            values.push(&(codec.encode)(message)?);
        }
        Ok((keys, values))
    }

    fn publish_on_device() -> Option<OnDevice<PublishMany>> {
        None
    }

    fn ask_on_device() -> Option<OnDevice<AskMany<R>>> {
        None
    }
}

/// Refuses all messages if one cannot be written, or is too large.
fn published(
    topic: &str,
    form: Arc<Form>,
    name: &'static str,
    written: Result<(Blobs, Blobs), String>,
) -> Result<Published, CallErrorKind> {
    let unfit = |why| TopicError::Unfit(format!("a `{name}` cannot be published: {why}"));
    let (keys, messages) = written.map_err(|why| CallErrorKind::Topic(unfit(why)))?;
    let largest = keys.iter().zip(messages.iter()).map(|it| it.0.len() + it.1.len()).max();
    match largest.filter(|&size| size > LARGEST_PUBLISHED) {
        Some(size) => {
            Err(CallErrorKind::Topic(TopicError::too_large(name, size, LARGEST_PUBLISHED)))
        }
        None => Ok(Published { topic: topic.into(), form, keys, messages }),
    }
}

fn only_count(all: Replies<u32>) -> Result<usize, CallError> {
    all.into_result().map(|counts| counts[0] as usize)
}

fn only_answers<R: DeviceData>(all: Answers<R>) -> Result<Vec<Result<R, CallError>>, CallError> {
    all.iter().next().expect("there was one ask")
}

/// Writes the methods of one kind of reference. With `$straight`, its messages can go straight to a
/// device.
macro_rules! methods {
    ([$($bounds:tt)*] $own:ty, [$($keyless_bounds:tt)*] $keyless:ty $(, $straight:ident)?) => {
        impl<$($bounds)*> $own {
            #[inline]
            fn audience(&self) -> Result<Arc<Audience>, CallErrorKind> {
                let (silo, topic) = self.parts();
                silo.topics().audience(topic.name(), &Types::of::<M, K, R>())
            }

            fn publication<T>(
                &self,
                audience: Result<Arc<Audience>, CallErrorKind>,
                messages: &[(K, M)],
                on_device: Option<fn(&Sender, &str, &Published) -> T>,
            ) -> Result<Publication<T>, CallErrorKind> {
                let (topic, name) = (self.parts().1.name(), std::any::type_name::<M>());
                let (audience, published) = (audience?, published(topic, self.form(), name, Self::write(messages))?);
                Ok(Publication { audience, published, types: Types::of::<M, K, R>(), on_device })
            }

            #[inline(never)]
            fn publish_to(&self, audience: Result<Arc<Audience>, CallErrorKind>, messages: &[(K, M)]) -> Flight<PublishMany> {
                let (silo, topic) = self.parts();
                match self.publication(audience, messages, Self::publish_on_device()) {
                    Ok(publication) => Flight::round(sending::publish(silo, publication)),
                    Err(kind) => Flight::ended(sending::refused(messages.len(), kind, topic.name())),
                }
            }

            #[inline(never)]
            fn ask_of(&self, audience: Result<Arc<Audience>, CallErrorKind>, messages: &[(K, M)]) -> Flight<AskMany<R>> {
                let (silo, topic) = self.parts();
                match self.publication(audience, messages, Self::ask_on_device()) {
                    Ok(publication) => Flight::round(sending::ask(silo, publication)),
                    Err(kind) => Flight::ended(sending::refused_asks(messages.len(), kind, topic.name())),
                }
            }

            #[inline]
            fn publish_one(&self, key: K, message: M) -> Flight<Publish> {
                let audience = self.audience();
                $(if let Ok(audience) = &audience && sending::is_straight(self.parts().0, audience) {
                    return Flight::straight(self.$straight(audience, 1, |by, to| by.publish(to, key, message)));
                })?
                Flight::round(self.publish_to(audience, &[(key, message)]).map(only_count))
            }

            #[inline]
            fn ask_one(&self, key: K, message: M) -> Flight<Ask<R>> {
                let audience = self.audience();
                $(if let Ok(audience) = &audience && sending::is_straight(self.parts().0, audience) {
                    return Flight::straight(self.$straight(audience, 1, |by, to| by.ask(to, key, message)));
                })?
                Flight::round(self.ask_of(audience, &[(key, message)]).map(only_answers))
            }

            /// Publishes many messages, in order, with an outcome for each.
            pub fn publish_many(&self, messages: &[(K, M)]) -> Flight<PublishMany> {
                let audience = self.audience();
                $(if let Ok(audience) = &audience && sending::is_straight(self.parts().0, audience) {
                    return Flight::straight(self.$straight(audience, messages.len(), |by, to| by.publish_many(to, messages)));
                })?
                self.publish_to(audience, messages)
            }

            /// Asks many times, in order.
            pub fn ask_many(&self, messages: &[(K, M)]) -> Flight<AskMany<R>> {
                let audience = self.audience();
                $(if let Ok(audience) = &audience && sending::is_straight(self.parts().0, audience) {
                    return Flight::straight(self.$straight(audience, messages.len(), |by, to| by.ask_many(to, messages)));
                })?
                self.ask_of(audience, messages)
            }

            /// Subscribes a new stream to the topic or wildcard, until the stream is dropped.
            pub async fn stream(&self) -> Result<Deliveries<M, K, R>, TopicError> {
                self.stream_with(QueueOptions::new()).await
            }

            /// As [`stream`](Self::stream), with a queue of another size, or one that refuses or drops.
            pub async fn stream_with(&self, options: QueueOptions) -> Result<Deliveries<M, K, R>, TopicError> {
                let (silo, topic) = self.parts();
                let types = silo.topics().directory.admit(topic.name(), &Types::of::<M, K, R>())?;
                let stream = silo.topics().open_stream((types.0, self.form()), options, Self::reader)?;
                Subscriber::stream(&stream).subscribe(silo, topic).await.map(|_| stream)
            }

            /// Opens the stored stream that has this name, and subscribes it to the topic or wildcard.
            /// It is made if there is none. See [`NamedStream`].
            pub async fn named_stream(&self, name: &str) -> Result<NamedStream<M, K>, CallError> {
                self.named_stream_with(name, QueueOptions::new()).await
            }

            /// As [`named_stream`](Self::named_stream), with another capacity or overflow policy. Those
            /// of the last opening hold.
            pub async fn named_stream_with(&self, name: &str, options: QueueOptions) -> Result<NamedStream<M, K>, CallError> {
                let (silo, topic) = self.parts();
                NamedStream::open(silo, name, (topic.name(), Types::of::<M, K, R>()), (self.form(), Self::read), options).await
            }
        }

        impl<$($keyless_bounds)*> $keyless {
            /// Publishes a message, and gives the number of subscribers once the resident ones have had
            /// their turns and those on the host have it in their queues.
            #[inline]
            pub fn publish(&self, message: M) -> Flight<Publish> {
                self.publish_one((), message)
            }

            /// A way to publish here for a part of the silo, such as a [`Job`](crate::job::Job::late).
            pub fn publisher(&self) -> Publisher<M> {
                let own = self.unowned();
                Publisher(Box::new(move |messages| own.publish_many(messages)))
            }

            /// Publishes a message, and gathers each subscriber's reply or error: those of high priority
            /// first, and then in the order in which they subscribed.
            #[inline]
            pub fn ask(&self, message: M) -> Flight<Ask<R>> {
                self.ask_one((), message)
            }
        }

        impl<$($bounds)*> $own where K: TopicKey {
            /// Publishes a message with its key, and gives the number of subscribers.
            #[inline]
            pub fn publish(&self, key: K, message: M) -> Flight<Publish> {
                self.publish_one(key, message)
            }

            /// Publishes a message with its key, and gathers each subscriber's reply or error.
            #[inline]
            pub fn ask(&self, key: K, message: M) -> Flight<Ask<R>> {
                self.ask_one(key, message)
            }
        }
    };
}

impl<M, K, R, F: Carried<M, K, R>> HostTopicRef<M, K, R, F> {
    fn unowned(&self) -> Self {
        let (silo, topic) = self.0.parts();
        Self(F::new(silo.own(), topic.clone()), PhantomData)
    }
}

methods!(
    [M: DeviceData, K: DeviceKey, R: DeviceData] TopicRef<M, K, R>,
    [M: DeviceData, R: DeviceData] TopicRef<M, (), R>,
    straight
);
methods!(
    [M: 'static, K: Key, R: DeviceData, F: Carried<M, K, R>] HostTopicRef<M, K, R, F>,
    [M: 'static, R: DeviceData, F: Carried<M, (), R>] HostTopicRef<M, (), R, F>
);

/// The key of a topic that has keys: any [`Key`](trait@Key) but `()`.
pub trait TopicKey: Key {}

macro_rules! topic_keys {
    ($($key:ty),*) => {$(impl TopicKey for $key {})*};
}
topic_keys!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, String, uuid::Uuid);

impl<const N: usize> TopicKey for FixedString<N> {}
impl<const N: usize> TopicKey for [u8; N] {}

macro_rules! tuple {
    ($($part:ident $other:ident $index:tt)*) => { impl<$($part: Key),*> TopicKey for ($($part,)*) {} };
}
warpgrain_kernels::__for_tuples!(tuple);

impl<M, K, R> Clone for TopicRef<M, K, R> {
    fn clone(&self) -> Self {
        let (silo, topic) = self.parts();
        Self::new(silo.same_sender(), topic.clone())
    }
}

impl<M, K, R> fmt::Debug for TopicRef<M, K, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TopicRef").field(&self.parts().1.name()).finish()
    }
}
