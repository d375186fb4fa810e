//! What users hold: a runtime, its builder, its senders, and the futures of their messages.

pub(crate) mod builder;
pub(crate) mod call;
pub(crate) mod health;
pub(crate) mod method_id;
mod outputs;
pub(crate) mod outside;
pub(crate) mod replies;
pub(crate) mod runtime;
pub(crate) mod sender;
pub(crate) mod state_bytes;
pub(crate) mod states;
pub(crate) mod subscription;
pub(crate) mod table;
