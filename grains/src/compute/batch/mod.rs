//! Merging many callers' requests into one launch.

mod batcher;
mod error;
mod grain;
mod intake;
mod requests;

pub use batcher::Batcher;
pub use error::BatchError;
pub use grain::BatchGrain;
