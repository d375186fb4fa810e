//! Topics as a silo's users see them.
//!
//! The bridge's runtime holds the registry and fans messages out. To it a host grain is a stream,
//! which a `pump` empties into mailboxes.

mod everyone;
mod inlet;
mod pump;
mod reference;
mod sending;
mod subscriber;

pub(crate) use inlet::open_inlets;
pub use inlet::{Inlet, Probe, Reachable, Unreachable};
pub(crate) use pump::Pumps;
pub use reference::{TopicKey, TopicRef};
pub use subscriber::{KeyedReceiver, Receiver, Subscriber};
