//! Durable state of host grains: its bytes, its versions, and its record in a store.

mod codec;
mod durable;
mod error;
mod expiry;
pub(crate) mod portable;
mod saved;
mod shape;
mod stored;

pub use codec::OldState;
pub(crate) use codec::{decode_value, encode_value};
pub use durable::Durable;
pub use error::StateError;
pub(crate) use expiry::start_sweeping;
pub(crate) use saved::Saved;
pub use stored::Stored;
pub(crate) use stored::stored_keys;
