//! The corpus of `tests/corpus` on every target.
//!
//! `Handler::run` takes seeded turns on each grain of the corpus, and leaves a [`trace`].
//! [`rustc`] holds that trace against rustc's own build of the same source. Every other target is
//! then held against the trace, which also has the line of a failure inside the standard library.

mod clang;
mod draw;
mod expected;
mod grains;
mod launched;
mod nvrtc;
mod print;
mod resident;
mod rustc;
mod trace;
mod value;
mod world;
