//! The atomics of the files that `tests/loom` compiles over loom's in their place.

pub(crate) use std::sync::atomic::{AtomicBool, AtomicU64};
