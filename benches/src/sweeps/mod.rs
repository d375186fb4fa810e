//! Benchmarks that vary one thing, to show cliffs. Most give the points of a plot.

pub mod idle;
pub mod latency;
pub mod scale;
mod shapes;
pub mod start_up;
mod traffic;
