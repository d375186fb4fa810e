//! Typed names of topics.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use super::{Destination, DeviceKey, Target, TypeInfo};
use crate::layout::DeviceData;

/// The name of a topic whose messages are `M`.
///
/// With a key type `K`, each message carries a key, which a keyed subscription uses to pick its
/// grain. With a reply type `R`, the topic can be asked.
pub struct Topic<M, K = (), R = ()> {
    name: Cow<'static, str>,
    types: PhantomData<fn(M, K) -> R>,
}

impl<M, K, R> Topic<M, K, R> {
    /// Names a topic, or for subscribing, a wildcard such as `physics.*`.
    pub const fn new(name: &'static str) -> Self {
        Self { name: Cow::Borrowed(name), types: PhantomData }
    }

    /// Names a topic at run time.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: Cow::Owned(name.into()), types: PhantomData }
    }

    /// The topic's name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl<M: DeviceData, K: DeviceKey, R: DeviceData> Target for Topic<M, K, R> {
    type Key = K;
    type Message = M;

    #[inline]
    fn destination(&self) -> Destination {
        Destination::Topic(TopicInfo {
            name: self.name.clone(),
            key: TypeInfo::of::<K>(),
            message: TypeInfo::of::<M>(),
            reply: TypeInfo::of::<R>(),
        })
    }
}

impl<M, K, R> Clone for Topic<M, K, R> {
    fn clone(&self) -> Self {
        Self { name: self.name.clone(), types: PhantomData }
    }
}

impl<M, K, R> fmt::Debug for Topic<M, K, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Topic").field(&self.name).finish()
    }
}

/// A topic's name and types, for code that is not generic over them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicInfo {
    /// The topic's name.
    pub name: Cow<'static, str>,
    /// The key that its messages carry.
    pub key: TypeInfo,
    /// Its messages.
    pub message: TypeInfo,
    /// What its subscribers answer.
    pub reply: TypeInfo,
}
