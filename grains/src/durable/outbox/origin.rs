//! What goes with a message to a host grain, beside its argument.

use warpgrain_bridge::resident::Cause;

use super::{Rider, Weight};
use crate::envelope::RequestContext;

/// Where a message comes from.
#[derive(Default)]
pub(crate) struct Origin {
    /// What caused it, if that is known to `settle` already.
    pub cause: Option<Cause>,
    /// Its bytes, if it is a topic's, whose publisher need not wait while few are in line.
    pub published: Option<usize>,
    pub request: RequestContext,
    /// Whether it must pass the silo's filters.
    pub filtered: bool,
    /// What a message needs in order to move with its shard.
    #[cfg_attr(not(feature = "cluster"), expect(dead_code))]
    pub passage: Option<Passage>,

    /// Whether its sender has been told that it will run, so that it waits for room whatever becomes of
    /// its future.
    pub is_accepted: bool,
    /// Whether a stored message or a tick has caused it.
    pub recovered: bool,
    /// What the commit of its turn must also write.
    pub rider: Option<Box<Rider>>,
    /// Its part of the backlog, unless its record has that.
    pub weight: Option<Weight>,
}

impl Origin {
    /// The request context as an envelope has it.
    pub fn stored_request(&self) -> Option<Vec<(String, String)>> {
        self.filtered
            .then(|| self.request.iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

/// How a message came through the router. One that has none runs on the node that has it.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "cluster"), expect(dead_code))]
pub(crate) struct Passage {
    /// The number by which its sender can name it. It is odd if a turn sent it.
    pub call: u64,
    /// Whether the sender reads a reply.
    pub has_reply: bool,
    /// Whether the argument came as bytes, and so can become bytes again.
    pub was_decoded: bool,
    /// Whether the sender takes a [`Claim`] for a reply, and asks the next owner itself.
    pub claims: bool,
}

/// The reply of a call that has gone with its shard: the number under which the next owner has it.
pub(crate) struct Claim(pub u64);
