//! What users hold: a runtime, its builder, its senders, and the futures of their messages.

pub(crate) mod builder;
pub(crate) mod call;
mod census;
mod copies;
pub(crate) mod deliveries;
pub(crate) mod health;
pub(crate) mod method_id;
mod outputs;
pub(crate) mod outside;
pub(crate) mod queue_handle;
pub(crate) mod replies;
pub(crate) mod runtime;
pub(crate) mod sender;
mod shards;
pub(crate) mod state_bytes;
pub(crate) mod states;
pub(crate) mod subscription;
pub(crate) mod table;
