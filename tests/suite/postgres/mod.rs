//! The PostgreSQL store, the cluster and its samples, against a real server.

pub mod bank;
pub(crate) mod cluster;
mod failover;
mod monitor;
mod store;
mod tls;
mod urls;
