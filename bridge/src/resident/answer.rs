//! How the host tells a message's sender that the message has ended.

use std::sync::Arc;

use crate::CallError;
use crate::resident::failures::Failures;
use crate::resident::hub::Hub;
use crate::resident::lane::Part;
use crate::resident::snapshot::injection::Milestone;

/// The item of a message in a lane that an event is about.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    pub lane: usize,
    pub position: u32,
    pub item: u32,
}

/// The duty to say how a message ended. A drop says that it went well, with no reply.
pub(crate) enum Answer {
    Nobody,
    Lane(Reply),
    /// The injection has run once all its messages have dropped this.
    Injection(#[expect(dead_code)] Arc<Milestone>),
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
    hub: Arc<Hub>,
    lane: usize,
    position: u64,
    item: u32,
    parts: Vec<Part>,
}

impl Reply {
    pub(crate) fn new(hub: &Arc<Hub>, Origin { lane, position, item }: Origin) -> Self {
        let position = hub.lanes[lane].widen(position);
        Self { hub: hub.clone(), lane, position, item, parts: Vec::new() }
    }

    pub(crate) fn give(mut self, mut parts: Vec<Part>) {
        parts.iter_mut().for_each(|part| part.item = self.item);
        self.parts = parts;
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        let parts = std::mem::take(&mut self.parts);
        self.hub.lanes[self.lane].resolve(&self.hub, self.position, parts);
    }
}
