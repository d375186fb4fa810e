//! One PostgreSQL server for all the tests of a process, which ends with it.
//!
//! A test that uses it is ignored, and has `postgres` in its path. A test that stops or changes
//! its server starts a [`Postgres`] of its own.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use warpgrain::store::PostgresStore;
pub use warpgrain_samples::local::{Certificates, Postgres};

static SERVER: LazyLock<Postgres> =
    LazyLock::new(|| Postgres::start().expect("a PostgreSQL server"));

/// The URL of a cluster that no other test has. It ends in a parameter.
pub fn url() -> String {
    static CLUSTERS: AtomicU32 = AtomicU32::new(0);
    format!("{}?cluster=test-{}", SERVER.url(), CLUSTERS.fetch_add(1, Ordering::Relaxed))
}

/// An empty store, with a cluster's name of its own.
pub async fn store() -> PostgresStore {
    PostgresStore::connect(&url()).await.expect("a store in PostgreSQL")
}

/// A plain connection to the database of a store's URL.
pub async fn session(url: &str) -> tokio_postgres::Client {
    let url = url.split_once('?').map_or(url, |(database, _)| database);
    let connected = tokio_postgres::connect(url, tokio_postgres::NoTls).await;
    let (client, connection) = connected.expect("a connection to PostgreSQL");
    tokio::spawn(connection);
    client
}
