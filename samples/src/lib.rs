//! The sample programs, a module for each. The binary only chooses one, and a device for it.
//!
//! A sample takes its arguments, a bridge and somewhere to write its results, so that the
//! integration tests can run it on both devices.

pub mod bank;
pub mod chat;
pub mod circles;
pub mod dashboard;
pub mod doctor;
mod http;
pub mod ising;
#[cfg(unix)]
pub mod local;
pub mod monitor;
pub mod nexmark;
pub mod pagerank;
pub mod peers;
mod picture;
pub mod savina;
pub mod search;
mod stop;
mod text;
pub mod translate;
pub mod vector_add;
