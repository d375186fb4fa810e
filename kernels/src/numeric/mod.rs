//! Numeric tools that the standard library lacks, for handlers on every device.

mod real;
mod rng;

pub use real::{Real, erf, erfc};
pub use rng::Rng;
