//! The streams of a cluster's clients.
//!
//! Nobody dials a client. So one node keeps a stream in its place, and the client pulls the messages
//! from there into its own. If that node goes, the client's stream ends: it never skips a message.

mod kept;
mod own;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warpgrain_bridge::CallError;
use warpgrain_bridge::resident::Overflow;

pub use self::kept::KeptStreams;
pub use self::own::OwnStreams;
use crate::directory::Form;
use crate::envelope::Blobs;

/// What a client wants of the stream that a node keeps for it.
#[derive(Serialize, Deserialize)]
enum Wish {
    Subscribe {
        pattern: String,
        types: u64,
        form: Form,
        limit: (usize, Overflow),
        high_priority: bool,
        is_first: bool,
    },
    Unsubscribe(u64),
    /// Its next messages, or with `false` only that it stays.
    Pull(bool),
    Answer(u64, Vec<Result<Vec<u8>, CallError>>),
    Close,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    Subscribed(u64),
    /// Each has a topic, a key and a message; and if it is asked, the ask's number.
    Messages(Vec<(Arc<str>, Blobs, Option<u64>)>),
    Ended,
}
