//! What every benchmark uses: its setup, medians, and the report.

mod latency;
mod memory;
mod report;
mod setup;

pub use latency::{Laps, Latencies, median};
pub use memory::memory_in_use;
pub use report::{Report, Row};
pub use setup::Setup;
