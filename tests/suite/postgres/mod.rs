//! The PostgreSQL store, the cluster and its samples, against a real server.

mod bank;
mod cluster;
mod monitor;
mod store;
