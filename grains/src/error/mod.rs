//! The errors of a silo's start and shutdown, to which every part contributes.

mod catalog;
mod checkpoint;
mod config;
mod silo;

pub use catalog::CatalogError;
pub use checkpoint::CheckpointError;
pub use config::ConfigError;
pub use silo::{ShutdownError, StartError};
