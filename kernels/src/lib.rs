//! What the host and the devices agree on: layouts, ids, the handler translator and the source
//! of the resident kernel. This crate knows no driver and no async runtime.

pub mod grain;
pub mod id;
pub mod layout;
pub mod print;
