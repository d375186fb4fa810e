//! Publishing and asking.

use std::fmt;

use warpgrain_bridge::resident::{Ask, AskMany, Publish, PublishMany};
use warpgrain_bridge::{DeviceData, DeviceKey, FixedString, Topic};

use super::sending;
use crate::grain::{Flight, Key};
use crate::silo::Silo;

/// A topic to publish on, from [`Silo::topic`].
///
/// Each method sends at once. The reference and its clones are the same sender as the handle that
/// made it, so every subscriber gets their messages in order. `publish` and `ask` take a key only
/// if the topic has keys.
///
/// In a durable grain's turn, a publish is stored with the turn's change. Its future then
/// ends at once, with the number of subscribers that there are now, and `settle` reports failures.
pub struct TopicRef<M, K = (), R = ()> {
    silo: Silo,
    topic: Topic<M, K, R>,
}

impl<M: DeviceData, K: DeviceKey, R: DeviceData> TopicRef<M, K, R> {
    pub(crate) fn new(silo: Silo, topic: Topic<M, K, R>) -> Self {
        Self { silo, topic }
    }

    /// Publishes many messages, in order, with an outcome for each.
    pub fn publish_many(&self, messages: &[(K, M)]) -> Flight<PublishMany> {
        sending::publish_many(&self.silo, &self.topic, messages)
    }

    /// Asks many times, in order.
    pub fn ask_many(&self, messages: &[(K, M)]) -> Flight<AskMany<R>> {
        sending::ask_many(&self.silo, &self.topic, messages)
    }
}

impl<M: DeviceData, R: DeviceData> TopicRef<M, (), R> {
    /// Publishes a message, and gives the number of subscribers once the resident ones have had
    /// their turns and those on the host have it in their queues.
    #[inline]
    pub fn publish(&self, message: M) -> Flight<Publish> {
        sending::publish(&self.silo, &self.topic, (), message)
    }

    /// Publishes a message, and gathers each subscriber's reply or error: those of high priority
    /// first, and then in the order in which they subscribed.
    #[inline]
    pub fn ask(&self, message: M) -> Flight<Ask<R>> {
        sending::ask(&self.silo, &self.topic, (), message)
    }
}

impl<M: DeviceData, K: DeviceKey + TopicKey, R: DeviceData> TopicRef<M, K, R> {
    /// Publishes a message with its key, and gives the number of subscribers.
    #[inline]
    pub fn publish(&self, key: K, message: M) -> Flight<Publish> {
        sending::publish(&self.silo, &self.topic, key, message)
    }

    /// Publishes a message with its key, and gathers each subscriber's reply or error.
    #[inline]
    pub fn ask(&self, key: K, message: M) -> Flight<Ask<R>> {
        sending::ask(&self.silo, &self.topic, key, message)
    }
}

/// The key of a topic that has keys: any [`Key`](trait@Key) but `()`.
pub trait TopicKey: Key {}

macro_rules! topic_keys {
    ($($key:ty),*) => {$(impl TopicKey for $key {})*};
}
topic_keys!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, uuid::Uuid);
topic_keys!(u128, i128, String);

impl<const N: usize> TopicKey for FixedString<N> {}
impl<const N: usize> TopicKey for [u8; N] {}

macro_rules! tuple {
    ($($part:ident $other:ident $index:tt)*) => { impl<$($part: Key),*> TopicKey for ($($part,)*) {} };
}
warpgrain_kernels::__for_tuples!(tuple);

impl<M, K, R> Clone for TopicRef<M, K, R> {
    fn clone(&self) -> Self {
        Self { silo: self.silo.same_sender(), topic: self.topic.clone() }
    }
}

impl<M, K, R> fmt::Debug for TopicRef<M, K, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TopicRef").field(&self.topic.name()).finish()
    }
}
