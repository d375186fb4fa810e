//! The types that a topic keeps, and the checks on them.

use warpgrain_kernels::grain::{DeviceKey, TopicInfo, TypeInfo};
use warpgrain_kernels::layout::DeviceData;
use warpgrain_kernels::runtime::limits::{MAX_KEY_BYTES, MAX_MESSAGE_BYTES};

use super::TopicError;

/// The types of a topic's messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Types {
    pub message: TypeInfo,
    pub key: TypeInfo,
    pub reply: TypeInfo,
}

impl Types {
    pub(crate) fn of(topic: &TopicInfo) -> Self {
        Self { message: topic.message, key: topic.key, reply: topic.reply }
    }

    #[inline]
    pub(crate) fn admit(&self, topic: &str, found: &Self) -> Result<(), TopicError> {
        let parts = [
            ("message", self.message, found.message),
            ("key", self.key, found.key),
            ("reply", self.reply, found.reply),
        ];
        match parts.into_iter().find(|(_, expected, found)| expected != found) {
            None => Ok(()),
            Some((part, expected, found)) => Err(TopicError::TypeMismatch {
                topic: topic.to_owned(),
                part,
                expected: expected.name,
                found: found.name,
            }),
        }
    }
}

#[inline]
pub(crate) fn types_of<M: DeviceData, K: DeviceKey, R: DeviceData>() -> Types {
    Types { message: TypeInfo::of::<M>(), key: TypeInfo::of::<K>(), reply: TypeInfo::of::<R>() }
}

/// Refuses types that are too large for a topic.
pub(crate) fn checked_types(types: Types) -> Result<Types, TopicError> {
    let Types { message, key, reply } = types;
    let limits = [(message, MAX_MESSAGE_BYTES), (key, MAX_KEY_BYTES), (reply, MAX_MESSAGE_BYTES)];
    match limits.into_iter().find(|(ty, limit)| ty.size > *limit) {
        Some((ty, limit)) => Err(TopicError::TooLarge { name: ty.name, size: ty.size, limit }),
        None => Ok(types),
    }
}
