//! How a turn's change of its subscriptions leaves the device: as a publish on a topic of its own.

use super::Program;
use super::cell::TO_TOPIC;
use crate::DeviceData;

/// That topic's name. Its key is the grain's, padded to the program's longest.
pub const WISHES: &str = "(subscriptions of turns)";

/// Its message. The topic and the method are the linker's numbers.
#[derive(DeviceData)]
pub struct Wish {
    pub(crate) topic: u32,
    pub(crate) method: u32,
    pub(crate) is_wanted: u32,
}

impl Wish {
    /// The program's numbers of the topic and the method, and whether the subscription is to exist.
    pub fn read(bytes: &[u8], program: &Program) -> Option<(usize, usize, bool)> {
        let Self { topic, method, is_wanted } = Self::load(bytes);
        let (topic, method) = ((topic ^ TO_TOPIC) as usize, method as usize);
        (topic < program.topics.len() && method < program.methods.len()).then_some((
            topic,
            method,
            is_wanted != 0,
        ))
    }
}
