//! Numeric tools that the standard library lacks, for handlers on every device.

mod erf;
mod rng;

pub use erf::{Real, erf, erfc};
pub use rng::Rng;
