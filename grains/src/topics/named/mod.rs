//! Named streams: subscribers whose messages are stored until a reader acknowledges them.
//!
//! Each is a durable host grain, its `journal`, which subscribes itself. So it gets stored messages
//! exactly once, moves with its shard, and can be read from any node or client.

mod journal;
mod reader;

pub(crate) use journal::Journal;
pub(super) use journal::{Verdict, offer_at};
pub use reader::{Entry, NamedStream};
