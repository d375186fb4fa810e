//! What a message needs in order to move with its shard. Only a cluster reads it.
#![cfg_attr(not(feature = "cluster"), expect(dead_code))]

/// How a message came through the router. One that has none runs on the node that has it.
#[derive(Clone, Copy)]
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
