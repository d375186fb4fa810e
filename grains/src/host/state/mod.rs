//! A durable host grain's record in the store: from its activation, from outside, and when it expires.

mod expiry;
mod saved;
mod stored;

pub(crate) use expiry::start_sweeping;
pub(crate) use saved::{Saved, Staged};
pub use stored::Stored;
pub(crate) use stored::{refusal, stored_keys};
