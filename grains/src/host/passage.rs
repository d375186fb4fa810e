//! What a message needs in order to move with its shard. Only a cluster reads it.
#![cfg_attr(not(feature = "cluster"), expect(dead_code))]

/// How a message came through the router. One that has none runs on the node that has it.
#[derive(Clone, Copy)]
pub(crate) struct Passage {
    /// Not 0 if a turn sent the message. `Hosts::urge_call` finds it by this number.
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
