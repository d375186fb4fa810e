//! Users' values as bytes, and the layouts of their types.

mod by_name;
pub(crate) mod codec;
mod depth;
mod erased;
mod error;
pub(crate) mod layout;
pub(crate) mod portable;
mod shape;

pub use codec::OldState;
pub(crate) use codec::{body_of, decode_value, encode_value, open_own, seal_own, version_of};
pub(crate) use depth::use_arbiter_stack;
pub(crate) use erased::message_of;
pub use erased::{Codec, Payload};
pub use error::StateError;
