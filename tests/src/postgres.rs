//! One PostgreSQL server for all the tests of a process, which ends with it.
//!
//! A test that uses it is ignored, and has `postgres` in its path. A test that stops or changes
//! its server starts a [`Postgres`] of its own.

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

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

/// The URL of a server's database, with these addresses in place of its own.
pub fn url_by_way_of(server: &Postgres, addresses: &[SocketAddr]) -> String {
    let hosts = Vec::from_iter(addresses.iter().map(SocketAddr::to_string));
    server.url().replace(&server.address().to_string(), &hosts.join(","))
}

/// Waits until a query gives true.
pub async fn until(session: &tokio_postgres::Client, query: &str) {
    while !session.query(query, &[]).await.unwrap().iter().any(|row| row.get(0)) {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Starts a standby that `primary` waits for in each commit from now on.
pub async fn synchronous_standby(primary: &Postgres) -> Postgres {
    let standby = tokio::task::block_in_place(|| primary.standby()).expect("a standby");
    let session = session(&primary.url()).await;
    session.batch_execute("ALTER SYSTEM SET synchronous_standby_names = '*'").await.unwrap();
    session.batch_execute("SELECT pg_reload_conf()").await.unwrap();
    until(&session, "SELECT sync_state = 'sync' FROM pg_stat_replication").await;
    // Commits wait only once the checkpointer has read the setting too.
    session.batch_execute("CHECKPOINT").await.unwrap();
    standby
}
