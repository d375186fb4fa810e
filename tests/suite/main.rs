//! Actor-level integration tests, in one binary so that it links once and travels to a GPU whole.

mod compute;
mod devices;
mod emulator;
mod host;
mod resident;
mod samples;
mod silo;
mod storage;
