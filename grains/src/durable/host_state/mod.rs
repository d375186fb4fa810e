//! Durable state of host grains: its bytes, its versions, and its record in a store.

mod by_name;
mod codec;
mod depth;
mod durable;
mod error;
mod expiry;
pub(crate) mod portable;
mod saved;
mod shape;
mod stored;

pub use codec::OldState;
pub(crate) use codec::{
    body_of, decode_own, decode_value, encode_own, encode_value, open_own, seal_own, version_of,
};
pub(crate) use depth::use_arbiter_stack;
pub use durable::Durable;
pub(crate) use durable::{Reading, check_key};
pub use error::StateError;
pub(crate) use expiry::start_sweeping;
pub(crate) use saved::{Saved, Staged};
pub use stored::Stored;
pub(crate) use stored::{refusal, stored_keys};
