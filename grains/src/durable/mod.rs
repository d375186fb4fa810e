//! What a silo keeps in its store: grains' states, their messages, and the catalog of their types.

pub(crate) mod catalog;
pub(crate) mod host_state;
pub(crate) mod options;
pub(crate) mod outbox;
pub(crate) mod resident_state;
