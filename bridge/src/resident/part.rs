//! One receiver's part in the outcome of a message.

use warpgrain_kernels::layout::DeviceData;

use super::memory::words;
use crate::CallError;

/// What one receiver made of a message, when the reply in the lane does not say it.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    /// The receiver's place among those of the message.
    pub item: u32,
    /// The grain's key, if the message went to many grains of a type.
    pub key: Vec<u32>,
    pub reply: Result<Vec<u32>, CallError>,
}

impl Part {
    pub(crate) fn reply(key: Vec<u32>, reply: Vec<u32>) -> Self {
        Self { item: 0, key, reply: Ok(reply) }
    }

    pub(crate) fn failure(error: CallError) -> Self {
        Self { item: 0, key: Vec::new(), reply: Err(error) }
    }

    pub(crate) fn of<R: DeviceData>(answer: Result<R, CallError>) -> Self {
        Self { item: 0, key: Vec::new(), reply: answer.map(|reply| words::of(&reply)) }
    }
}
