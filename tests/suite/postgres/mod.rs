//! The PostgreSQL store, against a real server.

mod store;
