//! Transactions, and calls with an id.

mod crashes;
mod grains;
mod host;
mod ids;
mod nvrtc;
mod order;
mod outage;
mod postgres;
mod refusals;
mod resident;
mod serial;
mod versions;
