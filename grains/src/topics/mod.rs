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

pub use inlet::{Inlet, Probe, Reachable, Unreachable};
pub(crate) use inlet::{Open, open_declared, open_inlets};
pub(crate) use pump::Pumps;
pub use reference::{TopicKey, TopicRef};
pub use subscriber::{KeyedReceiver, Receiver, Subscriber};
