//! Finds out the parameters of kernels that were not written in Rust.

pub(super) mod ptx;
pub(super) mod source;
