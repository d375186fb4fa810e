//! How the host tells a message's sender that the message has ended.

use std::sync::Arc;

use crate::CallError;
use crate::resident::failures::Failures;
use crate::resident::part::Part;

/// The item of a message in a lane that an event is about.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    pub lane: usize,
    pub position: u32,
    pub item: u32,
}

/// A runtime's lanes, as far as replies go.
pub(crate) trait Replies: Send + Sync {
    /// Notes that one event of the message at `position` has come to its end.
    fn resolve(self: Arc<Self>, lane: usize, position: u64, parts: Vec<Part>);
}

/// The duty to say how a message ended. A drop says that it went well, with no reply.
pub(crate) enum Answer {
    Nobody,
    Lane(Reply),
    /// The injection has run once all its messages have dropped this.
    Injection(#[expect(dead_code)] Arc<dyn Send + Sync>),
}

impl Answer {
    pub(crate) fn reply(self, failures: &Failures, key: Vec<u32>, reply: Vec<u32>) {
        self.give(failures, vec![Part::reply(key, reply)]);
    }

    pub(crate) fn fail(self, failures: &Failures, error: CallError) {
        self.give(failures, vec![Part::failure(error)]);
    }

    /// Failures that no caller waits for are kept for `settle`.
    pub(crate) fn give(self, failures: &Failures, parts: Vec<Part>) {
        match self {
            Self::Lane(reply) => reply.give(parts),
            Self::Nobody | Self::Injection(_) => failures.record_all(parts),
        }
    }
}

/// The duty to say how an item of a message in a lane ended. A drop says that it went well.
pub(crate) struct Reply {
    /// Taken on drop.
    lanes: Option<Arc<dyn Replies>>,
    lane: usize,
    position: u64,
    item: u32,
    parts: Vec<Part>,
}

impl Reply {
    /// `position` is the origin's, in full.
    pub(crate) fn new(
        lanes: Arc<dyn Replies>,
        Origin { lane, item, .. }: Origin,
        position: u64,
    ) -> Self {
        Self { lanes: Some(lanes), lane, position, item, parts: Vec::new() }
    }

    pub(crate) fn give(mut self, mut parts: Vec<Part>) {
        parts.iter_mut().for_each(|part| part.item = self.item);
        self.parts = parts;
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        let parts = std::mem::take(&mut self.parts);
        self.lanes.take().expect("it is dropped once").resolve(self.lane, self.position, parts);
    }
}
