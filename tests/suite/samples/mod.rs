//! The samples, run in this process.

mod ising;
mod monitor;
mod savina;
