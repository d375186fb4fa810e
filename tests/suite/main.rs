//! Actor-level integration tests, in one binary so that it links once and travels to a GPU whole.

mod checkpoint;
mod compute;
#[cfg(feature = "corpus")]
mod corpus;
mod cpp;
mod devices;
mod emulator;
mod formats;
mod handlers;
mod host;
mod keys;
mod operations;
mod outbox;
mod postgres;
mod resident;
mod samples;
mod silo;
mod simulations;
mod storage;
mod streams;
mod topics;
mod transactions;
