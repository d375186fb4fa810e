//! The PostgreSQL store, against a real server.

mod cluster;
mod store;
