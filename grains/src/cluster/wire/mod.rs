//! What nodes say to each other, as plain data.
//!
//! All work travels as a [`Batch`] of messages, whatever it is for, and comes back as [`Outcomes`].
//! Keys, arguments and replies lie in flat runs of bytes, so a bulk call is copied and not encoded.

mod batch;
mod blobs;
mod callee;
mod frame;
mod outcomes;

use std::borrow::Cow;

pub use crate::envelope::{Kind, signature};
pub use batch::{Batch, Run, Terms};
pub use blobs::Blobs;
pub use callee::{Callee, Chore, Verb};
pub use frame::{Answer, Request};
pub use outcomes::Outcomes;

pub type Name = Cow<'static, str>;
