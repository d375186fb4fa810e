//! The frames of a link: requests from the node that dialled, and answers from the other.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::cluster::membership::NodeId;
use crate::directory::Change;
use crate::router::{Batch, Outcomes};

#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "nearly all frames are the large one")]
pub enum Request<'a> {
    /// The first frame, which keeps its form in every protocol. A client is no node, so each silo draws
    /// a number as its `dialler`, and counts its attempts.
    Hello {
        protocol: u32,
        cluster: String,
        from: Option<NodeId>,
        to: NodeId,
        dialler: u64,
        attempt: u64,
    },
    /// Messages, whose callers wait for so much longer out of the time that they `allowed`.
    Messages { id: u64, left: Duration, allowed: Duration, batch: Cow<'a, Batch> },
    /// Ends the refusal of these shards, and asks which of them the node serves.
    Ask(Vec<u16>),
    /// The subscriptions up to this version are in force.
    Noted(u64),
    /// The store has records for the node. If it `waits`, later frames are not to overtake them.
    ReadOutbox { waits: bool },
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// Changes to subscriptions. The first of a link has all of the node's own, and welcomes it.
    Subscriptions {
        version: u64,
        changes: Vec<Change>,
    },
    /// These messages of a frame did not run. Nor will any later one for these shards, until `Ask`.
    Refused {
        id: u64,
        messages: Vec<u32>,
        shards: Vec<u16>,
    },
    /// What became of the frame's other messages.
    Done {
        id: u64,
        outcomes: Outcomes,
    },
    Serves(Vec<(u16, bool)>),
    /// For a client: the cluster has a new node.
    Joined,
    /// The last frame. What has no answer by now did not run.
    Goodbye,
}
