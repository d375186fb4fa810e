//! What every benchmark uses: its setup, medians, and the report.

mod latency;
mod memory;
mod plot;
mod report;
mod setup;
mod sweep;

pub use latency::{Laps, Latencies, median};
pub use memory::{allocated, device_memory, host_memory, memory_in_use};
pub use plot::draw;
pub use report::{Report, Row};
pub use setup::Setup;
pub use sweep::Sweep;
